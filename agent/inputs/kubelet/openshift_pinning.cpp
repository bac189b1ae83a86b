#include <fmt/core.h>

#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/kubelet/distributions.h"
#include "agent/inputs/kubelet/setting_names.h"

namespace coreward {

Result<MaybeSetting<CpuSet>> read_openshift_pinning(ConfigFiles& files) {
  const std::optional<TextFile> file = TRY(files.read_if_present(kWorkloadPinningFile));
  if (!file) return std::nullopt;
  const std::vector<TreeNode> documents = TRY(read_yaml(file->text, file->name()));
  // An empty file is valid, because OpenShift's kubelet only checks that the file exists.
  if (documents.empty() || (documents[0].is_map() && documents[0].children.empty())) return std::nullopt;
  const TreeNode* cpuset = documents[0].find({"management", "cpuset"});
  if (documents.size() > 1 || cpuset == nullptr || cpuset->is_list() || cpuset->is_map()) {
    return bad_input(file->name() + R"(: management.cpuset: it is missing; write {"management": {"cpuset": "0-1"}})");
  }
  const std::string origin = fmt::format("{}:{}: management.cpuset", file->name(), cpuset->line);
  CpuSet cpus = TRY(blame(origin, CpuSet::parse(cpuset->text)));
  if (cpus.empty()) return std::nullopt;
  return Setting<CpuSet>{std::move(cpus), origin};
}

}  // namespace coreward
