#include "agent/config/runtime_driver.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "agent/config/read_toml.h"
#include "agent/config/spelling.h"
#include "topology/text.h"

namespace coreward {
namespace {

using MaybeDriver = MaybeSetting<CgroupDriver>;

constexpr const char* kContainerdConfig = "/etc/containerd/config.toml";

struct ContainerdRuntimes {
  std::string default_name = "runc";
  std::map<std::string, MaybeDriver> drivers;
};

// The plugin's name depends on the version of the file. containerd ignores an older name in a newer file.
std::vector<std::string_view> cri_plugin_names(const TreeNode& document) {
  std::vector<std::string_view> names;
  const int version = parse_integer<int>(document.text_at({"version"})).value_or(1);
  if (version < 2) names.emplace_back("cri");
  if (version < 3) names.emplace_back("io.containerd.grpc.v1.cri");
  names.emplace_back("io.containerd.cri.v1.runtime");
  return names;
}

Result<void> read_runtimes(const TreeNode& document, const std::string& file, ContainerdRuntimes& found) {
  for (const std::string_view plugin : cri_plugin_names(document)) {
    const std::string name = document.text_at({"plugins", plugin, "containerd", "default_runtime_name"});
    if (!name.empty()) found.default_name = name;
    const TreeNode* const runtimes = document.find({"plugins", plugin, "containerd", "runtimes"});
    if (runtimes == nullptr) continue;
    for (const TreeNode& runtime : runtimes->children) {
      const TreeNode* const value = runtime.find({"options", "SystemdCgroup"});
      if (value == nullptr) continue;
      const std::string origin = fmt::format("{}:{}: SystemdCgroup", file, value->line);
      const bool systemd = TRY(blame(origin, parse_boolean(value->text)));
      found.drivers[runtime.key] = {systemd ? CgroupDriver::kSystemd : CgroupDriver::kCgroupfs, origin};
    }
  }
  return {};
}

Result<void> queue_imports(ConfigFiles& files, const TreeNode& document, const TextFile& file,
                           std::vector<std::string>& queue) {
  const TreeNode* const imports = document.find({"imports"});
  if (imports == nullptr) return {};
  const auto too_many = [&] {
    return bad_input(fmt::format("{}:{}: imports: there are more than the limit of {} files; merge some", file.name(),
                                 imports->line, ConfigFiles::kMostDropIns));
  };
  if (imports->children.size() > ConfigFiles::kMostDropIns) return too_many();
  for (const TreeNode& pattern : imports->children) {
    const std::vector<std::string> paths = TRY(files.glob(path_from(folder_of(file.path), pattern.text)));
    for (const std::string& path : paths) {
      if (std::find(queue.begin(), queue.end(), path) == queue.end()) queue.push_back(path);
    }
    if (queue.size() > ConfigFiles::kMostDropIns) return too_many();
  }
  return {};
}

Result<MaybeDriver> containerd_driver(ConfigFiles& files, const std::string& config) {
  ContainerdRuntimes runtimes;
  std::vector<std::string> queue{config};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const std::optional<TextFile> file = TRY(files.read_if_present(queue[next]));
    if (!file) continue;
    const TreeNode document = TRY(read_toml(file->text, file->name()));
    TRY(read_runtimes(document, file->name(), runtimes));
    TRY(queue_imports(files, document, *file, queue));
  }
  return runtimes.drivers[runtimes.default_name];
}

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
                                               const std::optional<std::string>& rancher_folder,
                                               std::vector<std::string>& warnings) {
  const auto or_warn = [&](const Result<MaybeDriver>& driver) {
    // The parser's own words may quote a line with a registry's password, and warnings go into snapshots.
    constexpr std::string_view kSyntax = ": not valid TOML";
    const std::string cause = driver ? "" : driver.error().message;
    const std::size_t syntax = cause.find(kSyntax);
    if (!driver)
      warnings.push_back("the runtime's cgroup driver is unknown: " +
                         (syntax == std::string::npos ? cause : cause.substr(0, syntax + kSyntax.size())));
    return driver.value_or(std::nullopt);
  };
  const auto mentions = [&](std::string_view word) { return endpoint.find(word) != std::string::npos; };
  // RKE2 keeps its socket under /run/k3s too.
  if (rancher_folder && (endpoint.empty() || mentions("k3s/containerd"))) {
    return or_warn(containerd_driver(files, *rancher_folder + "/containerd/config.toml"));
  }
  if (mentions("crio")) return or_warn(crio_driver(files));
  if (mentions("containerd")) return or_warn(containerd_driver(files, kContainerdConfig));
  if (!endpoint.empty()) return std::nullopt;

  const MaybeDriver containerd = or_warn(containerd_driver(files, kContainerdConfig));
  const MaybeDriver crio = or_warn(crio_driver(files));
  if (containerd && crio && containerd != crio) {
    warnings.push_back(
        fmt::format("{} and {} name different cgroup drivers; set the kubelet's containerRuntimeEndpoint",
                    containerd->origin, crio->origin));
    return std::nullopt;
  }
  return containerd ? containerd : crio;
}

}  // namespace coreward
