#include <fmt/core.h>
#include <yaml-cpp/binary.h>

#include "agent/commands/render/render.h"
#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/formats/slips.h"
#include "agent/inputs/kubelet/distributions.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// Both payloads must match OpenShift's byte for byte, with the first newline, because any difference reboots the node.
std::string kubelet_payload(const std::string& cpus) {
  return "\n{\n  \"management\": {\n    \"cpuset\": \"" + cpus + "\"\n  }\n}\n";
}

std::string crio_payload(const std::string& cpus) {
  return fmt::format(R"(
[crio.runtime.workloads.management]
activation_annotation = "target.workload.openshift.io/management"
annotation_prefix = "resources.workload.openshift.io"
resources = {{ "cpushares" = 0, "cpuset" = "{}" }}
)",
                     cpus);
}

std::string file_entry(std::string_view path, std::string_view payload) {
  return fmt::format(R"(      - contents:
          source: data:text/plain;charset=utf-8;base64,{}
        mode: 420
        path: {}
)",
                     YAML::EncodeBase64(reinterpret_cast<const unsigned char*>(payload.data()), payload.size()), path);
}

RenderedFile machine_config(const std::string& name, std::string_view role, std::string_view crio_file,
                            const std::string& cpus) {
  return {name + ".yaml",
          fmt::format(R"(apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  labels:
    machineconfiguration.openshift.io/role: {}
  name: {}
spec:
  config:
    ignition:
      version: 3.2.0
    storage:
      files:
{}{})",
                      role, name, file_entry(kWorkloadPinningFile, kubelet_payload(cpus)),
                      file_entry(fmt::format("/etc/crio/crio.conf.d/{}", crio_file), crio_payload(cpus)))};
}

// `kubectl get` without a name wraps its answer in a list.
Result<const TreeNode*> find_infrastructure(const std::vector<TreeNode>& documents, const std::string& name) {
  std::vector<const TreeNode*> found;
  for (const TreeNode& document : documents) {
    const std::string kind = document.text_at({"kind"});
    if (kind == "Infrastructure") found.push_back(&document);
    const TreeNode* items = document.find({"items"});
    if (items == nullptr) continue;
    for (const TreeNode& item : items->children) {
      if (item.text_at({"kind"}) == "Infrastructure" || kind == "InfrastructureList") found.push_back(&item);
    }
  }
  if (found.size() == 1) return found[0];
  return bad_input(fmt::format(
      "{}: kind: it has {} Infrastructure objects; give the output of `oc get infrastructure cluster -o yaml`", name,
      found.size()));
}

Result<bool> is_partitioned(const TreeNode& infrastructure, const std::string& name) {
  const TreeNode* status = infrastructure.find({"status"});
  if (status != nullptr && !status->is_map() && !status->is_null())
    return bad_input(fmt::format("{}:{}: status: it must be a map", name, status->line));
  const TreeNode* mode = infrastructure.find({"status", "cpuPartitioning"});
  if (mode == nullptr || mode->is_null() || (mode->is_scalar() && (mode->text == "None" || mode->text.empty())))
    return false;
  if (mode->text == "AllNodes") return true;
  return bad_input(fmt::format("{}:{}: status.cpuPartitioning: {} is unknown; write AllNodes or None", name, mode->line,
                               in_quotes(mode->text)));
}

}  // namespace

Result<Rendering> render_openshift(std::string_view infrastructure, const std::string& name,
                                   const std::optional<CpuSet>& reserved) {
  const std::vector<TreeNode> documents = TRY(read_printed_objects(infrastructure, name));
  const TreeNode* object = TRY(find_infrastructure(documents, name));
  Rendering rendering;
  for (const Slip& slip : slips_in(*object))
    rendering.warnings.push_back({"configuration", fmt::format("{}:{}: {}", name, slip.line, slip.message)});
  if (!TRY(is_partitioned(*object, name))) {
    rendering.warnings.push_back({"not-partitioned", name + ": status.cpuPartitioning is not AllNodes, so there is "
                                                            "nothing to render; only an installation can turn it on"});
    return rendering;
  }
  const auto add = [&](std::string_view order, std::string_view stem, std::string_view crio_file,
                       const std::string& cpus) {
    for (const std::string_view role : {"master", "worker"}) {
      rendering.files.push_back(machine_config(fmt::format("{}-{}-{}", order, role, stem), role, crio_file, cpus));
      rendering.text += (rendering.text.empty() ? "" : "---\n") + rendering.files.back().content;
    }
  };
  add("01", "cpu-partitioning", "01-workload-pinning-default.conf", "");
  if (reserved) add("02", "workload-partitioning", "99-workload-pinning.conf", reserved->str());
  return rendering;
}

}  // namespace coreward
