#include "agent/simulate/manifests.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>

#include <fmt/core.h>

#include "agent/config/read_stream.h"
#include "agent/config/read_yaml.h"
#include "agent/config/spelling.h"

namespace coreward {
namespace {

using Path = std::initializer_list<std::string_view>;

// `kubectl get pods -A -o json` has about 500 values a pod.
constexpr YamlLimits kLimits{kLargestManifest, 64, 2'000'000};
constexpr std::array kWorkloads{"Deployment", "StatefulSet", "DaemonSet",        "ReplicaSet", "ReplicationController",
                                "Job",        "CronJob",     "DeploymentConfig", "PodTemplate"};

// Other kinds are passed over, so a slip in this one word would drop a pod unnoticed.
bool is_misspelt(std::string_view kind) {
  const auto same_letters = [kind](std::string_view known) {
    return known.size() == kind.size() && ::strncasecmp(known.data(), kind.data(), kind.size()) == 0;
  };
  const bool is_word =
      std::all_of(kind.begin(), kind.end(), [](unsigned char letter) { return std::isalnum(letter) != 0; });
  return !is_word || same_letters("Pod") || std::any_of(kWorkloads.begin(), kWorkloads.end(), same_letters);
}

// One resource of one container.
struct Amount {
  std::optional<Quantity> request;
  std::optional<Quantity> limit;

  Quantity requested() const { return request.value_or(limit.value_or(Quantity())); }
  bool is_guaranteed() const { return limit > Quantity() && requested() == *limit; }
};

class Converter {
 public:
  Converter(const std::string& file, std::string_view isolated_resource, std::vector<PodSpec>& pods)
      : file_(file), isolated_resource_(isolated_resource), pods_(pods) {}

  // The API server leaves `kind` out of the items of a typed list.
  Result<void> add(const TreeNode& object, std::string_view implied_kind) {
    if (object.is_list()) return add_each(object, implied_kind);
    const std::string given = object.text_at({"kind"});
    const std::string_view kind = given.empty() ? implied_kind : given;
    if (kind.empty()) return wrong(object, "kind", "it is missing; write a Kubernetes object, such as kind: Pod");
    if (kind == "Pod") return add_pod(object);
    if (std::find(kWorkloads.begin(), kWorkloads.end(), kind) != kWorkloads.end()) return add_workload(object, kind);
    if (is_misspelt(kind))
      return wrong(object, "kind", in_quotes(kind) + " is no kind; write it as Kubernetes does, such as Pod");
    if (!kind.ends_with("List")) return {};
    return add_each(*TRY(child(object, {"items"}, TreeNode::Kind::kList)), kind.substr(0, kind.size() - 4));
  }

 private:
  Failure wrong(const TreeNode& node, std::string_view key, std::string_view cause) const {
    return bad_input(fmt::format("{}:{}: {}: {}", file_, node.line, key, cause));
  }

  // One that is absent reads as empty.
  Result<const TreeNode*> child(const TreeNode& parent, Path path, TreeNode::Kind kind) const {
    static const TreeNode kAbsent;
    const TreeNode* node = &parent;
    std::size_t left = path.size();
    for (const std::string_view key : path) {
      node = node->find({key});
      if (node == nullptr || node->is_null()) return &kAbsent;
      const TreeNode::Kind wanted = --left == 0 ? kind : TreeNode::Kind::kMap;
      if (node->kind != wanted)
        return wrong(*node, key, wanted == TreeNode::Kind::kList ? "it must be a list" : "it must be a map");
    }
    return node;
  }

  Result<void> add_each(const TreeNode& list, std::string_view implied_kind) {
    for (const TreeNode& item : list.children) TRY(add(item, implied_kind));
    return {};
  }

  Result<std::optional<Quantity>> quantity(const TreeNode& parent, std::string_view map,
                                           std::string_view resource) const {
    const TreeNode* node = TRY(child(parent, {map}, TreeNode::Kind::kMap))->find({resource});
    if (node == nullptr || node->is_null()) return std::nullopt;
    const Result<Quantity> amount = parse_amount(node->text);
    if (!amount) return wrong(*node, fmt::format("{}.{}", map, resource), amount.error().message);
    return std::optional(*amount);
  }

  Result<Amount> amount(const TreeNode& resources, std::string_view resource) const {
    Amount found;
    found.request = TRY(quantity(resources, "requests", resource));
    found.limit = TRY(quantity(resources, "limits", resource));
    if (found.limit && found.requested() > *found.limit) {
      return wrong(resources, fmt::format("requests.{}", resource),
                   "it is above the limit, which the API server refuses; lower it");
    }
    return found;
  }

  // Fills in the requests, and says whether they are those of a Guaranteed pod.
  Result<bool> read_resources(const TreeNode& owner, ContainerSpec& container) const {
    const TreeNode& resources = *TRY(child(owner, {"resources"}, TreeNode::Kind::kMap));
    const Amount cpu = TRY(amount(resources, "cpu"));
    const Amount memory = TRY(amount(resources, "memory"));
    container.cpu_milli = cpu.requested().milli_value();
    container.memory_bytes = memory.requested().value();
    const Amount isolated = TRY(amount(resources, isolated_resource_));
    container.isolated_cpus = isolated.requested().value();
    if (isolated.requested() != Quantity::whole(container.isolated_cpus) ||
        isolated.requested() != isolated.limit.value_or(isolated.requested()))
      return wrong(resources, isolated_resource_,
                   "the API server takes only a whole number, the same as request and as limit");
    return cpu.is_guaranteed() && memory.is_guaranteed();
  }

  Result<void> read_containers(const TreeNode& spec, std::string_view key, PodSpec& pod) const {
    const TreeNode* list = TRY(child(spec, {key}, TreeNode::Kind::kList));
    for (const TreeNode& node : list->children) {
      ContainerSpec container{node.text_at({"name"})};
      const auto same_name = [&](const ContainerSpec& other) { return other.name == container.name; };
      if (container.name.empty() || std::any_of(pod.containers.begin(), pod.containers.end(), same_name)) {
        return wrong(node, key, "give each container a name of its own");
      }
      if (pod.containers.size() == kMostContainers)
        return wrong(node, key, fmt::format("the limit is {} containers a pod", kMostContainers));
      if (key == "initContainers")
        container.kind =
            node.text_at({"restartPolicy"}) == "Always" ? ContainerSpec::Kind::kSidecar : ContainerSpec::Kind::kInit;
      if (!TRY(read_resources(node, container))) pod.guaranteed = false;
      pod.containers.push_back(std::move(container));
    }
    return {};
  }

  // `object` gives the name, and `source`, which is a Pod or a template, the rest.
  Result<PodSpec> read_pod(const TreeNode& object, const TreeNode& source) const {
    PodSpec pod;
    pod.name = object.text_at({"metadata", "name"});
    if (pod.name.empty() && !object.text_at({"metadata", "generateName"}).empty()) {
      pod.name = object.text_at({"metadata", "generateName"}) + std::to_string(pods_.size());
    }
    if (pod.name.empty()) return wrong(object, "metadata.name", "it is missing; name the object");
    pod.space = object.text_at({"metadata", "namespace"});
    if (pod.space.empty()) pod.space = "default";
    const std::string phase = object.text_at({"status", "phase"});
    pod.deleted =
        !object.text_at({"metadata", "deletionTimestamp"}).empty() || phase == "Succeeded" || phase == "Failed";
    if (pod.deleted) return pod;

    const TreeNode* labels = TRY(child(source, {"metadata", "labels"}, TreeNode::Kind::kMap));
    for (const TreeNode& label : labels->children) pod.marks.labels[label.key] = label.text;
    pod.marks.management = source.find({"metadata", "annotations", kManagementAnnotation}) != nullptr;
    const TreeNode& spec = *TRY(child(source, {"spec"}, TreeNode::Kind::kMap));
    pod.guaranteed = true;
    TRY(read_containers(spec, "initContainers", pod));
    TRY(read_containers(spec, "containers", pod));
    if (pod.containers.empty() || pod.containers.back().kind != ContainerSpec::Kind::kApp) {
      return wrong(object, "spec.containers", "there is none; give the pod a container");
    }
    ContainerSpec whole;
    const bool whole_is_guaranteed = TRY(read_resources(spec, whole));
    if (whole != ContainerSpec()) {
      pod.pod_level = whole;
      pod.guaranteed = whole_is_guaranteed;
    }
    pod.overhead.cpu_milli = TRY(quantity(spec, "overhead", "cpu")).value_or(Quantity()).milli_value();
    pod.overhead.memory_bytes = TRY(quantity(spec, "overhead", "memory")).value_or(Quantity()).value();
    return pod;
  }

  Result<void> append(const TreeNode& object, const PodSpec& pod, std::size_t replicas) {
    if (replicas > kMostPods - std::min(pods_.size(), kMostPods))
      return wrong(object, "spec", fmt::format("the limit is {} pods in all; simulate one node's share", kMostPods));
    for (std::size_t replica = 0; replica < replicas; ++replica) {
      pods_.push_back(pod);
      if (replicas > 1) pods_.back().name += fmt::format("-{}", replica);
    }
    return {};
  }

  Result<void> add_pod(const TreeNode& object) { return append(object, TRY(read_pod(object, object)), 1); }

  Result<void> add_workload(const TreeNode& object, std::string_view kind) {
    const TreeNode* spec = &object;
    if (kind == "CronJob") spec = TRY(child(object, {"spec", "jobTemplate"}, TreeNode::Kind::kMap));
    if (kind != "PodTemplate") spec = TRY(child(*spec, {"spec"}, TreeNode::Kind::kMap));
    const char* key = kind.ends_with("Job") ? "parallelism" : "replicas";
    const TreeNode* count = spec->find({key});
    const std::optional<std::size_t> replicas =
        count == nullptr || count->is_null() ? 1 : parse_integer<std::size_t>(count->text);
    if (!replicas) return wrong(*count, key, "it must be a whole number");
    const TreeNode* source = TRY(child(*spec, {"template"}, TreeNode::Kind::kMap));
    PodSpec pod = TRY(read_pod(object, *source));
    pod.workload = fmt::format("{}/{}", kind, pod.name);
    const std::size_t first = pods_.size();
    TRY(append(object, pod, *replicas));
    remove_surplus_replicas(pod, first);
    return {};
  }

  // The pods from `first` on replace all that an earlier document made of the same workload.
  void remove_surplus_replicas(const PodSpec& workload, std::size_t first) {
    std::set<std::string> surplus;
    for (std::size_t i = 0; i < pods_.size(); ++i) {
      if (pods_[i].workload != workload.workload || pods_[i].space != workload.space) continue;
      surplus.erase(pods_[i].name);
      if (i < first && !pods_[i].deleted) surplus.insert(pods_[i].name);
    }
    PodSpec removal = workload;
    removal.deleted = true;
    for (const std::string& name : surplus) {
      removal.name = name;
      pods_.insert(pods_.begin() + static_cast<std::ptrdiff_t>(first), removal);
    }
  }

  const std::string& file_;
  std::string_view isolated_resource_;
  std::vector<PodSpec>& pods_;
};

}  // namespace

Result<void> read_manifests(std::string_view text, const std::string& file, std::string_view isolated_resource,
                            std::vector<PodSpec>& pods) {
  const std::vector<TreeNode> documents = TRY(read_yaml(text, file, kLimits));
  if (documents.empty()) return bad_input(file + ": it is empty; did the command that wrote it fail?");
  Converter converter(file, isolated_resource, pods);
  for (const TreeNode& document : documents) TRY(converter.add(document, ""));
  return {};
}

Result<std::vector<PodSpec>> load_manifests(const std::vector<std::string>& files, std::string_view isolated_resource) {
  std::vector<PodSpec> pods;
  for (const std::string& file : files) {
    const std::string text = TRY(read_stream(file, kLargestManifest));
    TRY(read_manifests(text, stream_name(file), isolated_resource, pods));
  }
  return pods;
}

}  // namespace coreward
