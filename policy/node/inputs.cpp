#include "policy/node/inputs.h"

#include <algorithm>

#include "policy/plan/host_cgroups.h"

namespace coreward {
namespace {

std::vector<KubeletSettings> possible_kubelets(const Inputs& inputs) {
  std::vector<KubeletSettings> kubelets{inputs.settings.kubelet.value_or(KubeletSettings())};
  if (inputs.last && inputs.last->started_with) kubelets.push_back(*inputs.last->started_with);
  if (inputs.last && inputs.last->last_seen) kubelets.push_back(*inputs.last->last_seen);
  return kubelets;
}

}  // namespace

std::vector<CgroupName> possible_pods_cgroups(const Inputs& inputs) {
  std::vector<CgroupName> names;
  for (const KubeletSettings& kubelet : possible_kubelets(inputs)) {
    for (CgroupName& name : possible_pods_cgroups(kubelet.cgroup_root.value)) {
      if (!is_among(names, name)) names.push_back(std::move(name));
    }
  }
  return names;
}

std::set<std::string> possible_host_cgroups(const Inputs& inputs) {
  const OwnSettings& own = inputs.settings.own;
  std::set<std::string> paths{kSystemSlice, "/user.slice", kInitScope};
  for (const CgroupDriver driver : {CgroupDriver::kSystemd, CgroupDriver::kCgroupfs}) {
    const Naming naming{driver, inputs.systemd_is_init};
    for (const KubeletSettings& kubelet : possible_kubelets(inputs)) {
      for (const NamedCgroup& named : named_cgroups({own, kubelet}, naming, {})) paths.insert(named.name.path);
    }
    for (const std::string& spelled : own.also_pin ? own.also_pin->value : std::vector<std::string>())
      paths.insert(own_cgroup(spelled, naming).value_or(CgroupName()).path);
  }
  paths.erase("");
  return paths;
}

// One reserved CPU confines nothing, unless `enforce` says so.
bool may_confine_or_place(const Inputs& inputs) {
  const OwnSettings& own = inputs.settings.own;
  const auto has_several = [](const MaybeSetting<CpuSet>& cpus) { return cpus && cpus->value.size() > 1; };
  return own.pods.places() || inputs.placed() != nullptr || (own.quiet.is_enabled() && inputs.partitions.has_files) ||
         pins(own.system_reserved, {}) || pins(own.kube_reserved, {}) || has_several(own.reserved_cpus) ||
         has_several(inputs.settings.openshift_cpus) || (own.reserved_count && own.reserved_count->value > 1) ||
         std::ranges::any_of(possible_kubelets(inputs), has_several, &KubeletSettings::reserved_cpus);
}

}  // namespace coreward
