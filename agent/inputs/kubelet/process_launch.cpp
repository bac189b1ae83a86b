#include <fmt/core.h>

#include "agent/inputs/kubelet/distributions.h"
#include "agent/inputs/kubelet/kubelet_launch.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// Translates a path as the process sees it to one that we can read. A kubelet in a container usually has its files at
// the host's paths. Those are preferred, because our unit's sandbox may deny access to /proc/PID/root.
std::string path_on_host(ConfigFiles& files, int pid, const std::string& path) {
  if (path.starts_with("/proc/")) return path;
  const Root& root = files.root();
  std::string inside = fmt::format("/proc/{}/root{}", pid, path);
  if (!root.exists(inside)) return path;
  return files.exists(path) && root.attribute(path) == root.attribute(inside) ? path : inside;
}

// k0s and RKE2 run a containerd of their own, even if the host has another.
std::optional<std::string> own_containerd_config(const std::vector<CommandWord>& command) {
  if (command.front().text.find("/k0s/") != std::string::npos) return kK0sContainerdConfig;
  for (const CommandWord& path : option_values(command, {"--config-dir", "--kubeconfig"})) {
    if (path.text.ends_with("/agent/etc/kubelet.conf.d"))
      return path_from(folder_of(path.text), "containerd/config.toml");
    if (path.text.ends_with("/agent/kubelet.kubeconfig"))
      return path_from(folder_of(path.text), "etc/containerd/config.toml");
  }
  return std::nullopt;
}

}  // namespace

std::vector<CommandWord> command_words_of(const KubeletProcess& process) {
  std::vector<CommandWord> command;
  if (!process.command) return command;
  for (const std::string& word : *process.command)
    command.push_back({word, fmt::format("/proc/{}/cmdline", process.pid)});
  return command;
}

Result<KubeletLaunch> launch_of_process(ConfigFiles& files, const KubeletProcess& process) {
  KubeletLaunch launch{.is_from_process = true};
  if (!process.command) {
    launch.unknown = fmt::format("the command line of the kubelet, process {}, cannot be read", process.pid);
    return launch;
  }
  launch.flags = TRY(parse_kubelet_flags(command_words_of(process), fmt::format("/proc/{}/cwd", process.pid)));
  for (MaybeSetting<std::string>* const path : {&launch.flags.config, &launch.flags.config_dir}) {
    if (!*path) continue;
    std::string& value = (*path)->value = path_on_host(files, process.pid, (*path)->value);
    // A running kubelet must have found this file. If we cannot, its settings are unknown, not absent.
    if (files.exists(value) && files.root().exists(value)) continue;
    launch.unknown = fmt::format("the kubelet, process {}, was started with {}, which coreward cannot read",
                                 process.pid, in_quotes(value));
    return launch;
  }
  launch.containerd_config = own_containerd_config(command_words_of(process));
  launch.accepts_swap = launch.containerd_config.has_value();
  launch.is_configured = true;
  if (!process.command->empty()) launch.program = process.command->front();
  return launch;
}

}  // namespace coreward
