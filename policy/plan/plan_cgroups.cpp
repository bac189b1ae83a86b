#include "policy/plan/plan_cgroups.h"

#include <algorithm>

#include <fmt/core.h>

#include "policy/plan/budget.h"
#include "policy/plan/host_cgroups.h"
#include "policy/plan/plausible_limits.h"
#include "policy/plan/unknown.h"

namespace coreward {
namespace {

Desired pods_cpuset(const Machine& machine, const Settings& settings, const CpuPools& pools, bool places) {
  const bool is_static = settings.kubelet && settings.kubelet->static_policy.value;
  const auto want = [&](const CpuSet& cpus, const char* reason) {
    return Desired{
        .resource = {Kind::kCpus}, .value = cpus, .reason = reason, .from_kubelet = is_static || pools.from_kubelet};
  };
  // The static policy hands containers any of these, and v1 refuses a CPU that the parent lacks.
  const CpuSet unreserved = machine.online - pools.kubelet_reserved;
  if (is_static && settings.kubelet->cpu_options.value.strict_cpu_reservation && !unreserved.empty())
    return want(unreserved, "all but the kubelet's reserved CPUs (strict-cpu-reservation)");
  if (is_static) return want(machine.online, "all online CPUs, for the static policy to hand out");
  if (pools.reserved_with_offline.empty()) return want(machine.online, "all online CPUs, as none is reserved");
  if (places && (settings.own.isolated.offers() || settings.own.isolated.is_exclusive()))
    return want(machine.online, "every pool, for placement to hand out");
  if (const CpuSet both = pools.shared | pools.reserved; places && !both.empty())
    return want(both, "the shared and reserved pools, for placement to hand out");
  if (!pools.shared.empty()) return want(pools.shared, "the shared pool");
  return want(pools.reserved.empty() ? machine.online : pools.reserved, "the CPUs that are left");
}

// OpenShift's management pods and CRI-O's sandboxes are in the pods cgroup, and CRI-O puts them on these CPUs.
Desired with_management_cpus(Desired cpuset, const Machine& machine, const Settings& settings) {
  const auto add = [&](const CpuSet& named, const char* why) {
    const CpuSet cpus = named & machine.online;
    if (cpuset.cpus().includes(cpus)) return;
    std::get<CpuSet>(cpuset.value) |= cpus;
    cpuset.reason += why;
  };
  if (settings.openshift_cpus) add(settings.openshift_cpus->value, ", and the CPUs of the management pods");
  add(settings.crio_cpus, ", and the CPUs of CRI-O's workloads and infra_ctr_cpuset");
  return cpuset;
}

void add_pods_cgroup(Plan& plan, const CgroupName& name, Desired cpuset, const Budget& budget) {
  Cgroup pods{.role = Role::kPods, .name = name, .kubelet_needs = true};
  if (budget.from_kubelet) pods.kubelet_writes.insert(kAmountKinds.begin(), kAmountKinds.end());
  // The kubelet writes the file too, but a lower limit than its own is ours to restore.
  plan.spares_pids = budget.spared_pids > 0;
  if (plan.spares_pids) pods.kubelet_writes.erase(Kind::kPids);
  std::vector<Desired> values = pods_limits(budget);
  values.push_back(std::move(cpuset));
  plan.add(std::move(pods), std::move(values));
  std::rotate(plan.cgroups.begin(), plan.cgroups.end() - 1, plan.cgroups.end());
  plan.pods_cgroup = name;
}

Result<bool> can_place(const PodSettings& pods, const KubeletSettings& kubelet, const CpuPools& pools,
                       Diagnostics& warnings) {
  if (!pods.places()) return false;
  const auto inactive = [&](const std::string& cause) {
    warnings.push_back({"placement-inactive", "no container is placed, because " + cause});
    return false;
  };
  if (kubelet.static_policy.value)
    return inactive("the kubelet's static policy does that (" + kubelet.static_policy.origin +
                    "); set cpuManagerPolicy: none");
  if (!kubelet.cgroups_per_qos.value) return inactive("without cgroupsPerQOS nothing tells a pod's class");
  if (!pools.reserved_with_offline.empty()) return true;
  return bad_input(
      pods.placement->origin +
      ": placement needs reserved CPUs for the infrastructure pods; set cpus.reserved or cpus.reserved_count");
}

// Infrastructure pods share the reserved CPUs with the host. The pods cgroup has the CPU weight of the whole node, so
// they would starve the host's daemons unless those weigh the same.
void weigh_host_like_pods(Plan& plan) {
  Desired weight = *plan.find(Kind::kCpuWeight, plan.pods_cgroup->path);
  weight.reason = "as the pods cgroup, with which it shares its CPUs";
  weight.yields = true;
  for (const Cgroup& cgroup : plan.cgroups) {
    const std::string& path = cgroup.name.path;
    const bool weighed =
        plan.find(Kind::kCpuWeight, path) != nullptr || cgroup.kubelet_writes.contains(Kind::kCpuWeight);
    if (!weighed && plan.find(Kind::kCpus, path) != nullptr) plan.desired.emplace_back(weight).resource.subject = path;
  }
}

// A v1 cpuset takes no task until it has memory nodes too.
void add_memory_nodes(Plan& plan, const Machine& machine) {
  for (const Cgroup& cgroup : plan.cgroups) {
    const Desired* const cpus = plan.find(Kind::kCpus, cgroup.name.path);
    if (cpus == nullptr) continue;
    plan.desired.push_back({.resource = {Kind::kMems, cgroup.name.path},
                            .value = machine.memory_nodes,
                            .reason = "every node with memory",
                            .from_kubelet = cpus->from_kubelet});
  }
}

// With policy `none` the kubelet gives each cgroup that it enforces every CPU, and exits if v1 refuses that.
void unpin_above_kubelets_cgroups(Plan& plan) {
  for (const Cgroup& above : plan.cgroups) {
    for (const Cgroup& below : plan.cgroups) {
      if (&above == &below || !below.kubelet_needs || !is_within(below.name.path, above.name.path)) continue;
      if (!plan.drop(Kind::kCpus, above.name.path)) continue;
      plan.warnings.push_back(
          {"host-partly-pinned",
           fmt::format("{} is not pinned, because on cgroup v1 the kubelet could then not start; move {} out of it",
                       above.name.path, below.name.path)});
    }
  }
}

// An unknown kubelet may write any limit of the pods cgroup or of a reserved one, so we set only the host's cpusets. On
// v1 even those could keep it from starting, if it enforces a cgroup below one of them.
Plan beside_unknown_kubelet(Plan plan, const std::string& why) {
  plan.restores_unlisted = false;
  plan.kubelet_is_unknown = true;
  plan.allocatable.memory_bytes.reset();
  plan.allocatable.cpu_why = plan.allocatable.memory_why = "it depends on the kubelet's settings";
  std::erase_if(plan.desired,
                [&](const Desired& one) { return one.kind() != Kind::kCpus || plan.version == CgroupVersion::kV1; });
  std::erase_if(plan.cgroups, [&](const Cgroup& cgroup) { return plan.values_of(cgroup.name.path).empty(); });
  plan.warnings.push_back(
      {"kubelet-settings-unknown",
       why + "; until its settings are known, the pods cgroup and the reservations are left alone and "
             "no container is placed. kubelet.config can name its file"});
  return plan;
}

void warn_of_overpromise(Plan& plan, const KubeletSettings& kubelet, const IsolatedSettings& isolated) {
  const CpuPools& pools = plan.pools;
  const CpuSet handed_out = plan.places_containers && isolated.is_exclusive() ? pools.isolated : CpuSet();
  if (kubelet.reserved_cpus && kubelet.reserved_cpus->value.intersects(handed_out)) {
    plan.warnings.push_back(
        {"differs-from-kubelet",
         fmt::format(
             "{} hands out the isolated CPUs {}, but {} keeps the scheduler from counting them; `coreward render "
             "kubelet` prints a configuration that agrees",
             isolated.exclusive->origin, (kubelet.reserved_cpus->value & handed_out).str(),
             kubelet.reserved_cpus->origin)});
  }
  CpuSet usable = pools.shared | handed_out;
  if (kubelet.static_policy.value) {
    // Shared containers also run on the CPUs that it picks for a reservation that is given as an amount.
    if (!kubelet.reserved_cpus && !kubelet.cpu_options.value.strict_cpu_reservation) usable |= pools.reserved;
    // With no other CPU, the isolated ones are meant for it to hand out.
    if (pools.shared.empty()) usable |= pools.isolated - pools.kubelet_reserved;
  }
  if (plan.allocatable.cpu_milli <= std::int64_t{usable.size()} * 1000) return;
  const CpuSet withheld = (pools.reserved | pools.isolated) - handed_out;
  const bool cpus_gone = !(withheld | pools.shared | handed_out).includes(plan.baseline.cpus);
  plan.warnings.push_back({"allocatable-exceeds-pools",
                           fmt::format("the scheduler is promised {}m, but the shared pool has {} CPUs; {}",
                                       plan.allocatable.cpu_milli, (pools.shared | handed_out).size(),
                                       cpus_gone ? "bring the offline CPUs back, or restart the kubelet"
                                       : (pools.shared | handed_out).empty()
                                           ? "isolate fewer CPUs"
                                           : fmt::format("set reservedSystemCPUs: \"{}\" through `coreward render "
                                                         "kubelet`, which checks that the running pods fit",
                                                         withheld.str()))});
}

void warn_of_loose_host(Plan& plan) {
  const auto pinned = [&](std::string_view path) { return plan.find(Kind::kCpus, path) != nullptr; };
  if (pinned(kInitScope) && !pinned(kSystemSlice)) {
    plan.warnings.push_back({"host-partly-pinned",
                             "the services in system.slice are not pinned; add \"system.slice\" to cgroups.also_pin"});
  }
  if (plan.version == CgroupVersion::kV1 && pinned(kSystemSlice) && !pinned(kInitScope)) {
    plan.warnings.push_back({"host-partly-pinned",
                             "on cgroup v1 a new service starts on the CPUs of PID 1, which is not pinned; add "
                             "\"init.scope\" to cgroups.also_pin"});
  }
}

// The rules work in the kubelet's units. The enforcer compares with what the files read back.
Plan in_kernel_units(Plan plan, const Machine& machine) {
  for (Desired& desired : plan.desired) {
    const KindRow& row = plan.row(desired);
    Value value = row.in_kernel_units(desired.value, machine.page_bytes);
    if (row.notation == Notation::kBytes && value != desired.value) desired.reason += ", in whole pages";
    desired.value = std::move(value);
  }
  return plan;
}

}  // namespace

Result<Plan> plan_cgroups(const Machine& machine, const Settings& settings, const Platform& platform,
                          const Baseline& baseline) {
  Plan plan;
  plan.version = platform.version;
  plan.baseline = baseline;
  plan.pools = TRY(divide_cpus(machine, settings, plan.baseline, plan.warnings));
  const CpuPools& pools = plan.pools;
  const Budget budget = TRY(make_budget(machine, settings, pools, plan.baseline, plan.warnings));
  plan.allocatable = allocatable_of(budget);

  const KubeletSettings kubelet = settings.kubelet.value_or(KubeletSettings());
  const Result<CgroupName> pods = pods_cgroup(kubelet.cgroup_root.value, platform.naming.driver);
  if (!pods) return within(kubelet.cgroup_root.origin, pods.error());
  const HostInput host{settings, pools, budget, platform.naming, *pods};
  TRY(plan_host_cgroups(host, plan));
  plan.has_static_policy = kubelet.static_policy.value;
  if (settings.unknown_kubelet)
    return in_kernel_units(beside_unknown_kubelet(std::move(plan), *settings.unknown_kubelet), machine);
  if (!settings.kubelet && !settings.openshift_cpus && !settings.own.divides_node()) {
    // The files may be on their way, as during a `kubeadm reset` and `join`.
    plan.restores_unlisted = false;
    return in_kernel_units(std::move(plan), machine);
  }
  plan.places_containers = TRY(can_place(settings.own.pods, kubelet, pools, plan.warnings));
  plan.offers_isolated = plan.places_containers && settings.own.isolated.offers();
  if (kubelet.cgroups_per_qos.value) {
    const Desired cpuset = pods_cpuset(machine, settings, pools, plan.places_containers);
    add_pods_cgroup(plan, *pods, with_management_cpus(cpuset, machine, settings), budget);
  }
  keep_limits_plausible(plan, host);
  if (!machine.unreadable_capacity.empty() && (!plan.baseline.memory_bytes || !plan.baseline.pids)) {
    plan.restores_unlisted = false;
    plan.warnings.push_back(
        {kNodeUnreadable, "cannot read " + machine.unreadable_capacity + ", so the pods' limit stays as it is"});
  }
  if (plan.places_containers) weigh_host_like_pods(plan);
  if (platform.version == CgroupVersion::kV1 && !kubelet.static_policy.value) unpin_above_kubelets_cgroups(plan);
  if (platform.version == CgroupVersion::kV1) add_memory_nodes(plan, machine);
  warn_of_overpromise(plan, kubelet, settings.own.isolated);
  warn_of_loose_host(plan);
  return in_kernel_units(std::move(plan), machine);
}

}  // namespace coreward
