#include "agent/config/runtime_driver.h"

#include <fmt/core.h>

#include "agent/config/containerd_config.h"
#include "agent/config/read_toml.h"
#include "agent/config/spelling.h"
#include "topology/text.h"

namespace coreward {
namespace {

using MaybeDriver = MaybeSetting<CgroupDriver>;

Result<MaybeDriver> crio_driver(ConfigFiles& files) {
  std::vector<std::string> paths = TRY(files.walk("/etc/crio/crio.conf.d", ""));
  paths.insert(paths.begin(), "/etc/crio/crio.conf");
  MaybeDriver driver;
  for (const std::string& path : paths) {
    const std::optional<TextFile> file = TRY(files.read_if_present(path));
    if (!file) continue;
    const TreeNode document = TRY(read_toml(file->text, file->name()));
    const TreeNode* const value = document.find({"crio", "runtime", "cgroup_manager"});
    if (value == nullptr) continue;
    const std::string origin = fmt::format("{}:{}: cgroup_manager", file->name(), value->line);
    const CgroupDriver named = TRY(blame(origin, value_spelled(kDriverNames, value->text)));
    driver = {named, origin};
  }
  return driver;
}

}  // namespace

MaybeSetting<CgroupDriver> find_runtime_driver(ConfigFiles& files, const std::string& endpoint,
                                               const std::optional<std::string>& own_containerd, Warnings& warnings) {
  const auto or_warn = [&](const Result<MaybeDriver>& driver) {
    // The parser's own words may quote a line with a registry's password, and warnings go into snapshots.
    constexpr std::string_view kSyntax = ": not valid TOML";
    const std::string cause = driver ? "" : driver.error().message;
    const std::size_t syntax = cause.find(kSyntax);
    if (!driver)
      warnings.push_back(
          {"configuration", "the runtime's cgroup driver is unknown: " +
                                (syntax == std::string::npos ? cause : cause.substr(0, syntax + kSyntax.size()))});
    return driver.value_or(std::nullopt);
  };
  const auto mentions = [&](std::string_view word) { return endpoint.find(word) != std::string::npos; };
  // k3s, RKE2, k0s and MicroK8s each keep their containerd's socket in a folder of their own.
  const bool is_hosts = mentions("/run/containerd/") && !mentions("/var/snap/");
  if (own_containerd && (endpoint.empty() || (mentions("containerd") && !is_hosts)))
    return or_warn(containerd_driver(files, *own_containerd, warnings));
  if (mentions("crio")) return or_warn(crio_driver(files));
  if (mentions("containerd")) return or_warn(containerd_driver(files, kContainerdConfig, warnings));
  if (!endpoint.empty()) return std::nullopt;

  const MaybeDriver containerd = or_warn(containerd_driver(files, kContainerdConfig, warnings));
  const MaybeDriver crio = or_warn(crio_driver(files));
  if (containerd && crio && containerd != crio) {
    warnings.push_back(
        {"configuration",
         fmt::format("{} and {} name different cgroup drivers; set the kubelet's containerRuntimeEndpoint",
                     containerd->origin, crio->origin)});
    return std::nullopt;
  }
  return containerd ? containerd : crio;
}

}  // namespace coreward
