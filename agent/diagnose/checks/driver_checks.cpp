#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

// Lists the strays of one kind in the finding, and adds the deletion of their pods to its fix.
Diagnostics with_strays(Diagnostic finding, const Facts& facts, bool has_unexpanded_name) {
  for (const StrayContainer& stray : facts.strays) {
    if (stray.has_unexpanded_name != has_unexpanded_name) continue;
    finding.evidence.push_back(fmt::format("{} runs in {}", stray.pod.label(), printable(stray.cgroup)));
    if (const std::string step = fixes::recreate(stray.pod); !has_part(finding.fix, step)) finding.fix += step;
  }
  return finding.evidence.empty() ? Diagnostics() : Diagnostics{finding};
}

Diagnostic mismatch(Severity severity, std::string message, std::vector<std::string> evidence,
                    CgroupDriver kubelet_driver) {
  const bool systemd = kubelet_driver == CgroupDriver::kSystemd;
  return {.message = std::move(message),
          .severity = severity,
          .evidence = std::move(evidence),
          .fix = comment(fmt::format("Set SystemdCgroup = {} in the options of each of containerd's runc runtimes, or "
                                     "cgroup_manager = \"{}\" for CRI-O.",
                                     systemd, name_of(kubelet_driver))) +
                 comment("With k3s or RKE2, do so in the template of that file, and restart their service instead.") +
                 comment("Containers keep their old cgroups until they are recreated. Then:") +
                 "systemctl try-restart containerd.service 2>/dev/null || systemctl try-restart crio.service\n"};
}

}  // namespace

Verdict driver_mismatch(const Facts& facts) {
  Diagnostics strays = with_strays(
      mismatch(Severity::kError,
               "the kubelet uses the systemd cgroup driver, and the runtime started containers with cgroupfs: they run "
               "outside the pods cgroup and its limits, and restart for no reason",
               {}, CgroupDriver::kSystemd),
      facts, /*has_unexpanded_name=*/true);
  if (!strays.empty()) return strays;
  TRY(facts.kubelet_is_known);
  const Config& config = facts.node.config;
  if (!config.settings.kubelet) return {};
  // Without cgroupDriver a recent kubelet asks the runtime, and the existing pods cgroup shows the answer.
  const MaybeSetting<CgroupDriver>& configured = config.settings.kubelet->driver;
  const Setting<CgroupDriver> kubelet_driver =
      configured ? *configured : facts.driver_in_use.value_or(Setting<CgroupDriver>{CgroupDriver::kCgroupfs});
  const auto is_running = [](const SeenPod& pod) { return !pod.containers.empty(); };
  const bool has_containers = facts.pods && std::ranges::any_of(*facts.pods, is_running);
  const bool is_named = config.runtime_driver && !is_assumed(*config.runtime_driver);
  // If containers run in the pods cgroup of the runtime's driver, the kubelet must be using that driver too.
  if (has_containers && (!is_named || config.runtime_driver == facts.driver_in_use)) return {};
  if (!config.runtime_driver ||
      (!is_named && (facts.host_process("crio") != nullptr || facts.host_process("dockerd") != nullptr)))
    return system_failure("the runtime's configuration names no cgroup driver");
  const Setting<CgroupDriver>& runtime = *config.runtime_driver;
  if (kubelet_driver == runtime) return {};
  return Diagnostics{
      mismatch(has_containers ? Severity::kWarning : Severity::kError,
               fmt::format("the kubelet's cgroup driver is {} and the runtime's is {}; unless the kubelet can ask the "
                           "runtime, which takes containerd 2 or CRI-O, pods do not start or keep restarting",
                           name_of(kubelet_driver.value), name_of(runtime.value)),
               {"the kubelet: " + kubelet_driver.origin, "the runtime: " + runtime.origin}, kubelet_driver.value)};
}

Verdict container_outside_pods_cgroup(const Facts& facts) {
  const Diagnostics found = with_strays(
      {.message =
           fmt::format("containers run outside the pods cgroup {}, so neither its limits nor its cpuset bind them",
                       facts.pods_cgroup.path),
       .severity = Severity::kError,
       .fix = comment("Give the runtime the kubelet's cgroup driver, and stop whatever moves containers. Then:")},
      facts, /*has_unexpanded_name=*/false);
  return found.empty() ? passes_if_known(facts.load) : found;
}

Verdict duplicate_pods_cgroup(const Facts& facts) {
  TRY(seen(facts.layout));
  if (!facts.second_pods_cgroup) return {};
  const CgroupName& old = *facts.second_pods_cgroup;
  return Diagnostics{
      {.message =
           fmt::format("there are two pods cgroups, {} and {}; the second is left from another driver or a script, and "
                       "pods in it escape the limits",
                       facts.pods_cgroup.path, old.path),
       .fix = comment("This fails while a pod runs there; then drain the node and reboot.") +
              fixes::remove_cgroup(facts, old.path)}};
}

Verdict duplicate_cgroup_mounts(const Facts& facts) {
  Diagnostic finding{
      .message =
          "cgroup hierarchies are mounted more than once; a kubelet that starts now may pick such a mount, and "
          "fail when it goes",
      .fix = comment("Find the container that mounts cgroups with Bidirectional propagation, too.")};
  for (const std::string& mount : TRY(seen(facts.layout))->extra_mounts) {
    finding.evidence.push_back(printable(mount));
    // shell_word drops a trailing newline, so a slash after it keeps the path whole.
    finding.fix += "umount -- " + shell_word(mount.ends_with('\n') ? mount + "/" : mount) + "\n";
  }
  if (!facts.node.hierarchy.knows_mounts()) return system_failure("/proc/self/mountinfo shows no cgroup mount");
  return finding.evidence.empty() ? Diagnostics() : Diagnostics{finding};
}

}  // namespace coreward::checks
