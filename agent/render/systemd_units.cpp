#include <algorithm>

#include <fmt/core.h>

#include "agent/render/render.h"

namespace coreward {
namespace {

Result<std::string> kube_reserved_slice(const Settings& settings, const Decision& decision) {
  const MaybeSetting<std::string> theirs = settings.kubelet ? settings.kubelet->kube_reserved.cgroup : std::nullopt;
  const MaybeSetting<std::string>& named =
      settings.own.kube_reserved.cgroup ? settings.own.kube_reserved.cgroup : theirs;
  if (!named)
    return bad_input(R"(no kube-reserved cgroup is named; set kube_reserved.cgroup, such as "/runtime.slice")");

  // The plan knows whose name wins, but leaves out a cgroup that has nothing to enforce.
  const std::vector<CgroupPlan>& cgroups = decision.next.cgroups;
  const auto planned = std::find_if(cgroups.begin(), cgroups.end(),
                                    [](const CgroupPlan& cgroup) { return cgroup.role == Role::kKubeReserved; });
  const CgroupName name =
      planned != cgroups.end() ? planned->name : TRY(own_cgroup(named->value, {decision.driver.value, true}));
  if (name.is_slice()) return name.unit;
  return bad_input(fmt::format(
      R"({}: systemd can put a service only into a slice, and {} is none; name one such as "/runtime.slice")",
      named->origin, name.path));
}

}  // namespace

Result<Rendering> render_systemd(const Node& node, const Decision& decision) {
  const std::string slice = TRY(kube_reserved_slice(node.config.settings, decision));
  Rendering rendering;
  // systemd has its own units for these.
  if (slice != "system.slice" && slice != "user.slice") {
    rendering.files.push_back({slice,
                               "# From `coreward render systemd`. coreward sets its limits.\n[Unit]\nDescription=The "
                               "kubelet and the container runtime\nBefore=slices.target\n"});
  }
  // A drop-in for a unit that is not installed does nothing, so one set serves either runtime.
  for (const char* service : {"kubelet", "containerd", "crio"}) {
    rendering.files.push_back(
        {fmt::format("{}.service.d/50-coreward.conf", service),
         fmt::format(
             "# From `coreward render systemd`. Reload systemd, and restart the service.\n[Service]\nSlice={}\n",
             slice)});
  }
  for (const RenderedFile& file : rendering.files)
    rendering.text +=
        fmt::format("{}# /etc/systemd/system/{}\n{}", rendering.text.empty() ? "" : "\n", file.path, file.content);
  return rendering;
}

}  // namespace coreward
