#include "agent/inputs/kubelet/unit_drop_ins.h"

#include <algorithm>

#include <fmt/core.h>

#include "agent/inputs/kubelet/kubelet_launch.h"

namespace coreward {
namespace {

// The kubelet exits if the folder is missing, so systemd creates it. Kubelet 1.29 takes the flag only with the
// variable.
constexpr const char* kConfigDirHeader =
    R"(# From `coreward migrate`. It gives the kubelet a folder for settings that must outlast an upgrade of Kubernetes.
[Service]
ConfigurationDirectory=kubernetes/kubelet.conf.d
Environment=KUBELET_CONFIG_DROPIN_DIR_ALPHA=on
)";

constexpr const char* kCgroupsHeader =
    R"(# Left by the removal of coreward, which used to create these cgroups. The kubelet does not start without them.
# Delete this file once the kubelet's settings no longer name them.
)";

// $0 is a cgroup whose parent exists. To systemd, $$ is a dollar sign.
constexpr const char* kCreateCgroup =
    R"(ExecStartPre=-/bin/sh -c 'cd /sys/fs/cgroup; if [ -e cgroup.controllers ]; then \
  mkdir -p ".$$0"; for c in cpu cpuset hugetlb memory pids; do echo "+$$c" >".$$0/../cgroup.subtree_control"; done; \
else \
  for c in cpu cpuacct cpuset hugetlb memory pids systemd; do [ ! -d "$$c" ] || mkdir -p "$$c$$0"; done; \
  cd "cpuset$$0" && for f in cpuset.cpus cpuset.mems; do grep -q . "$$f" || cat "../$$f" >"$$f"; done; \
fi')";

// Quotes text as one word of a unit's command line, so that systemd expands nothing in it.
std::string unit_word(std::string_view text) {
  std::string word = "\"";
  for (const char next : text) {
    if (next == '%' || next == '$') word += next;
    if (next == '\\' || next == '"') word += '\\';
    word += next == '\n' ? std::string("\\n") : std::string(1, next);
  }
  return word + '"';
}

// The lines that could add the flag, best first. Each repeats one line of the unit, and so hides later changes to that
// line; a variable that holds --config, as kubeadm's does, hides the least. Variables from an EnvironmentFile= are no
// use: that file overrides ours, and kubeadm or the administrator writes it anew.
Result<std::vector<std::string>> lines_with_flag(ConfigFiles& files, const ServiceUnit& unit, const std::string& flag) {
  std::vector<std::string> lines;
  std::string start;
  const std::vector<std::string> paths = TRY(find_unit_files(files, kKubeletUnit));
  for (const std::string& path : paths) {
    const TextFile file = TRY(files.read_maskable(path, TrailingBlanks::kKeep)).value_or(TextFile());
    for (const UnitLine& line : parse_unit_file(file.text, "[Service]")) {
      if (line.key() == "ExecStart") start = line.value();
      const std::size_t config = line.text.find("--config=");
      if (line.key() != "Environment" || config == std::string::npos) continue;
      if (command_words(line.value(), path, Hash::kIsText).size() == 1)
        lines.push_back(std::string(line.text).insert(config, flag + " "));
    }
  }
  if (unit.command.empty()) return lines;
  // Where the flag comes first, a --config-dir that the administrator adds later still counts.
  const auto add_at = [&](std::size_t place) {
    lines.push_back("ExecStart=\nExecStart=" + std::string(start).insert(place, " " + flag));
  };
  constexpr std::string_view kProgram = "/kubelet ";
  // After "@", the second word is the program's name for itself.
  if (const std::size_t at = start.find(kProgram); at != std::string::npos && !start.starts_with('@'))
    add_at(at + kProgram.size() - 1);
  if (const std::size_t at = start.find(" --config"); at != std::string::npos) add_at(at);
  add_at(start.size());
  if (start.ends_with('\'') || start.ends_with('"')) add_at(start.size() - 1);
  return lines;
}

// Whether the unit's command gains the flag, as one of the kubelet's, and nothing else changes.
bool adds_only(const Root& root, const std::string& text, const ServiceUnit& before, const std::string& flag) {
  ConfigFiles files(root, {{kConfigDirDropIn, text}});
  const Result<KubeletLaunch> launch = find_kubelet_launch(files, std::nullopt);
  if (!launch || !launch->flags.config_dir || launch->flags.config_dir->value != kConfigDir) return false;
  std::vector<CommandWord> command = read_service_unit(files, kKubeletUnit).value_or(ServiceUnit()).command;
  const auto added = std::ranges::find(command, flag, &CommandWord::text);
  if (added == command.end()) return false;
  command.erase(added);
  return std::ranges::equal(command, before.command, {}, &CommandWord::text, &CommandWord::text);
}

}  // namespace

Result<std::optional<std::string>> config_dir_drop_in(const Root& root) {
  const std::string flag = fmt::format("--config-dir={}", kConfigDir);
  ConfigFiles without_ours(root, {{kConfigDirDropIn, std::nullopt}});
  // The kubelet takes one folder, so ours would hide the administrator's.
  if (const auto launch = find_kubelet_launch(without_ours, std::nullopt); launch && launch->flags.config_dir)
    return std::nullopt;
  const ServiceUnit unit = TRY(read_service_unit(without_ours, kKubeletUnit));
  const std::vector<std::string> lines = TRY(lines_with_flag(without_ours, unit, flag));
  for (const std::string& line : lines) {
    std::string text = kConfigDirHeader + line + '\n';
    if (adds_only(root, text, unit, flag)) return text;
  }
  return bad_input(
      fmt::format("no drop-in of {} can give this kubelet {}; give it that flag, and restart it", kKubeletUnit, flag));
}

std::string cgroups_drop_in(const std::vector<CgroupName>& cgroups) {
  std::string slices;
  std::string commands;
  for (const CgroupName& cgroup : cgroups) {
    if (cgroup.is_slice()) slices += fmt::format("Wants={0}\nAfter={0}\n", cgroup.unit);
    for (const std::string& level : levels_of(cgroup.path))
      commands += fmt::format("{} {}\n", kCreateCgroup, unit_word(level));
  }
  return fmt::format("{}[Unit]\n{}\n[Service]\n{}", kCgroupsHeader, slices, commands);
}

bool has_cgroups_drop_in(const Root& root) {
  return std::ranges::any_of(root.subdirectories(kUnitFolders[0]), [&](const std::string& folder) {
    return root.exists(fmt::format("{}/{}/{}", kUnitFolders[0], folder, kCgroupsDropInName));
  });
}

}  // namespace coreward
