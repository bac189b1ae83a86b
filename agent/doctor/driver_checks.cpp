#include <algorithm>

#include <fmt/core.h>

#include "agent/doctor/checks.h"
#include "agent/doctor/fixes.h"
#include "agent/kubelet/containerd_config.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

using fixes::comment;

// What containerd makes of a systemd name when it uses cgroupfs.
bool is_unexpanded_slice(const std::string& path) { return path.find(".slice:") != std::string::npos; }

Finding mismatch(Severity severity, std::string message, std::vector<std::string> evidence, CgroupDriver kubelets) {
  const bool systemd = kubelets == CgroupDriver::kSystemd;
  return {
      severity, std::move(message), std::move(evidence),
      comment(fmt::format("Set SystemdCgroup = {} in containerd's runc options, or cgroup_manager = \"{}\" for CRI-O.",
                          systemd, name_of(kubelets))) +
          comment("Containers keep their old cgroups until they are recreated. Then:") +
          "systemctl try-restart containerd.service 2>/dev/null || systemctl try-restart crio.service\n"};
}

}  // namespace

Verdict driver_mismatch(const Facts& facts) {
  std::vector<std::string> strays;
  for (const std::string& path : facts.layout ? facts.layout->top_cgroups : std::vector<std::string>()) {
    if (is_unexpanded_slice(path)) strays.push_back(printable(path));
  }
  if (!strays.empty()) {
    return Findings{mismatch(Severity::kError,
                             "the kubelet uses the systemd cgroup driver and the runtime cgroupfs: containers land "
                             "outside the pods cgroup and its limits, and restart for no reason",
                             strays, CgroupDriver::kSystemd)};
  }
  TRY(facts.kubelet_is_known);
  const Config& config = facts.node.config;
  if (!config.settings.kubelet) return {};
  // With no setting, a recent kubelet asks the runtime. Its tree shows what came of that.
  const MaybeSetting<CgroupDriver>& told = config.settings.kubelet->driver;
  const Setting<CgroupDriver> kubelets =
      told ? *told : facts.driver_in_use.value_or(Setting<CgroupDriver>{CgroupDriver::kCgroupfs});
  const bool has_containers = facts.pods && std::any_of(facts.pods->begin(), facts.pods->end(),
                                                        [](const SeenPod& pod) { return !pod.containers.empty(); });
  const bool is_named = config.runtime_driver && !is_assumed(*config.runtime_driver);
  // Containers in the tree of the runtime's driver show that the two have agreed.
  if (has_containers && (!is_named || config.runtime_driver == facts.driver_in_use)) return {};
  if (!config.runtime_driver ||
      (!is_named && (facts.host_process("crio") != nullptr || facts.host_process("dockerd") != nullptr)))
    return system_failure("the runtime's configuration names no cgroup driver");
  const Setting<CgroupDriver>& runtimes = *config.runtime_driver;
  if (kubelets == runtimes) return {};
  return Findings{
      mismatch(has_containers ? Severity::kWarning : Severity::kError,
               fmt::format("the kubelet's cgroup driver is {} and the runtime's is {}; unless the kubelet can ask the "
                           "runtime, which takes containerd 2 or CRI-O, pods do not start or keep restarting",
                           name_of(kubelets.value), name_of(runtimes.value)),
               {"the kubelet: " + kubelets.origin, "the runtime: " + runtimes.origin}, kubelets.value)};
}

Verdict duplicate_pods_cgroup(const Facts& facts) {
  TRY(seen(facts.layout));
  if (!facts.second_pods_cgroup) return {};
  const CgroupName& old = *facts.second_pods_cgroup;
  return Findings{
      {Severity::kWarning,
       fmt::format("there are two pods cgroups, {} and {}; the second is left from another driver or a script, and "
                   "pods in it escape the limits",
                   facts.pods_cgroup.path, old.path),
       {},
       comment("This fails while a pod runs there; then drain the node and reboot.") +
           fixes::remove_cgroup(facts, old.path)}};
}

Verdict duplicate_cgroup_mounts(const Facts& facts) {
  Finding finding{Severity::kWarning,
                  "cgroup hierarchies are mounted more than once; a kubelet that starts now may pick such a mount, and "
                  "fail when it goes",
                  {},
                  comment("Find the container that mounts cgroups with Bidirectional propagation, too.")};
  for (const std::string& mount : TRY(seen(facts.layout))->extra_mounts) {
    finding.evidence.push_back(printable(mount));
    // A shell's word cannot end in a newline.
    finding.fix += "umount -- " + shell_word(mount.ends_with('\n') ? mount + "/" : mount) + "\n";
  }
  if (!facts.node.hierarchy.knows_mounts()) return system_failure("/proc/self/mountinfo shows no cgroup mount");
  return finding.evidence.empty() ? Findings() : Findings{finding};
}

}  // namespace coreward::checks
