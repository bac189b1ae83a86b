#include <fmt/core.h>

#include "policy/kubelet/trial.h"
#include "topology/base/text.h"

// What the kubelet demands of the node. See
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/container_manager_linux.go.
namespace coreward {
namespace {

void try_swap(Trial& trial) {
  if (trial.boolean("failSwapOn") == false) return;
  if (!trial.host.swaps) trial.verdict.doubt = "/proc/swaps cannot be read";
  if (!trial.host.swaps || trial.host.swaps->empty()) return;
  const std::vector<Swap>& swaps = *trial.host.swaps;
  const bool has_zram = is_among(swaps, Swap::kZram);
  const KubeletField& field = trial.field("failSwapOn");
  const bool is_set = !field.text.empty();
  trial.verdict.refusals.push_back(
      {.origin = is_set ? field.origin : "failSwapOn",
       .cause = fmt::format("it is true{}, so the kubelet exits while swap is on, as it is on {}",
                            is_set ? "" : " by default",
                            has_zram                       ? "zram"
                            : is_among(swaps, Swap::kFile) ? "a file"
                                                           : "a partition"),
       .remedy =
           fmt::format("{}, or, if the memory can hold what is swapped out, turn swap off and {} so that it stays off",
                       is_set ? "set it to false" : trial.how_to_set("failSwapOn: false", "--fail-swap-on=false"),
                       has_zram ? "disable what sets zram up, such as zram-generator," : "take it out of /etc/fstab"),
       .commands = "swapoff -a\n"});
}

void try_sysctls(Trial& trial) {
  // It sorts after 99-sysctl.conf and the like, so it has the last word at boot.
  constexpr std::string_view kFile = "/etc/sysctl.d/zz-kubelet.conf";
  if (trial.boolean("protectKernelDefaults") != true) return;
  std::vector<std::string> differences;
  std::string lines;
  for (const auto& [name, wanted] : kProtectedSysctls) {
    lines += fmt::format(" {}={}", name, wanted);
    const auto actual = trial.host.sysctls.find(std::string(name));
    if (actual == trial.host.sysctls.end()) {
      trial.verdict.doubt = fmt::format("the sysctl {} cannot be read", name);
    } else if (actual->second != wanted) {
      differences.push_back(fmt::format("{} is {} and not {}", name, actual->second, wanted));
    }
  }
  if (differences.empty()) return;
  trial.verdict.refusals.push_back(
      {.origin = trial.field("protectKernelDefaults").origin,
       .cause = "with this the kubelet exits, since " + comma_separated(differences),
       .remedy = "turn that setting off, or give the kernel the kubelet's values, with which an oops reboots the node",
       .commands = fmt::format("mkdir -p /etc/sysctl.d\nprintf '%s\\n'{0} >{1}\nsysctl -p {1}\n", lines, kFile)});
}

}  // namespace

void try_host(Trial& trial) {
  try_swap(trial);
  try_sysctls(trial);
}

std::optional<KubeletRefusal> refusal_of_cgroup_v1(const KubeletSettings& settings, const KubeletHost& host) {
  const MaybeSetting<bool>& fails = settings.fail_cgroup_v1;
  const int release = host.version ? host.version->minor : kFirstWithFailCgroupV1;
  if (release < kFirstWithFailCgroupV1 || !(fails ? fails->value : release >= kFirstThatRefusesCgroupV1))
    return std::nullopt;
  return KubeletRefusal{
      .origin = fails ? fails->origin : fmt::format("the default from 1.{}", kFirstThatRefusesCgroupV1),
      .cause = "this node has cgroup v1, and failCgroupV1 is true",
      .remedy = "boot with systemd.unified_cgroup_hierarchy=1, or give the kubelet failCgroupV1: false"};
}

}  // namespace coreward
