#include "agent/diagnose/explain/declarations.h"

#include <algorithm>

#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/manifests/manifests.h"
#include "cgroupfs/state_json.h"

namespace coreward {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PodDeclaration, uid, namespace_name, manifest_name, containers, cpu_milli, ephemeral,
                                   spoiler, is_guaranteed, has_pod_level, annotations)

namespace {

using Declarations = std::vector<PodDeclaration>;

constexpr int kDeclarationsVersion = 1;

Result<Declarations> parse_declarations(std::string_view text) {
  return parse_state(text, kDeclarationsVersion, [](const Json& json, int /*version*/) -> Result<Declarations> {
    return json.at("pods").get<Declarations>();
  });
}

TreeNode first_document_in(std::string_view text) {
  Result<std::vector<TreeNode>> documents = read_yaml(text, "", {.bytes = Root::kLargestFile, .values = 1'000'000});
  return documents && !documents->empty() ? std::move(documents->front()) : TreeNode();
}

KubeletExtras extras_of(const KubeletStart& start) {
  KubeletExtras extras;
  if (const auto path = start.fields.find("staticPodPath"); path != start.fields.end() && !path->second.text.empty())
    extras.static_pod_path = path_from(folder_of(start.file), path->second.text);
  if (const auto quota = start.fields.find("cpuCFSQuota"); quota != start.fields.end())
    extras.enforces_cpu_quota = is_true(quota->second.text);
  return extras;
}

// The kubelet takes a file or a folder, and passes over hidden files.
std::vector<std::string> manifest_files(const Root& root, const KubeletExtras& kubelet) {
  std::vector<std::string> places{kubelet.static_pod_path};
  if (kubelet.static_pod_path.empty())
    places = {"/etc/kubernetes/manifests", "/var/lib/rancher/k3s/agent/pod-manifests",
              "/var/lib/rancher/rke2/agent/pod-manifests"};
  std::vector<std::string> files;
  for (const std::string& place : places) {
    const Result<std::vector<DirectoryEntry>> entries = root.list(place);
    if (!entries) files.push_back(place);
    for (const DirectoryEntry& entry : entries.value_or(std::vector<DirectoryEntry>())) {
      if (!entry.is_directory && !entry.name.starts_with('.')) files.push_back(path_from(place, entry.name));
    }
  }
  return files;
}

// A manifest that cannot be used is left out, and its pod's cgroups then tell what they can.
Declarations read_static_pods(const Node& node, const KubeletExtras& kubelet) {
  Declarations found;
  for (const std::string& file : manifest_files(node.root, kubelet)) {
    const Result<std::string> text = node.root.read(file);
    Manifests manifests;
    if (!text || !read_manifests(*text, file, node.own(), manifests) || manifests.pods.empty()) continue;
    const PodSpec& spec = manifests.pods.front();
    if (!spec.workload.empty()) continue;
    PodDeclaration& pod = found.emplace_back(PodDeclaration{.namespace_name = spec.namespace_name,
                                                            .manifest_name = spec.name,
                                                            .spoiler = spec.spoiler,
                                                            .is_guaranteed = spec.guaranteed,
                                                            .has_pod_level = spec.pod_level.has_value(),
                                                            .annotations = spec.tuning});
    for (const ContainerSpec& container : spec.containers) {
      pod.containers.push_back(container.name);
      pod.cpu_milli[container.name] = container.cpu_milli;
    }
  }
  return found;
}

// The API server gives its pods a UUID, and the kubelet gives a static pod a hash.
PodDeclaration* manifest_of(const SeenPod& pod, Declarations& static_pods) {
  if (std::ranges::count(pod.uid, '-') == 4) return nullptr;
  PodDeclaration* best = nullptr;
  for (PodDeclaration& one : static_pods) {
    const bool fits = one.namespace_name == pod.namespace_name && (pod.name + "-").starts_with(one.manifest_name + "-");
    if (fits && (best == nullptr || one.manifest_name.size() > best->manifest_name.size())) best = &one;
  }
  return best;
}

}  // namespace

std::vector<PodDeclaration> read_declarations(const Facts& facts) {
  const Node& node = facts.node;
  if (node.config.is_saved) {
    if (auto saved = load_state(node.root, kDeclarationsFile, parse_declarations); saved && *saved)
      return **std::move(saved);
  }
  const KubeletExtras kubelet = node.config.kubelet_start ? extras_of(*node.config.kubelet_start) : KubeletExtras();
  Declarations declarations = read_static_pods(node, kubelet);
  if (!facts.pods) return declarations;
  // From 1.33 the kubelet records the resources of each container but the init containers, as JSON within JSON.
  const TreeNode allocated = first_document_in(
      first_document_in(node.root.read(node.config.kubelet_folder + "/allocated_pods_state").value_or(""))
          .text_at({"data"}));
  Declarations inferred;
  for (const SeenPod& pod : *facts.pods) {
    // A manifest of another class has been edited since the pod started.
    PodDeclaration* const manifest = manifest_of(pod, declarations);
    if (manifest != nullptr && manifest->uid.empty() && manifest->is_guaranteed == pod.guaranteed) {
      manifest->uid = pod.uid;
    } else {
      inferred.push_back(infer_declaration(facts, pod, allocated.find({"entries", pod.uid}), kubelet));
    }
  }
  declarations.insert(declarations.end(), inferred.begin(), inferred.end());
  return declarations;
}

std::string format_declarations(const std::vector<PodDeclaration>& declarations) {
  return format_state({{"pods", declarations}}, kDeclarationsVersion);
}

QosClass qos_of(const SeenPod& pod) {
  if (pod.guaranteed) return QosClass::kGuaranteed;
  return has_part(parent_of(pod.cgroup), "besteffort") ? QosClass::kBestEffort : QosClass::kBurstable;
}

}  // namespace coreward
