#include "agent/inputs/node/unit_affinities.h"

#include <array>
#include <cerrno>
#include <map>

#include <fmt/core.h>

#include "agent/inputs/formats/unit_file.h"
#include "agent/inputs/node/unit_values.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// Highest priority first. It lacks /run/systemd/system.control, where our own AllowedCPUs= lands.
constexpr std::array kServiceFolders{
    "/etc/systemd/system.control",   "/etc/systemd/system",     "/run/systemd/system", "/run/systemd/generator",
    "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"};
constexpr std::array kManagerFolders{"/usr/lib/systemd", "/usr/local/lib/systemd", "/run/systemd", "/etc/systemd"};

// The keys of one unit, after all its files.
struct CpuKeys {
  std::map<std::string, CpuSet, std::less<>> lists;  // CPUAffinity, AllowedCPUs and NUMAMask
  bool follows_numa_mask = false;
  std::string slice;
  std::string origin;

  // A list adds to the earlier ones, and an empty one clears them.
  void read(std::string_view text, std::string_view section, const std::string& file) {
    if (text.starts_with("\ufeff")) text.remove_prefix(std::string_view("\ufeff").size());
    for (const UnitLine& line : parse_unit_file(text, section)) {
      const std::string key(line.key());
      if (key == "Slice" && line.value().ends_with(".slice")) slice = line.value();
      if (key != "CPUAffinity" && key != "AllowedCPUs" && key != "NUMAMask") continue;
      if (key == "CPUAffinity") follows_numa_mask = line.value() == "numa";
      if (key != "NUMAMask") origin = printable(fmt::format("{}:{}: {}", file, line.number, key));
      if (line.value().empty()) lists.erase(key);
      lists[key] |= systemd_values::cpus(line.value()).value_or(CpuSet());
    }
  }

  CpuSet cpus(const Machine& machine, CgroupVersion version) {
    CpuSet affinity = follows_numa_mask ? CpuSet() : lists["CPUAffinity"];
    for (const NumaNode& node : machine.nodes) {
      if (follows_numa_mask && lists["NUMAMask"].contains(node.id)) affinity |= node.cpus;
    }
    const CpuSet allowed = version == CgroupVersion::kV2 ? lists["AllowedCPUs"] : CpuSet();
    return affinity.intersects(allowed) ? affinity & allowed : affinity | allowed;
  }
};

// Empty for a unit that is masked, and for a link that leads nowhere or in a circle. systemd skips those too.
Result<std::string> text_of(const Root& root, const std::string& file) {
  Result<std::string> text = root.read(file);
  if (text) return text;
  const int error_number = text.error().error_number;
  return is_absent(text.error()) || error_number == 0 || error_number == ELOOP ? "" : text;
}

bool names_cpus(const std::string& text) { return has_part(text, "CPUAffinity") || has_part(text, "AllowedCPUs"); }

// Finds the few services whose files mention CPUs, and drop-in prefixes such as "ovs-.service" that do.
Result<std::set<std::string>> find_candidates(const Root& root, UnitAffinities& result) {
  std::set<std::string> candidates;
  for (const char* const folder : kServiceFolders) {
    // systemd writes the generators' folder anew at each reload.
    if (!std::string_view(folder).ends_with("generator")) result.folders.insert(folder);
    const std::vector<DirectoryEntry> entries = TRY(root.list_if_present(folder));
    for (const DirectoryEntry& entry : entries) {
      const std::string path = path_from(folder, entry.name);
      if (entry.name.ends_with(".service") && !entry.is_directory && result.installed.insert(entry.name).second &&
          names_cpus(TRY(text_of(root, path))))
        candidates.insert(entry.name);
      if (!entry.name.ends_with(".service.d")) continue;
      if (result.folders.contains(folder)) result.folders.insert(path);
      const std::vector<DirectoryEntry> drop_ins = TRY(root.list_if_present(path));
      for (const DirectoryEntry& drop_in : drop_ins) {
        if (drop_in.name.ends_with(".conf") && names_cpus(TRY(text_of(root, path_from(path, drop_in.name)))))
          candidates.insert(entry.name.substr(0, entry.name.size() - 2));
      }
    }
  }
  return candidates;
}

// By default a template's instances run in a slice of their own, which then counts as the daemon.
Result<std::string> cgroup_of(const std::string& unit, const CpuKeys& keys) {
  const std::string slice = TRY(own_cgroup(keys.slice.empty() ? "system.slice" : keys.slice, {})).path;
  const std::size_t at = unit.find('@');
  if (at == std::string::npos || !keys.slice.empty()) return fmt::format("{}/{}", slice, unit);
  std::string escaped;
  for (const char letter : unit.substr(0, at)) escaped += letter == '-' ? std::string("\\x2d") : std::string(1, letter);
  return fmt::format("{}/system-{}.slice", slice, escaped);
}

// Returns no keys for a masked service.
Result<CpuKeys> keys_of_service(const Root& root, const std::string& unit) {
  ConfigFiles reader(root);
  std::vector<std::string> files = TRY(find_unit_files(reader, template_of(unit), kServiceFolders));
  if (template_of(unit) != unit)
    std::ranges::copy(TRY(find_unit_files(reader, unit, kServiceFolders)), std::back_inserter(files));
  CpuKeys keys;
  for (const std::string& file : files) {
    const std::string text = TRY(text_of(root, file));
    if (text.empty() && file.ends_with(".service")) return CpuKeys();
    keys.read(text, "[Service]", file);
  }
  return keys;
}

// Reads CPUAffinity= from `files` and then from the drop-ins. A later folder's drop-in hides one of the same name.
Result<CpuSet> affinity_in(const Root& root, std::vector<std::string> files, const std::vector<std::string>& folders,
                           std::string_view section) {
  std::map<std::string, std::string> drop_ins;
  for (const std::string& folder : folders) {
    const std::vector<DirectoryEntry> entries = TRY(root.list_if_present(folder));
    for (const DirectoryEntry& entry : entries) {
      if (entry.name.ends_with(".conf")) drop_ins[entry.name] = path_from(folder, entry.name);
    }
  }
  for (const auto& [name, path] : drop_ins) files.push_back(path);
  CpuKeys keys;
  for (const std::string& file : files) keys.read(TRY(text_of(root, file)), section, file);
  return keys.lists["CPUAffinity"];
}

Result<void> read_inherited(const Root& root, UnitAffinities& result) {
  std::vector<std::string> of_manager;
  std::vector<std::string> of_services;
  for (const char* const folder : kManagerFolders) {
    of_manager.push_back(fmt::format("{}/system.conf.d", folder));
    of_services.push_back(fmt::format("{}/system/service.d", folder));
  }
  result.of_every_service = TRY(affinity_in(root, {}, of_services, "[Service]"));
  result.of_manager = TRY(affinity_in(root, {"/etc/systemd/system.conf"}, of_manager, "[Manager]"));
  const std::string arguments = TRY(text_of(root, "/proc/cmdline"));
  for (const std::string_view word : words(arguments)) {
    if (word.starts_with("systemd.cpu_affinity="))
      result.of_manager |= systemd_values::cpus(word.substr(word.find('=') + 1)).value_or(CpuSet());
  }
  return {};
}

}  // namespace

std::string template_of(const std::string& unit) {
  const std::size_t at = unit.find('@');
  return at == std::string::npos ? unit : unit.substr(0, at) + "@.service";
}

Result<UnitAffinities> read_unit_affinities(const Root& root, const Machine& machine, CgroupVersion version) {
  UnitAffinities result;
  TRY(read_inherited(root, result));
  const std::set<std::string> candidates = TRY(find_candidates(root, result));
  std::set<std::string> units;
  for (const std::string& name : candidates) {
    if (result.installed.contains(template_of(name))) units.insert(name);
    if (!name.ends_with("-.service")) continue;
    const std::string prefix = name.substr(0, name.rfind('.'));
    std::ranges::copy_if(result.installed, std::inserter(units, units.end()),
                         [&](const std::string& unit) { return unit.starts_with(prefix); });
  }
  for (const std::string& unit : units) {
    CpuKeys keys = TRY(keys_of_service(root, unit));
    const CpuSet cpus = keys.cpus(machine, version);
    const Result<std::string> cgroup = cgroup_of(unit, keys);
    if (cgroup && !cpus.empty() && cpus != result.of_every_service)
      result.services.push_back(
          {.cgroup = *cgroup, .cpus = cpus, .reason = keys.origin, .has_cpuset = cpus == keys.lists["AllowedCPUs"]});
  }
  return result;
}

}  // namespace coreward
