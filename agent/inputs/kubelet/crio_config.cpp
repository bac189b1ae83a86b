#include <algorithm>
#include <cctype>
#include <map>

#include <fmt/core.h>

#include "agent/inputs/formats/plain_text.h"
#include "agent/inputs/formats/read_toml.h"
#include "agent/inputs/formats/service_unit.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "agent/inputs/kubelet/setting_names.h"

namespace coreward {
namespace {

constexpr const char* kCrioConfig = "/etc/crio/crio.conf";
constexpr const char* kCrioDropIns = "/etc/crio/crio.conf.d";

Result<std::vector<TextFile>> read_crio_files(ConfigFiles& files) {
  const std::vector<std::string> drop_ins = TRY(files.walk(kCrioDropIns, ""));
  return files.read_with_drop_ins(kCrioConfig, drop_ins);
}

const TreeNode* crio_setting(const TreeNode& document, const char* key) {
  return child_in_any_case(child_in_any_case(child_in_any_case(&document, "crio"), "runtime"), key);
}

// Quotes the name for use as one part of a dotted TOML key.
std::string quoted_name(std::string name) {
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return c == '\'' || std::isprint(c) == 0; }, '_');
  return "'" + name + "'";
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
    cpusets[fmt::format("workloads.{}.resources.cpuset", quoted_name(workload.key))] |=
        cpus_of(child_in_any_case(child_in_any_case(&workload, "resources"), "cpuset"));
  }
  return cpusets;
}

// Which of the annotations that we care about each runtime handler and workload allows, by its key under
// [crio.runtime]. CRI-O deletes an annotation from the pods of the others.
std::map<std::string, std::vector<std::string>> allowed_annotations(const TreeNode& document) {
  std::map<std::string, std::vector<std::string>> by_entry;
  for (const char* table : {"runtimes", "workloads"}) {
    const TreeNode* const entries = crio_setting(document, table);
    if (entries == nullptr) continue;
    for (const TreeNode& entry : entries->children) {
      const TreeNode* const allowed = child_in_any_case(&entry, "allowed_annotations");
      std::vector<std::string>& found = by_entry[fmt::format("{}.{}", table, quoted_name(entry.key))];
      for (const char* annotation :
           {kCrioIrqAnnotation, kCrioPartitionAnnotation, "cpu-c-states.crio.io", "cpu-freq-governor.crio.io"}) {
        if (allowed != nullptr && std::ranges::count(allowed->children, annotation, &TreeNode::text) > 0)
          found.emplace_back(annotation);
      }
    }
  }
  return by_entry;
}

// What CRI-O checks at its start, in ValidateDefaultRuntime and TranslateMonitorFieldsForHandler.
class CrioStartRules {
 public:
  void add(const TreeNode& document, const std::string& file) {
    const auto setting = [&](const TreeNode* value) -> MaybeSetting<std::string> {
      if (value == nullptr) return std::nullopt;
      return Setting<std::string>{value->text, fmt::format("{}:{}: {}", file, value->line, printable(value->key))};
    };
    if (const auto name = setting(crio_setting(document, "default_runtime"))) default_runtime_ = *name;
    if (const auto cgroup = setting(crio_setting(document, "conmon_cgroup"))) conmon_cgroup_ = *cgroup;
    const TreeNode* const handlers = crio_setting(document, "runtimes");
    if (handlers == nullptr) return;
    for (const TreeNode& handler : handlers->children) {
      // The other types of runtime have no monitor.
      const TreeNode* const type = child_in_any_case(&handler, "runtime_type");
      const bool is_oci = type == nullptr || type->text.empty() || type->text == "oci";
      monitor_cgroups_[handler.key] =
          setting(is_oci ? child_in_any_case(&handler, "monitor_cgroup") : nullptr).value_or(Setting<std::string>());
    }
  }

  void check(CgroupDriver driver, Diagnostics& warnings) const {
    const auto refuse = [&](const Setting<std::string>& setting, const std::string& why) {
      warnings.push_back(
          {kRuntimeWillNotStart, fmt::format("{}: CRI-O does not start with {}, so the kubelet cannot start; {}",
                                             setting.origin, in_quotes(setting.value), why)});
    };
    // Which of runc and crun needs no table depends on the release.
    const std::string& name = default_runtime_.value;
    if (!name.empty() && name != "runc" && name != "crun" && !monitor_cgroups_.contains(name))
      refuse(default_runtime_, "add its table under crio.runtime.runtimes");
    const auto check_cgroup = [&](const Setting<std::string>& cgroup) {
      // A recent CRI-O drops its own default, system.slice, under the cgroupfs driver.
      if (cgroup.value.empty() || cgroup.value == "pod" || cgroup.value == "system.slice") return;
      if (driver == CgroupDriver::kCgroupfs) return refuse(cgroup, R"(with the cgroupfs driver, write "pod")");
      if (!cgroup.value.ends_with(".slice")) refuse(cgroup, R"(write "pod" or the name of a slice)");
    };
    if (!conmon_cgroup_.value.empty()) return check_cgroup(conmon_cgroup_);
    for (const auto& [handler, cgroup] : monitor_cgroups_) check_cgroup(cgroup);
  }

 private:
  Setting<std::string> default_runtime_;
  Setting<std::string> conmon_cgroup_;                           // it overrules each handler's
  std::map<std::string, Setting<std::string>> monitor_cgroups_;  // by handler
};

}  // namespace

Result<std::optional<std::string>> crio_file_that_allows(ConfigFiles& files, const char* annotation) {
  const std::vector<TextFile> configs = TRY(read_crio_files(files));
  std::map<std::string, std::string> files_by_entry;
  for (const TextFile& file : configs) {
    // CRI-O does not start on a file that is no TOML. A later file replaces a whole handler or workload.
    for (const auto& [entry, allowed] : allowed_annotations(read_toml(file.text, file.name()).value_or(TreeNode()))) {
      files_by_entry.erase(entry);
      if (is_among(allowed, annotation)) files_by_entry[entry] = file.name();
    }
  }
  return files_by_entry.empty() ? std::nullopt : std::optional(files_by_entry.begin()->second);
}

Result<MaybeSetting<CgroupDriver>> crio_driver(ConfigFiles& files, Diagnostics& warnings) {
  CrioStartRules rules;
  MaybeSetting<CgroupDriver> driver;
  const auto take = [&](const std::string& text, const std::string& origin) -> Result<void> {
    const CgroupDriver named = TRY(blame(origin, value_spelled(kDriverNames, text)));
    driver = {named, origin};
    return {};
  };
  const std::vector<TextFile> configs = TRY(read_crio_files(files));
  for (const TextFile& file : configs) {
    const TreeNode document = TRY(parse_runtime_file(file, "CRI-O", warnings));
    rules.add(document, file.name());
    if (const TreeNode* const value = crio_setting(document, "cgroup_manager"))
      TRY(take(value->text, fmt::format("{}:{}: cgroup_manager", file.name(), value->line)));
  }
  const ServiceUnit unit = TRY(read_service_unit(files, "crio.service"));
  if (const std::string text = unit.variables.value_of("CONTAINER_CGROUP_MANAGER"); !text.empty())
    TRY(take(text, "crio.service: CONTAINER_CGROUP_MANAGER"));
  for (const CommandWord& word : option_values(unit.command, {"--cgroup-manager"}))
    TRY(take(word.text, word.file + ": --cgroup-manager"));
  rules.check(driver ? driver->value : CgroupDriver::kSystemd, warnings);
  return driver;
}

bool has_crio_files(ConfigFiles& files) {
  const Result<std::vector<std::string>> drop_ins = files.walk(kCrioDropIns, "");
  return files.exists(kCrioConfig) || !drop_ins || !drop_ins->empty();
}

CpuSet crio_cpus(ConfigFiles& files) {
  Result<std::vector<std::string>> paths = files.walk(kCrioDropIns, "");
  if (!paths) return {};
  paths->insert(paths->begin(), kCrioConfig);
  std::map<std::string, CpuSet> cpusets;
  for (const std::string& path : *paths) {
    const TextFile file = files.read(path).value_or(TextFile());
    const TreeNode document = read_toml(file.text, file.name()).value_or(TreeNode());
    for (const auto& [key, cpus] : crio_cpusets(document)) cpusets[key] = cpus;
  }
  CpuSet all;
  for (const auto& cpuset : cpusets) all |= cpuset.second;
  return all;
}

bool is_crio_config(const std::string& path) {
  return path == kCrioConfig || path.starts_with(std::string(kCrioDropIns) + "/");
}

std::string redact_crio_config(const std::string& bytes) {
  const TreeNode document = read_toml(plain_text(bytes, "").value_or(""), "").value_or(TreeNode());
  std::string kept;
  const TreeNode* const manager = crio_setting(document, "cgroup_manager");
  if (manager != nullptr && value_spelled(kDriverNames, manager->text))
    kept = fmt::format("crio.runtime.cgroup_manager = '{}'\n", manager->text);
  for (const auto& [key, cpus] : crio_cpusets(document))
    kept += fmt::format("crio.runtime.{} = '{}'\n", key, cpus.str());
  for (auto& [entry, allowed] : allowed_annotations(document)) {
    for (std::string& annotation : allowed) annotation = quoted_name(annotation);
    kept += fmt::format("crio.runtime.{}.allowed_annotations = [{}]\n", entry, comma_separated(allowed));
  }
  return kept;
}

}  // namespace coreward
