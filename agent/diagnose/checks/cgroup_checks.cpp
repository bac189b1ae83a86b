#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

// Why the kernel lacks a controller, and the fix.
std::pair<const char*, std::string> cause_and_fix(const std::string& name, Availability availability) {
  const std::string look = "cat /proc/cmdline /proc/cgroups\n";
  switch (availability) {
    case Availability::kDisabled:
      return {"it was disabled at boot",
              comment(fmt::format(
                  "Drop cgroup_disable={0} from the boot arguments, or add cgroup_enable={0}, and reboot.", name)) +
                  look};
    case Availability::kBoundToV1:
      return {"it is bound to a v1 hierarchy",
              comment("Unmount that hierarchy, or boot with cgroup_no_v1=all.") + "findmnt --types cgroup\n"};
    case Availability::kNotBuilt:
      return {"it is not built into this kernel", comment("Boot a kernel that has it.") + look};
    case Availability::kUnlisted:
      return {"/proc/cgroups does not tell why, since from Linux 6.12 it lists only what cgroup v1 can use",
              comment("Look for cgroup_disable= among the boot arguments, and on cgroup v1 move to v2.") +
                  comment("Failing that, the kernel lacks it, or it is not delegated to this container.") + look};
    case Availability::kDisabledForV1:
      return {"cgroup_no_v1= keeps it from this node's cgroup v1",
              comment("Drop that boot argument, or boot with systemd.unified_cgroup_hierarchy=1.") + look};
    default:
      return {"it is not mounted here, or not delegated to this container", comment("Mount or delegate it.") + look};
  }
}

// With CONFIG_RT_GROUP_SCHED, one real-time thread outside the root cgroup makes the kernel refuse the cpu controller.
void blame_realtime_threads(const Facts& facts, Diagnostic& finding) {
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

Diagnostic undelegated_controller(const Facts& facts, const SeenCgroup& cgroup, Controller controller,
                                  const std::string& ancestor) {
  const Hierarchy& hierarchy = facts.node.hierarchy;
  const auto subtree_control_of = [&](const std::string& path) {
    return hierarchy.folder(controller, path) + "/cgroup.subtree_control";
  };
  Diagnostic finding{
      .message = fmt::format(
          "{} lacks the {} controller, which {} does not pass down; the kubelet exits, or cannot start containers",
          cgroup.name.path, name_of(controller), subtree_control_of(ancestor)),
      .severity = Severity::kError};
  for (const std::string& level : levels_of(cgroup.name.path)) {
    if (is_within(parent_of(level), ancestor))
      finding.fix +=
          fmt::format("echo +{} >{}\n", name_of(controller), shell_word(subtree_control_of(parent_of(level))));
  }
  if (controller == Controller::kCpuset && cgroup.name.is_slice())
    finding.fix +=
        comment("systemd takes it away again unless a unit asks for it:") +
        fixes::set_limit(facts, cgroup.name.path, controller, "", "", "AllowedCPUs=" + facts.node.machine.online.str());
  if (controller == Controller::kCpu) blame_realtime_threads(facts, finding);
  return finding;
}

void find_misnamed(const Facts& facts, Diagnostics& findings) {
  const KubeletSettings kubelet = facts.node.config.settings.kubelet.value_or(KubeletSettings());
  for (const KubeletReservation* reservation : {&kubelet.kube_reserved, &kubelet.system_reserved}) {
    if (!reservation->cgroup || reservation->enforcement.value == Enforcement::kNone) continue;
    const Result<CgroupName> name = kubelet_cgroup(reservation->cgroup->value, facts.naming);
    if (name) continue;
    findings.push_back(
        {.message =
             fmt::format("the kubelet will not start: {}: {}", reservation->cgroup->origin, name.error().message),
         .severity = Severity::kError,
         .fix = comment("Name a slice there, such as /runtime.slice. Then this prints its unit, and the drop-ins:") +
                "coreward render systemd\n"});
  }
}

void find_misplaced_daemons(const Facts& facts, const SeenCgroup& reserved, Diagnostics& findings) {
  std::vector<std::string> evidence;
  std::string units;
  for (const char* name : {"containerd", "crio", "kubelet"}) {
    const Task* daemon = facts.host_process(name);
    if (daemon == nullptr || is_within(daemon->cgroups.path, reserved.name.path) ||
        is_within(daemon->cgroups.memory, reserved.name.path))
      continue;
    // If the reserved cgroup is the kubelet's own service, the runtime cannot be expected to run in it.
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
  findings.push_back({.message = fmt::format(
                          "the kube-reserved cgroup {} ({}) does not hold{}, so its limits bind the wrong processes",
                          reserved.name.path, reserved.origin, units),
                      .evidence = evidence,
                      .fix = fix});
}

}  // namespace

// Under an older or unknown kubelet an unset failCgroupV1 is only information, for whoever plans an upgrade.
Verdict cgroup_v1_refused(const Facts& facts) {
  TRY(seen(facts.layout));
  if (!facts.node.hierarchy.is_v1()) return {};
  TRY(facts.kubelet_is_known);
  const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
  if (!kubelet) return {};
  const std::optional<KubeletRefusal> refusal =
      refusal_of_cgroup_v1(*kubelet, facts.node.config.kubelet_host.value_or(KubeletHost()));
  if (!refusal && kubelet->fail_cgroup_v1 && !kubelet->fail_cgroup_v1->value) return {};
  return Diagnostics{
      {.message = refusal ? fmt::format("the kubelet will not start: {} ({})", refusal->cause, refusal->origin)
                          : fmt::format("a kubelet from 1.{} will not start: this node has cgroup v1, and failCgroupV1 "
                                        "is then true by default",
                                        kFirstThatRefusesCgroupV1),
       .severity = refusal ? Severity::kError : Severity::kInfo,
       .fix = comment("Boot with systemd.unified_cgroup_hierarchy=1, or give the kubelet failCgroupV1: false.") +
              fixes::show_config()}};
}

// The kernel accepts a write that makes an invalid partition, and reports the failure only when the file is read.
Verdict invalid_partition(const Facts& facts) {
  Diagnostic finding{
      .message = "a cpuset partition is invalid, so its CPUs are neither kept from other cgroups nor isolated",
      .fix = comment("Remove the cause that the kernel names. To do without the partition instead:")};
  const auto look_at = [&](const std::string& label, const std::string& cgroup,
                           const std::optional<std::string>& type) {
    if (!type || type->find("invalid") == std::string::npos) return;
    finding.evidence.push_back(fmt::format("{} is {}", label, *type));
    finding.fix +=
        fmt::format("echo member >{}\n",
                    shell_word(facts.node.hierarchy.folder(Controller::kCpuset, cgroup) + "/cpuset.cpus.partition"));
  };
  for (const SeenCgroup& cgroup : TRY(seen(facts.layout))->named)
    look_at(cgroup.name.path, cgroup.name.path, cgroup.partition);
  for (const SeenPod& pod : *TRY(seen(facts.pods))) {
    for (const SeenContainer& container : pod.containers) {
      for (const auto& [cgroup, type] : container.partitions) look_at(pod.label(container), cgroup, type);
    }
  }
  if (!finding.evidence.empty()) return Diagnostics{finding};
  for (const SeenCgroup& cgroup : facts.layout->named) TRY(cgroup.is_legible);
  TRY(facts.pods_are_legible());
  return {};
}

Verdict missing_controller(const Facts& facts) {
  const CgroupLayout& layout = *TRY(seen(facts.layout));
  Diagnostics findings;
  for (const auto& [controller, availability] : layout.missing_controllers) {
    const auto [cause, fix] = cause_and_fix(name_of(controller), availability);
    findings.push_back({.message = fmt::format("the kernel offers no {} controller, which the kubelet needs: {}",
                                               name_of(controller), cause),
                        .severity = Severity::kError,
                        .fix = fix});
  }
  std::set<std::pair<Controller, std::string>> named;
  for (const SeenCgroup& cgroup : layout.named) {
    if (cgroup.role != Role::kPods && !cgroup.kubelet_needs) continue;
    for (const auto& [controller, ancestor] : cgroup.withheld) {
      // The kubelet enables the root cgroup's controllers itself when it creates the pods cgroup.
      if (cgroup.role != Role::kPods && ancestor.empty()) continue;
      if (named.emplace(controller, ancestor).second)
        findings.push_back(undelegated_controller(facts, cgroup, controller, ancestor));
    }
  }
  return findings;
}

Verdict missing_reserved_cgroup(const Facts& facts) {
  TRY(facts.kubelet_is_known);
  Diagnostics findings;
  for (const SeenCgroup& cgroup : TRY(seen(facts.layout))->named) {
    if (!cgroup.kubelet_needs || cgroup.missing_folders.empty()) continue;
    std::vector<std::string> evidence;
    evidence.reserve(cgroup.missing_folders.size());
    for (const std::string& folder : cgroup.missing_folders) evidence.push_back(printable(folder) + " is absent");
    if (cgroup.name.is_slice() && levels_of(cgroup.name.path).size() > 1)
      evidence.emplace_back("each dash in a slice's name is one more level");
    findings.push_back(
        {.message = fmt::format("the kubelet will not start: it takes {} to mean {}, which {}", cgroup.origin,
                                cgroup.name.path, cgroup.exists ? "some hierarchies lack" : "does not exist"),
         .severity = Severity::kError,
         .evidence = evidence,
         .fix = comment("This creates it with every controller, as the coreward service does at each boot.") +
                "coreward apply\n" + fixes::restart_kubelet(facts)});
  }
  return findings;
}

Verdict cgroup_name(const Facts& facts) {
  Diagnostics findings;
  find_misnamed(facts, findings);
  if (!facts.layout && !findings.empty()) return findings;
  const CgroupLayout& layout = *TRY(seen(facts.layout));
  for (const SeenCgroup& cgroup : layout.named) {
    if (cgroup.name.path.ends_with(".slice.slice")) {
      findings.push_back({.message = fmt::format("{} means {}, with .slice doubled", cgroup.origin, cgroup.name.path),
                          .fix = comment("Write the suffix once there. Then:") + fixes::restart_kubelet(facts)});
    }
    if (cgroup.role == Role::kKubeReserved) find_misplaced_daemons(facts, cgroup, findings);
  }
  for (const std::string& path : layout.top_cgroups) {
    if (!path.ends_with(".slice.slice") && !path.ends_with(".service.slice")) continue;
    findings.push_back(
        {.message = printable(path) + " has a doubled suffix: it is a workaround for a kubelet before 1.16, and no "
                                      "limit that is meant for the real cgroup reaches it",
         .fix = comment("Remove whatever creates it at boot, too.") + fixes::remove_cgroup(facts, path)});
  }
  if (findings.empty()) TRY(facts.kubelet_is_known);
  if (findings.empty() && layout.named.size() > 1 && layout.named[1].role == Role::kKubeReserved)
    TRY(seen(facts.tasks));
  return findings;
}

}  // namespace coreward::checks
