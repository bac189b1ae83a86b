#include "agent/inputs/kubelet/containerd_table.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "agent/inputs/formats/spelling.h"
#include "topology/base/text.h"

namespace coreward::containerd {
namespace {

// Empty if the key is absent, or has its zero value as in the file that `containerd config default` prints.
std::string origin_if_set(const TreeNode* table, const char* key, const std::string& file) {
  const TreeNode* const value = child_in_any_case(table, key);
  if (value == nullptr || (value->children.empty() && (value->text.empty() || value->text == "false"))) return "";
  return fmt::format("{}:{}: {}", file, value->line, key);
}

std::vector<std::string> origins_of_those_set(std::initializer_list<std::pair<const TreeNode*, const char*>> keys,
                                              const std::string& file) {
  std::vector<std::string> origins;
  for (const auto& [table, key] : keys) {
    if (std::string origin = origin_if_set(table, key, file); !origin.empty()) origins.push_back(std::move(origin));
  }
  return origins;
}

RegistryKeys read_registry(const TreeNode* plugin, const std::string& file) {
  const TreeNode* const registry = child_in_any_case(plugin, "registry");
  RegistryKeys keys{.config_path = origin_if_set(registry, "config_path", file),
                    .mirrors = origin_if_set(registry, "mirrors", file)};
  if (const TreeNode* const configs = child_in_any_case(registry, "configs")) {
    for (const TreeNode& host : configs->children) {
      if (keys.tls.empty()) keys.tls = origin_if_set(&host, "tls", file);
    }
  }
  return keys;
}

void fill_in(RegistryKeys& keys, const RegistryKeys& others) {
  if (keys.config_path.empty()) keys.config_path = others.config_path;
  if (keys.mirrors.empty()) keys.mirrors = others.mirrors;
  keys.clears_config_path = keys.clears_config_path || others.clears_config_path;
}

Result<Handler> read_handler(const TreeNode& runtime, const std::string& file) {
  const TreeNode* const options = child_in_any_case(&runtime, "options");
  Handler handler{.place = fmt::format("{}:{}", file, runtime.line),
                  .has_options = options != nullptr,
                  .old_keys = origins_of_those_set({{&runtime, "runtime_engine"}, {&runtime, "runtime_root"}}, file)};
  if (const TreeNode* const type = child_in_any_case(&runtime, "runtime_type")) handler.type = type->text;
  if (const TreeNode* const value = child_in_any_case(options, "SystemdCgroup")) {
    const std::string origin = fmt::format("{}:{}: SystemdCgroup", file, value->line);
    const bool systemd = TRY(blame(origin, parse_boolean(value->text)));
    handler.driver = {systemd ? CgroupDriver::kSystemd : CgroupDriver::kCgroupfs, origin};
  }
  return handler;
}

}  // namespace

std::string_view cri_table_name(int version) {
  constexpr std::array kNames{"cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"};
  return kNames.at(static_cast<std::size_t>(std::clamp(version, 1, kNewestTable)) - 1);
}

bool Handler::takes_runc_options() const { return !type || has_part(*type, ".runc.") || has_part(*type, "-runc-"); }

void CriTable::merge(const CriTable& later) {
  if (later.default_name) default_name = later.default_name;
  fill_in(registry, later.registry);
  if (!later.handlers) return;
  place = later.place;
  if (!handlers) handlers.emplace();
  for (const auto& [name, added] : *later.handlers) {
    Handler& handler = (*handlers)[name];
    if (handler.place.empty()) handler.place = added.place;
    if (added.type) handler.type = added.type;
    if (added.driver) handler.driver = added.driver;
    handler.has_options = handler.has_options || added.has_options;
  }
}

void CriTable::convert(const CriTable& older, Diagnostics& warnings) {
  if (!default_name) default_name = older.default_name;
  if (registry.config_path.empty() && registry.mirrors.empty()) fill_in(registry, older.registry);
  if (!older.handlers) return;
  if (handlers) {
    return warnings.push_back(
        {kIgnored, fmt::format("{}: containerd ignores these runtimes, since {} has runtimes under {} too; put them "
                               "all under one name",
                               older.place, place, in_quotes(cri_table_name(kNewestTable)))});
  }
  handlers = older.handlers;
  place = older.place;
}

MaybeSetting<CgroupDriver> CriTable::driver(Release release) const {
  CriTable all{.default_name = Setting<std::string>{"runc"}, .handlers = Handlers{{"runc", {.has_options = true}}}};
  all.merge(*this);
  const auto decides = [&](const Handlers::value_type& entry) {
    return entry.second.takes_runc_options() && (entry.second.has_options || release == Release::k1);
  };
  auto found = all.handlers->find(all.default_name->value);
  if (found == all.handlers->end() || !decides(*found)) found = std::ranges::find_if(*all.handlers, decides);
  return found == all.handlers->end() ? std::nullopt : found->second.driver;
}

Result<CriTable> read_cri_table(const TreeNode& document, const std::string& file, int version) {
  const TreeNode* const node = document.find({"plugins", cri_table_name(version)});
  const TreeNode* const images =
      version < kNewestTable ? node : document.find({"plugins", "io.containerd.cri.v1.images"});
  CriTable table{.registry = read_registry(images, file)};
  table.registry.clears_config_path =
      version >= kNewestTable && table.registry.config_path.empty() &&
      child_in_any_case(child_in_any_case(images, "registry"), "config_path") != nullptr;
  if (node == nullptr) return table;
  table.place = fmt::format("{}:{}", file, node->line);
  const TreeNode* const containerd = child_in_any_case(node, "containerd");
  table.old_keys = origins_of_those_set({{node, "systemd_cgroup"}, {containerd, "no_pivot"}}, file);
  if (const TreeNode* const type = child_in_any_case(child_in_any_case(containerd, "default_runtime"), "runtime_type"))
    table.old_default_type = type->text;
  if (const TreeNode* const name = child_in_any_case(containerd, "default_runtime_name"))
    table.default_name = {name->text, fmt::format("{}:{}: default_runtime_name", file, name->line)};
  const TreeNode* const runtimes = child_in_any_case(containerd, "runtimes");
  if (runtimes == nullptr) return table;
  Handlers& handlers = table.handlers.emplace();
  for (const TreeNode& runtime : runtimes->children) handlers[runtime.key] = TRY(read_handler(runtime, file));
  return table;
}

}  // namespace coreward::containerd
