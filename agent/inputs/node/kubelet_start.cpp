#include "agent/inputs/node/kubelet_start.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "agent/inputs/kubelet/distributions.h"
#include "agent/inputs/kubelet/installed_version.h"
#include "agent/inputs/kubelet/kubelet_fields.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// RKE2 builds its kubelet's flags anew at each start, so its own files tell them better than the process does.
std::optional<KubeletLaunch> next_launch_by_rke2(const Root& root, const Config& config) {
  if (!config.is_from_process || !config.kubelet_run) return std::nullopt;
  const std::string unit = describe_kubelet_process(root, config.kubelet_run->pid).unit;
  if (!unit.starts_with("rke2-")) return std::nullopt;
  ConfigFiles files(root);
  return find_rancher_launch(files, "rke2", unit).value_or(std::nullopt);
}

void take_next_launch(const KubeletLaunch& launch, Config& config) {
  KubeletStart& start = *config.kubelet_start;
  KubeletFields fields(start.fields);
  if (fields.apply_flags(launch.flags.checked)) start.fields = fields.checked();
  start.flags = launch.flag_names;
  start.malformed.insert(start.malformed.end(), fields.malformed().begin(), fields.malformed().end());
  config.warnings.insert(config.warnings.end(), launch.warnings.begin(), launch.warnings.end());
}

// The next start runs the file that a unit names, which may be newer than the process. Any other may be a leftover.
std::optional<KubeletVersion> read_kubelet_version(const Root& root, const Config& config, std::string program,
                                                   bool is_named_by_unit) {
  constexpr std::array kPackaged{"/usr/bin/kubelet", "/bin/kubelet", "kubelet"};
  if (program.empty()) program = kPackaged.front();
  std::vector<std::string> paths;
  if (config.kubelet_run) paths.push_back(fmt::format("/proc/{}/exe", config.kubelet_run->pid));
  if (program.starts_with('/')) paths.insert(is_named_by_unit ? paths.begin() : paths.end(), program);
  for (const std::string& path : paths) {
    if (const std::optional<KubeletVersion> version = version_in_program(root, path)) return version;
  }
  return is_among(kPackaged, program) ? version_of_kubelet_package(root) : std::nullopt;
}

// A kernel without swap has no such file. The devices' names are left out, since a snapshot carries the result.
std::optional<std::vector<Swap>> read_swaps(const Root& root) {
  const Result<std::optional<std::string>> table = root.read_if_present("/proc/swaps");
  if (!table) return std::nullopt;
  const std::string text = table->value_or("");
  const std::vector<std::string_view> lines = split(trim(text), '\n');
  std::vector<Swap> swaps;
  for (std::size_t index = 1; index < lines.size(); ++index) {
    swaps.push_back(lines[index].starts_with("/dev/zram")   ? Swap::kZram
                    : is_among(words(lines[index]), "file") ? Swap::kFile
                                                            : Swap::kPartition);
  }
  return swaps;
}

StartVerdict verdict_on(const Node& node, const std::optional<KubeletStart>& start,
                        const std::optional<KubeletSettings>& settings) {
  if (!start || !settings || !node.config.kubelet_host) return {};
  StartVerdict verdict = judge_start(*start, *settings, *node.config.kubelet_host, node.machine);
  if (const auto refusal = refusal_of_cgroup_v1(*settings, *node.config.kubelet_host);
      refusal && node.hierarchy.is_v1())
    verdict.refusals.push_back(*refusal);
  return verdict;
}

}  // namespace

void look_at_next_start(const Root& root, Config& config) {
  if (config.is_saved || !config.kubelet_start) return;
  const std::optional<KubeletLaunch> rke2 = next_launch_by_rke2(root, config);
  if (rke2) take_next_launch(*rke2, config);
  const std::string& program = rke2 ? rke2->program : config.kubelet_program;
  const auto is_unchanged = [&](const std::vector<std::string>& files) {
    return config.kubelet_run && !changed_since_start(root, *config.kubelet_run, files);
  };
  KubeletHost& host = config.kubelet_host.emplace();
  host.version = read_kubelet_version(root, config, program, rke2 || (!program.empty() && !config.is_from_process));
  host.has_started = is_unchanged(config.kubelet_files) && (!rke2 || is_unchanged(rke2->files));
  host.swaps = read_swaps(root);
  if (!config.kubelet_start->fields.contains("protectKernelDefaults")) return;
  for (const ProtectedSysctl& sysctl : kProtectedSysctls) {
    std::string path = fmt::format("/proc/sys/{}", sysctl.name);
    std::ranges::replace(path, '.', '/');
    if (const std::optional<std::string> value = root.attribute(path))
      host.sysctls.emplace(sysctl.name, printable(value->substr(0, 80)));
  }
}

StartOutlook outlook_after_change(const Node& node, const std::optional<KubeletStart>& start,
                                  const std::optional<KubeletSettings>& settings) {
  const std::vector<KubeletRefusal> before =
      verdict_on(node, node.config.kubelet_start, node.config.settings.kubelet).refusals;
  StartVerdict after = verdict_on(node, start, settings);
  StartOutlook outlook{.doubt = after.doubt};
  for (KubeletRefusal& refusal : after.refusals) {
    const bool is_old = std::ranges::count(before, refusal.cause, &KubeletRefusal::cause) > 0;
    (is_old ? outlook.staying : outlook.added).push_back(std::move(refusal));
  }
  return outlook;
}

}  // namespace coreward
