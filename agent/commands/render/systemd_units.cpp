#include <fmt/core.h>

#include "agent/commands/render/render.h"
#include "policy/plan/host_cgroups.h"

namespace coreward {
namespace {

Result<std::string> kube_reserved_slice(const Settings& settings, const Decision& decision) {
  const MaybeSetting<CgroupName> named =
      TRY(reserved_cgroup(settings.own.kube_reserved, settings.kubelet.value_or(KubeletSettings()).kube_reserved,
                          {decision.driver.value, true}));
  if (!named)
    return bad_input(R"(no kube-reserved cgroup is named; set kube_reserved.cgroup, such as "/runtime.slice")");
  const CgroupName& name = named->value;
  if (name.is_slice()) return name.unit;
  return bad_input(fmt::format(
      R"({}: systemd can put a service only into a slice, and {} is none; name one such as "/runtime.slice")",
      named->origin, name.path));
}

}  // namespace

Result<Rendering> render_systemd(const Node& node, const Decision& decision) {
  const std::string slice = TRY(kube_reserved_slice(node.config.settings, decision));
  Rendering rendering;
  // systemd ships the units of these two slices itself.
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
