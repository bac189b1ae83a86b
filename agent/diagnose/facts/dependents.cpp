#include "agent/diagnose/facts/dependents.h"

#include <algorithm>

#include <fmt/core.h>

#include "agent/inputs/formats/read_toml.h"
#include "agent/inputs/kubelet/device_checkpoint.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using Sign = Result<std::optional<Dependent>>;

// The path of the first device plugin's socket whose name starts so.
Result<std::optional<std::string>> plugin_socket(const Root& root, std::string_view prefix) {
  const auto entries = TRY(root.list_if_present(kDevicePluginFolder));
  for (const DirectoryEntry& entry : entries) {
    if (entry.name.starts_with(prefix) && entry.name.ends_with(".sock"))
      return printable(fmt::format("{}/{}", kDevicePluginFolder, entry.name));
  }
  return std::nullopt;
}

// https://github.com/kubevirt/kubevirt/blob/main/pkg/virt-handler/heartbeat/heartbeat.go
Sign kubevirt_sign(const Root& root) {
  const std::optional<std::string> socket = TRY(plugin_socket(root, "kubevirt-"));
  if (!socket && !root.exists(kKubeVirtFolder)) return std::nullopt;
  return Dependent{
      .message = fmt::format("KubeVirt {} here ({}), and it schedules virtual machines with dedicated CPUs only "
                             "to nodes whose kubelet has the static policy",
                             socket ? "runs" : "has run", socket.value_or(kKubeVirtFolder)),
      .remedy = "schedule such machines to other nodes",
      .is_certain = socket.has_value()};
}

Result<std::string> nvidia_mode_in(std::string_view text) {
  const TreeNode config = TRY(read_toml(text, kNvidiaConfigFile));
  return config.text_at({"nvidia-container-runtime", "mode"});
}

// The mode "auto" means the hook before toolkit 1.18 and CDI from then on, and no file tells the version.
Sign nvidia_sign(const Root& root) {
  const std::optional<std::string> socket = TRY(plugin_socket(root, "nvidia"));
  const std::optional<TextFile> config = TRY(ConfigFiles(root).read_if_present(kNvidiaConfigFile));
  if (!socket && !config) return std::nullopt;
  const std::string mode = config ? TRY(nvidia_mode_in(config->text)) : "";
  const bool has_hook = root.exists(kNvidiaHookFile);
  if (mode.ends_with("cdi") && !has_hook) return std::nullopt;
  const bool is_legacy = mode == "legacy" || has_hook;
  return Dependent{
      .message = fmt::format("NVIDIA's toolkit {} its legacy hook ({}). A container that got its GPU from that hook "
                             "loses it at its next update, and placement updates every shared container",
                             is_legacy ? "uses" : "may use",
                             has_hook ? kNvidiaHookFile
                             : config ? kNvidiaConfigFile
                                      : *socket),
      .remedy = "use CDI, or give NVIDIA's device plugin PASS_DEVICE_SPECS=true, and recreate the pods that have GPUs",
      .is_certain = is_legacy};
}

Sign ovn_sign(const Root& root) {
  for (const char* prefix : {"", "/var/lib/ovn-ic"}) {
    const std::string path = fmt::format("{}{}", prefix, kOvnPinningName);
    if (TRY(root.read_if_present(path)).value_or("").empty()) continue;
    return Dependent{.message = "OVN-Kubernetes pins Open vSwitch to the CPUs that the kubelet lists as allocatable (" +
                                path + "), and without the static policy the kubelet lists none",
                     .remedy = "empty that file, and pin Open vSwitch yourself"};
  }
  return std::nullopt;
}

// An exporter runs in a pod, which may have mounted our socket's folder anywhere.
bool can_reach(const Node& node, int pid, const std::string& command, const std::string& socket) {
  if (command.find(socket) != std::string::npos) return true;
  const std::string mounts = node.root.attribute(fmt::format("/proc/{}/mountinfo", pid)).value_or("");
  return std::ranges::any_of(split(mounts, '\n'), [&](std::string_view line) {
    // The fourth field is the mounted folder's path within its own file system, such as /run.
    const std::vector<std::string_view> fields = words(line);
    const auto leads_to = [&](const std::string& path) {
      return path.ends_with(fields[3]) || folder_of(path).ends_with(fields[3]);
    };
    return fields.size() > 3 && leads_to(socket) && !leads_to(node.config.pod_resources_socket());
  });
}

Sign exporter_sign(const Node& node, const Result<std::vector<Task>>& tasks) {
  if (!tasks) return Failure(tasks.error());
  const MaybeSetting<std::string>& socket = node.config.settings.own.pod_resources_socket;
  for (const Task& task : *tasks) {
    // The kernel keeps 15 characters of a name.
    if (task.process.name != "nfd-topology-up" && task.process.name != "resource-topolo") continue;
    const int pid = task.process.pid;
    const std::optional<std::string> command = node.root.attribute(fmt::format("/proc/{}/cmdline", pid));
    if (socket && can_reach(node, pid, command.value_or(""), socket->value)) continue;
    const bool is_certain = !socket || (command && command->find("podresources-socket") == std::string::npos);
    return Dependent{.message = fmt::format(
                         "the topology exporter {} {} the kubelet's PodResources socket, which lists no CPU without "
                         "the static policy, so a NUMA-aware scheduler would see none free",
                         task.label(), is_certain ? "reads" : "may read"),
                     .remedy = socket ? "point its podresources-socket at " + printable(socket->value)
                                      : "set pod_resources.socket, and point its podresources-socket there",
                     .is_certain = is_certain};
  }
  return std::nullopt;
}

}  // namespace

Dependents find_dependents(const Node& node, const Result<std::vector<Task>>& tasks) {
  return {{"kubevirt-dedicated-cpus", kubevirt_sign(node.root)},
          {"nvidia-legacy-hook", nvidia_sign(node.root)},
          {"ovn-pinning", ovn_sign(node.root)},
          {"exporter-on-kubelet-socket", exporter_sign(node, tasks)}};
}

std::string redact_nvidia_config(std::string_view text) {
  const Result<std::string> mode = nvidia_mode_in(text);
  if (!mode) return "this was no TOML\n";
  const bool is_word = mode->find_first_not_of("abcdefghijklmnopqrstuvwxyz-") == std::string::npos;
  return fmt::format("[nvidia-container-runtime]\nmode = \"{}\"\n", is_word ? *mode : "");
}

}  // namespace coreward
