#include <fmt/core.h>

#include "agent/config/describe.h"
#include "agent/config/spelling.h"
#include "agent/render/render.h"
#include "topology/text.h"

namespace coreward {
namespace {

constexpr const char* kHeader =
    R"(# From `coreward render kubelet`. Save it as 50-coreward.conf in the folder that the kubelet's --config-dir names.
# If the kubelet has run with the static CPU policy, delete {}. Then restart it.
# A flag of the kubelet overrides this file.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
)";

std::string amounts_field(std::string_view field, const Amounts& ours, const Amounts& theirs) {
  std::string lines;
  for (const auto& [name, member] : kKubeletAmountNames) {
    if (const MaybeSetting<Quantity>& amount = ours.*member ? ours.*member : theirs.*member)
      lines += fmt::format("  {}: \"{}\"\n", name, amount->value.str());
  }
  return lines.empty() ? "" : fmt::format("{}:\n{}", field, lines);
}

// The kubelet refuses a list of reserved CPUs beside a reserved cgroup, so those become ours alone.
std::string without_reserved_cgroups(const Settings& settings, Warnings& warnings) {
  const KubeletSettings kubelet = settings.kubelet.value_or(KubeletSettings());
  const auto warn_if_lost = [&](const KubeletReservation& theirs, const OwnReservation& ours, const char* table) {
    if (!theirs.cgroup || (ours.cgroup && (ours.enforce || theirs.enforcement.value == Enforcement::kNone))) return;
    warnings.push_back(
        {"differs-from-kubelet",
         fmt::format("this drop-in clears {}; to keep that cgroup's limits, set {}.cgroup and {}.enforce",
                     theirs.cgroup->origin, table, table)});
  };
  warn_if_lost(kubelet.kube_reserved, settings.own.kube_reserved, "kube_reserved");
  warn_if_lost(kubelet.system_reserved, settings.own.system_reserved, "system_reserved");
  return fmt::format("kubeReservedCgroup: \"\"\nsystemReservedCgroup: \"\"\nenforceNodeAllocatable: [{}]\n",
                     kubelet.enforce_pods.value ? "pods" : "none");
}

}  // namespace

Rendering render_kubelet(const Node& node, const Decision& decision) {
  const Settings& settings = node.config.settings;
  const OwnSettings& own = settings.own;
  const KubeletSettings kubelet = settings.kubelet.value_or(KubeletSettings());
  Warnings warnings;
  std::string yaml = fmt::format(kHeader, printable(node.config.cpu_state_file()));
  yaml += fmt::format("cgroupDriver: {}\n", name_of(decision.driver.value));
  yaml += kubelet.static_policy.value && !own.pods.places() ? "cpuManagerPolicy: static\n"
                                                            : "cpuManagerPolicy: none\ncpuManagerPolicyOptions: null\n";
  yaml += amounts_field("kubeReserved", own.kube_reserved.amounts, kubelet.kube_reserved.amounts) +
          amounts_field("systemReserved", own.system_reserved.amounts, kubelet.system_reserved.amounts);
  // The isolated CPUs are listed too, so that the scheduler does not count them.
  if (const Pools& pools = decision.next.pools; !pools.reserved.empty()) {
    yaml += fmt::format("reservedSystemCPUs: \"{}\"\n", (pools.reserved | pools.isolated).str());
    yaml += without_reserved_cgroups(settings, warnings);
  } else if (!pools.isolated.empty()) {
    warnings.push_back({"allocatable-exceeds-pools",
                        fmt::format("with no reserved CPU, pods run on the isolated CPUs {} and the scheduler counts "
                                    "them; set cpus.reserved or cpus.reserved_count, and render again",
                                    pools.isolated.str())});
  }
  if (own.pods.places() && !own.pods.options && kubelet.cpu_options.value != CpuOptions()) {
    warnings.push_back({"differs-from-kubelet",
                        fmt::format("this drop-in clears {}; to keep placing by them, list them in pods.options",
                                    kubelet.cpu_options.origin)});
  }
  return {{{"50-coreward.conf", yaml}}, yaml, warnings};
}

}  // namespace coreward
