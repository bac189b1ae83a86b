#include <algorithm>

#include <fmt/core.h>

#include "agent/config/describe.h"
#include "agent/doctor/checks.h"
#include "agent/doctor/fixes.h"
#include "topology/text.h"

namespace coreward::checks {
namespace {

using fixes::comment;

Finding lack_of(Controller controller, Offer offer) {
  const std::string name = name_of(controller);
  const auto with = [&](const char* cause, const std::string& fix) {
    return Finding{Severity::kError,
                   fmt::format("the kernel offers no {} controller, which the kubelet needs: {}", name, cause),
                   {},
                   fix};
  };
  const std::string look = "cat /proc/cmdline /proc/cgroups\n";
  switch (offer) {
    case Offer::kDisabled:
      return with("it was disabled at boot",
                  comment(fmt::format(
                      "Drop cgroup_disable={0} from the boot arguments, or add cgroup_enable={0}, and reboot.", name)) +
                      look);
    case Offer::kBoundToV1:
      return with("it is bound to a v1 hierarchy",
                  comment("Unmount that hierarchy, or boot with cgroup_no_v1=all.") + "findmnt --types cgroup\n");
    case Offer::kNotBuilt:
      return with("it is not built into this kernel", comment("Boot a kernel that has it.") + look);
    default:
      return with("it is not mounted here, or not delegated to this container",
                  comment("Mount or delegate it.") + look);
  }
}

// With CONFIG_RT_GROUP_SCHED, one real-time thread outside the root cgroup makes the kernel refuse the cpu controller.
void blame_realtime_threads(const Facts& facts, Finding& finding) {
  if (!facts.tasks) return;
  for (const Task& task : *facts.tasks) {
    for (const Thread& thread : task.threads) {
      if (!thread.stat.is_realtime || task.process.is_kernel_thread || task.cgroups.path.empty()) continue;
      finding.evidence.push_back(fmt::format("{} in {} has a real-time thread, {}, which can block it", task.label(),
                                             printable(task.cgroups.path), thread.stat.pid));
      finding.fix +=
          comment(fmt::format("Only if that is refused, and {} can do without real time: chrt --other --pid 0 {}",
                              task.label(), thread.stat.pid));
    }
  }
}

Finding break_in_chain(const Facts& facts, const SeenCgroup& cgroup, Controller controller,
                       const std::string& ancestor) {
  const Hierarchy& hierarchy = facts.node.hierarchy;
  const auto switch_of = [&](const std::string& path) {
    return hierarchy.folder(controller, path) + "/cgroup.subtree_control";
  };
  Finding finding{
      Severity::kError,
      fmt::format(
          "{} lacks the {} controller, which {} does not pass down; the kubelet exits, or cannot start containers",
          cgroup.name.path, name_of(controller), switch_of(ancestor)),
      {},
      ""};
  for (const std::string& level : levels_of(cgroup.name.path)) {
    if (is_within(parent_of(level), ancestor))
      finding.fix += fmt::format("echo +{} >{}\n", name_of(controller), shell_word(switch_of(parent_of(level))));
  }
  if (controller == Controller::kCpuset && cgroup.name.is_slice())
    finding.fix +=
        comment("systemd takes it away again unless a unit asks for it:") +
        fixes::set_limit(facts, cgroup.name.path, controller, "", "", "AllowedCPUs=" + facts.node.machine.online.str());
  if (controller == Controller::kCpu) blame_realtime_threads(facts, finding);
  return finding;
}

std::string remove_cgroup(const Facts& facts, const std::string& path) {
  std::string folders;
  for (const std::string& folder : facts.node.hierarchy.folders(path)) folders += " " + shell_word(folder);
  // The kernel refuses to remove one that has a process.
  return fmt::format("for folder in{}; do [ ! -d \"$folder\" ] || find \"$folder\" -depth -type d -delete; done\n",
                     folders);
}

void find_misnamed(const Facts& facts, Findings& findings) {
  const KubeletSettings kubelet = facts.node.config.settings.kubelet.value_or(KubeletSettings());
  for (const KubeletReservation* reservation : {&kubelet.kube_reserved, &kubelet.system_reserved}) {
    if (!reservation->cgroup || reservation->enforcement.value == Enforcement::kNone) continue;
    const Result<CgroupName> name = kubelet_cgroup(reservation->cgroup->value, facts.naming);
    if (name) continue;
    findings.push_back(
        {Severity::kError,
         fmt::format("the kubelet will not start: {}: {}", reservation->cgroup->origin, name.error().message),
         {},
         comment("Name a slice there, such as /runtime.slice. Then this prints its unit, and the drop-ins:") +
             "coreward render systemd\n"});
  }
}

void find_misplaced_daemons(const Facts& facts, const SeenCgroup& reserved, Findings& findings) {
  std::vector<std::string> evidence;
  std::string units;
  for (const char* name : {"containerd", "crio", "kubelet"}) {
    const Task* daemon = facts.host_process(name);
    if (daemon == nullptr || is_within(daemon->cgroups.path, reserved.name.path) ||
        is_within(daemon->cgroups.memory, reserved.name.path))
      continue;
    // The runtime cannot be in the kubelet's own service.
    if (reserved.name.comes_and_goes() && daemon->process.name != "kubelet") continue;
    evidence.push_back(fmt::format("{} is in {}", daemon->label(), printable(daemon->cgroups.path)));
    units.append(" ").append(name);
  }
  if (evidence.empty()) return;
  const std::string fix =
      reserved.name.is_slice()
          ? "coreward render systemd --output-dir /etc/systemd/system\nsystemctl daemon-reload\nsystemctl restart" +
                units + "\n"
          : comment("Name a slice instead, such as /runtime.slice. Then this prints its unit, and the drop-ins:") +
                "coreward render systemd\n";
  findings.push_back(
      {Severity::kWarning,
       fmt::format("the kube-reserved cgroup {} ({}) does not hold{}, so its limits bind the wrong processes",
                   reserved.name.path, reserved.origin, units),
       evidence, fix});
}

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

Verdict missing_controller(const Facts& facts) {
  const CgroupLayout& layout = *TRY(seen(facts.layout));
  Findings findings;
  for (const auto& [controller, offer] : layout.lacking) findings.push_back(lack_of(controller, offer));
  std::set<std::pair<Controller, std::string>> named;
  for (const SeenCgroup& cgroup : layout.named) {
    if (cgroup.role != Role::kPods && !cgroup.kubelet_needs) continue;
    for (const auto& [controller, ancestor] : cgroup.withheld) {
      // The root's controllers are switched on when the kubelet creates the pods cgroup.
      if (cgroup.role != Role::kPods && ancestor.empty()) continue;
      if (named.emplace(controller, ancestor).second)
        findings.push_back(break_in_chain(facts, cgroup, controller, ancestor));
    }
  }
  return findings;
}

Verdict missing_reserved_cgroup(const Facts& facts) {
  TRY(facts.kubelet_is_known);
  Findings findings;
  for (const SeenCgroup& cgroup : TRY(seen(facts.layout))->named) {
    if (!cgroup.kubelet_needs || cgroup.missing_folders.empty()) continue;
    std::vector<std::string> evidence;
    for (const std::string& folder : cgroup.missing_folders) evidence.push_back(printable(folder) + " is absent");
    if (cgroup.name.is_slice() && levels_of(cgroup.name.path).size() > 1)
      evidence.emplace_back("each dash in a slice's name is one more level");
    findings.push_back({Severity::kError,
                        fmt::format("the kubelet will not start: it takes {} to mean {}, which {}", cgroup.origin,
                                    cgroup.name.path, cgroup.exists ? "some hierarchies lack" : "does not exist"),
                        evidence,
                        comment("This creates it with every controller, as the coreward service does at each boot.") +
                            "coreward apply\n" + fixes::restart_kubelet(facts)});
  }
  return findings;
}

Verdict cgroup_name(const Facts& facts) {
  Findings findings;
  find_misnamed(facts, findings);
  if (!facts.layout && !findings.empty()) return findings;
  const CgroupLayout& layout = *TRY(seen(facts.layout));
  for (const SeenCgroup& cgroup : layout.named) {
    if (cgroup.name.path.ends_with(".slice.slice")) {
      findings.push_back({Severity::kWarning,
                          fmt::format("{} means {}, with .slice doubled", cgroup.origin, cgroup.name.path),
                          {},
                          comment("Write the suffix once there. Then:") + fixes::restart_kubelet(facts)});
    }
    if (cgroup.role == Role::kKubeReserved) find_misplaced_daemons(facts, cgroup, findings);
  }
  for (const std::string& path : layout.top_cgroups) {
    if (!path.ends_with(".slice.slice") && !path.ends_with(".service.slice")) continue;
    findings.push_back({Severity::kWarning,
                        printable(path) + " has a doubled suffix: it is a workaround for a kubelet before 1.16, and no "
                                          "limit that is meant for the real cgroup reaches it",
                        {},
                        comment("Remove whatever creates it at boot, too.") + remove_cgroup(facts, path)});
  }
  if (findings.empty()) TRY(facts.kubelet_is_known);
  if (findings.empty() && layout.named.size() > 1 && layout.named[1].role == Role::kKubeReserved)
    TRY(seen(facts.tasks));
  return findings;
}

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
  // Containers in the tree of the runtime's driver show that the two have agreed.
  if (has_containers && (!config.runtime_driver || config.runtime_driver == facts.driver_in_use)) return {};
  if (!config.runtime_driver && (!facts.has_containerd_config || facts.host_process("crio") != nullptr ||
                                 facts.host_process("dockerd") != nullptr))
    return system_failure("the runtime's configuration names no cgroup driver");
  const Setting<CgroupDriver> runtimes = config.runtime_driver.value_or(
      Setting<CgroupDriver>{CgroupDriver::kCgroupfs, "/etc/containerd/config.toml has no SystemdCgroup"});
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
       comment("This fails while a pod runs there; then drain the node and reboot.") + remove_cgroup(facts, old.path)}};
}

Verdict duplicate_cgroup_mounts(const Facts& facts) {
  Finding finding{Severity::kWarning,
                  "cgroup hierarchies are mounted more than once; a kubelet that starts now may pick such a mount, and "
                  "fail when it goes",
                  {},
                  comment("Find the container that mounts cgroups with Bidirectional propagation, too.")};
  for (const std::string& mount : TRY(seen(facts.layout))->extra_mounts) {
    finding.evidence.push_back(printable(mount));
    finding.fix += "umount -- " + shell_word(mount) + "\n";
  }
  return finding.evidence.empty() ? Findings() : Findings{finding};
}

Verdict drift(const Facts& facts) {
  TRY(seen(facts.layout));
  const std::vector<Item>& items = *TRY(seen(facts.items));
  // Where coreward is not asked to enforce, only the kubelet's own values can have drifted.
  const bool is_ours = facts.has_enforced || facts.node.config.settings.own.divides_node();
  std::vector<std::string> evidence;
  for (const Item& item : items) {
    const CgroupPlan* cgroup = facts.decision->in_force.find(item.cgroup);
    const LimitFile* file = file_named(item.file);
    const bool is_kubelets =
        cgroup != nullptr && file != nullptr && item.actual && cgroup->kubelet_writes.contains(file->limit);
    if (!item.is_drift() || (!is_ours && !is_kubelets)) continue;
    evidence.push_back(
        printable(fmt::format("{} {} is {}, and should be {}{}{}", item.cgroup, item.file,
                              item.actual.value_or("absent"), item.wanted, item.note.empty() ? "" : ": ", item.note)));
  }
  if (evidence.empty()) return {};
  return Findings{
      {Severity::kWarning,
       fmt::format("the cgroups differ from {} in {}", is_ours ? "the plan" : "what the kubelet wrote at its start",
                   counted(evidence.size(), "place")),
       evidence, is_ours ? fixes::apply(facts) : fixes::restart_kubelet(facts)}};
}

Verdict systemd_disagrees(const Facts& facts) {
  const CgroupVersion version = facts.node.hierarchy.version();
  Finding finding{Severity::kWarning,
                  "systemd does not know limits that its slices have, so its next reload drops them; a cpuset that it "
                  "was told to clear stays instead",
                  {},
                  comment("To keep them:")};
  for (const SeenCgroup& cgroup : TRY(seen(facts.layout))->named) {
    if (cgroup.role == Role::kPods || !cgroup.exists || !cgroup.name.is_slice()) continue;
    if (!cgroup.set_by_unit) return system_failure("systemd's files in /run/systemd cannot be read");
    for (const Limit limit : {Limit::kCpus, Limit::kMemory, Limit::kPids}) {
      const LimitFile& file = file_for(version, limit);
      const bool is_set = limit == Limit::kCpus ? cgroup.cpus && !cgroup.cpus->includes(facts.node.machine.online)
                                                : cgroup.limits.contains(limit);
      if (!is_set || file.property == nullptr || cgroup.set_by_unit->contains(limit)) continue;
      const std::string value = limit == Limit::kCpus ? cgroup.cpus->str() : std::to_string(cgroup.limits.at(limit));
      finding.evidence.push_back(fmt::format("{} {} is {}, and {} has no {}", cgroup.name.path, file.name, value,
                                             cgroup.name.unit, file.property));
      finding.fix += fixes::set_limit(facts, cgroup.name.path, file.controller, file.name, value,
                                      fmt::format("{}={}", file.property, value));
    }
  }
  return finding.evidence.empty() ? Findings() : Findings{finding};
}

}  // namespace coreward::checks
