#include "agent/inputs/kubelet/runtime_driver.h"

#include <fmt/core.h>

#include "agent/inputs/formats/read_toml.h"
#include "topology/base/text.h"

namespace coreward {

void drop_runtime_faults(Diagnostics& warnings) {
  std::erase_if(warnings, [](const Diagnostic& one) {
    return one.id == kRuntimeWillNotStart || one.id == kRuntimeHandlerBroken;
  });
}

Result<TreeNode> parse_runtime_file(const TextFile& file, const char* runtime, Diagnostics& warnings) {
  Result<TreeNode> document = read_toml(file.text, file.name());
  if (const std::optional<int> line = document ? std::nullopt : line_that_no_parser_takes(file.text)) {
    warnings.push_back({kRuntimeWillNotStart,
                        fmt::format("{}:{}: {} does not start with this line, which is not valid TOML, so the kubelet "
                                    "cannot start; write each table and key once, and put text in quotes",
                                    file.name(), *line, runtime)});
  }
  return document;
}

MaybeSetting<CgroupDriver> find_runtime_driver(ConfigFiles& files, const RuntimeClient& kubelet,
                                               const std::optional<std::string>& own_containerd,
                                               Diagnostics& warnings) {
  const std::string& endpoint = kubelet.endpoint;
  using MaybeDriver = MaybeSetting<CgroupDriver>;
  const auto or_warn = [&](const Result<MaybeDriver>& driver) {
    if (driver) return *driver;
    // The parser's own words are cut off: they may quote a registry's password, and warnings go into snapshots.
    constexpr std::string_view kSyntax = ": not valid TOML";
    std::string cause = driver.error().message;
    if (const std::size_t at = cause.find(kSyntax); at != std::string::npos) cause.resize(at + kSyntax.size());
    warnings.push_back({"configuration", "the runtime's cgroup driver is unknown: " + cause});
    return MaybeDriver();
  };
  const auto mentions = [&](std::string_view word) { return has_part(endpoint, word); };
  // k3s, RKE2, k0s and MicroK8s each keep their containerd's socket in a folder of their own.
  const bool is_host_install = mentions("/run/containerd/") && !mentions("/var/snap/");
  if (own_containerd && (endpoint.empty() || (mentions("containerd") && !is_host_install)))
    return or_warn(own_containerd_driver(files, *own_containerd, kubelet, warnings));
  if (mentions("crio")) {
    const Result<MaybeDriver> named = crio_driver(files, warnings);
    if (named && !*named) return Setting<CgroupDriver>{CgroupDriver::kSystemd, "CRI-O's default cgroup_manager"};
    return or_warn(named);
  }
  if (mentions("containerd")) return or_warn(host_containerd_driver(files, is_host_install, kubelet, warnings));
  if (!endpoint.empty()) return std::nullopt;

  MaybeDriver containerd = or_warn(host_containerd_driver(files, /*is_in_use=*/false, kubelet, warnings));
  // With the files of both, nothing tells which of the two has to work.
  const bool has_both = files.exists("/etc/containerd/config.toml") && has_crio_files(files);
  MaybeDriver crio = or_warn(crio_driver(files, warnings));
  if (has_both) drop_runtime_faults(warnings);
  if (crio && containerd && is_assumed(*containerd)) return crio;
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
