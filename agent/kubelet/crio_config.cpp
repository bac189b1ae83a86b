#include <algorithm>
#include <cctype>
#include <map>

#include <fmt/core.h>

#include "agent/formats/plain_text.h"
#include "agent/formats/read_toml.h"
#include "agent/formats/service_unit.h"
#include "agent/kubelet/runtime_driver.h"
#include "agent/kubelet/setting_names.h"

namespace coreward {
namespace {

constexpr const char* kCrioConfig = "/etc/crio/crio.conf";
constexpr const char* kCrioDropIns = "/etc/crio/crio.conf.d";
constexpr std::string_view kIrqAnnotation = "irq-load-balancing.crio.io";

Result<std::vector<std::string>> crio_paths(ConfigFiles& files) {
  std::vector<std::string> paths = TRY(files.walk(kCrioDropIns, ""));
  paths.insert(paths.begin(), kCrioConfig);
  return paths;
}

const TreeNode* crio_setting(const TreeNode& document, const char* key) {
  return child_in_any_case(child_in_any_case(child_in_any_case(&document, "crio"), "runtime"), key);
}

// The cpusets by their keys under [crio.runtime]. An empty one is kept, since it overrides an earlier file's.
std::map<std::string, CpuSet> crio_cpusets(const TreeNode& document) {
  const auto cpus_of = [](const TreeNode* value) {
    return value == nullptr ? CpuSet() : CpuSet::parse(value->text).value_or(CpuSet());
  };
  std::map<std::string, CpuSet> cpusets;
  if (const TreeNode* const infra = crio_setting(document, "infra_ctr_cpuset"))
    cpusets["infra_ctr_cpuset"] = cpus_of(infra);
  const TreeNode* const workloads = crio_setting(document, "workloads");
  if (workloads == nullptr) return cpusets;
  for (const TreeNode& workload : workloads->children) {
    std::string name = workload.key;
    std::replace_if(
        name.begin(), name.end(), [](unsigned char c) { return c == '\'' || std::isprint(c) == 0; }, '_');
    cpusets[fmt::format("workloads.'{}'.resources.cpuset", name)] |=
        cpus_of(child_in_any_case(child_in_any_case(&workload, "resources"), "cpuset"));
  }
  return cpusets;
}

// CRI-O deletes the annotation from a pod unless its runtime handler or workload allows it.
bool allows_irq_annotation(const TreeNode& document) {
  for (const char* table : {"runtimes", "workloads"}) {
    const TreeNode* const entries = crio_setting(document, table);
    if (entries == nullptr) continue;
    for (const TreeNode& entry : entries->children) {
      const TreeNode* const allowed = child_in_any_case(&entry, "allowed_annotations");
      if (allowed != nullptr && std::ranges::count(allowed->children, kIrqAnnotation, &TreeNode::text) > 0) return true;
    }
  }
  return false;
}

}  // namespace

Result<std::optional<std::string>> crio_file_with_irq_hook(ConfigFiles& files) {
  const std::vector<std::string> paths = TRY(crio_paths(files));
  for (const std::string& path : paths) {
    const std::optional<TextFile> file = TRY(files.read_if_present(path));
    // CRI-O does not start on a file that is no TOML.
    if (file && allows_irq_annotation(read_toml(file->text, file->name()).value_or(TreeNode()))) return file->name();
  }
  return std::nullopt;
}

Result<MaybeSetting<CgroupDriver>> crio_driver(ConfigFiles& files) {
  MaybeSetting<CgroupDriver> driver;
  const auto take = [&](const std::string& text, const std::string& origin) -> Result<void> {
    const CgroupDriver named = TRY(blame(origin, value_spelled(kDriverNames, text)));
    driver = {named, origin};
    return {};
  };
  const std::vector<std::string> paths = TRY(crio_paths(files));
  for (const std::string& path : paths) {
    const std::optional<TextFile> file = TRY(files.read_if_present(path));
    if (!file) continue;
    const TreeNode document = TRY(read_toml(file->text, file->name()));
    if (const TreeNode* const value = crio_setting(document, "cgroup_manager"))
      TRY(take(value->text, fmt::format("{}:{}: cgroup_manager", file->name(), value->line)));
  }
  const ServiceUnit unit = TRY(read_service_unit(files, "crio.service"));
  if (const std::string text = unit.variables.value_of("CONTAINER_CGROUP_MANAGER"); !text.empty())
    TRY(take(text, "crio.service: CONTAINER_CGROUP_MANAGER"));
  for (const CommandWord& word : option_values(unit.command, {"--cgroup-manager"}))
    TRY(take(word.text, word.file + ": --cgroup-manager"));
  return driver;
}

CpuSet crio_cpus(ConfigFiles& files) {
  std::map<std::string, CpuSet> cpusets;
  for (const std::string& path : crio_paths(files).value_or(std::vector<std::string>())) {
    const Result<TextFile> file = files.read(path);
    if (!file) continue;
    const TreeNode document = read_toml(file->text, file->name()).value_or(TreeNode());
    for (const auto& [key, cpus] : crio_cpusets(document)) cpusets[key] = cpus;
  }
  CpuSet all;
  for (const auto& cpuset : cpusets) all |= cpuset.second;
  return all;
}

bool is_crio_config(const std::string& path) {
  return path == kCrioConfig || path.starts_with(std::string(kCrioDropIns) + "/");
}

std::string bare_crio_config(const std::string& bytes) {
  const TreeNode document = read_toml(plain_text(bytes, "").value_or(""), "").value_or(TreeNode());
  std::string kept;
  const TreeNode* const manager = crio_setting(document, "cgroup_manager");
  if (manager != nullptr && value_spelled(kDriverNames, manager->text))
    kept = fmt::format("crio.runtime.cgroup_manager = '{}'\n", manager->text);
  for (const auto& [key, cpus] : crio_cpusets(document))
    kept += fmt::format("crio.runtime.{} = '{}'\n", key, cpus.str());
  if (allows_irq_annotation(document))
    kept += fmt::format("crio.runtime.runtimes.any.allowed_annotations = ['{}']\n", kIrqAnnotation);
  return kept;
}

}  // namespace coreward
