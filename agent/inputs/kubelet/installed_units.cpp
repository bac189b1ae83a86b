#include <algorithm>
#include <array>
#include <set>

#include "agent/inputs/formats/unit_file.h"
#include "agent/inputs/kubelet/kubelet_launch.h"
#include "agent/inputs/kubelet/kubelet_process.h"
#include "topology/base/text.h"
#include "topology/process.h"

namespace coreward {
namespace {

Result<std::vector<std::string>> find_installed(ConfigFiles& files, const std::vector<std::string>& patterns) {
  std::vector<std::string> installed;
  std::set<std::string> seen;
  for (const std::string& pattern : patterns) {
    for (const char* const folder : kUnitFolders) {
      // The wildcard makes this a listing, which also shows a link to /dev/null in a capture that has no /dev.
      const std::vector<std::string> paths = TRY(files.glob(path_from(folder, pattern + "*")));
      for (const std::string& path : paths) {
        const std::string name = file_name_of(path);
        if (!fits_glob(name, pattern.c_str()) || !seen.insert(name).second) continue;
        const std::optional<TextFile> file = TRY(files.read_maskable(path));
        if (file && !file->text.empty()) installed.push_back(name);
      }
    }
  }
  return installed;
}

// A unit's cgroup proves nothing, since the containers' shims stay in it after the unit has stopped.
std::set<std::string> units_that_run_kubernetes(const Root& root) {
  constexpr std::array kPrograms{"kubelet", "k3s", "rke2", "k0s", "kubelite", "microshift"};
  std::set<std::string> units;
  // A process that cannot be read is reported by the search for the kubelet.
  for (const Process& process : list_processes(root).found) {
    if (std::ranges::any_of(kPrograms, [&](const char* name) { return process.name.starts_with(name); }))
      units.insert(describe_kubelet_process(root, process.pid).unit);
  }
  return units;
}

Result<bool> is_wanted_by_a_target(ConfigFiles& files, const std::string& unit) {
  for (const char* const folder : kUnitFolders) {
    for (const DirectoryEntry& entry : TRY(files.root().list_if_present(folder))) {
      if (!entry.name.ends_with(".target.wants") && !entry.name.ends_with(".target.requires")) continue;
      // systemd goes by the link's name, wherever it leads.
      const std::vector<DirectoryEntry> links = TRY(files.root().list_if_present(path_from(folder, entry.name)));
      if (std::ranges::count(links, unit, &DirectoryEntry::name) > 0) return true;
    }
  }
  return false;
}

}  // namespace

Result<bool> starts_at_boot(ConfigFiles& files, const std::string& unit) {
  return TRY(is_wanted_by_a_target(files, unit)) && !TRY(find_installed(files, {unit})).empty();
}

Result<std::vector<std::string>> find_units_in_use(ConfigFiles& files, const std::vector<std::string>& patterns) {
  std::vector<std::string> installed = TRY(find_installed(files, patterns));
  if (installed.size() < 2) return installed;
  const std::set<std::string> running = units_that_run_kubernetes(files.root());
  std::vector<std::string> in_use;
  for (const std::string& unit : installed) {
    if (running.contains(unit)) in_use.push_back(unit);
  }
  if (!in_use.empty()) return in_use;
  for (const std::string& unit : installed) {
    if (TRY(is_wanted_by_a_target(files, unit))) in_use.push_back(unit);
  }
  return in_use.empty() ? installed : in_use;
}

}  // namespace coreward
