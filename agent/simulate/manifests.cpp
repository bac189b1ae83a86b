#include "agent/simulate/manifests.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "agent/formats/read_stream.h"
#include "agent/formats/read_yaml.h"
#include "agent/kubelet/setting_names.h"
#include "agent/simulate/manifest_keys.h"

namespace coreward {
namespace {

using Path = std::initializer_list<std::string_view>;

// `kubectl get pods -A -o json` has about 500 values a pod.
constexpr YamlLimits kLimits{.bytes = kLargestManifest, .depth = 64, .values = 2'000'000};
// The API server's limit. It also bounds our memory, because each replica has a copy of the name.
constexpr std::size_t kLongestName = 253;
constexpr std::size_t kMostPageSizes = 8;
constexpr std::size_t kMostResources = 32;
// A domain, a slash and a name.
constexpr std::size_t kLongestResourceName = 317;
constexpr const char* kOnlyWholeAndExact = "the API server takes only a whole number, the same as request and as limit";
constexpr std::size_t kMostWarnings = 100;

// One resource of one container.
struct Amount {
  std::optional<Quantity> request;
  std::optional<Quantity> limit;

  Quantity requested() const { return request.value_or(limit.value_or(Quantity())); }
  bool is_guaranteed() const { return limit > Quantity() && requested() == *limit; }
  // For huge pages and devices, the API server demands that a request equals the limit.
  bool is_exact() const { return !request || request == limit; }
};

class ManifestReader {
 public:
  ManifestReader(const std::string& file, const OwnSettings& settings, Manifests& manifests)
      : file_(file),
        settings_(settings.pods),
        isolated_resource_(settings.isolated.resource_name()),
        manifests_(manifests),
        pods_(manifests.pods) {}

  // The API server leaves `kind` out of the items of a typed list.
  Result<void> add(const TreeNode& object, std::string_view implied_kind) {
    if (object.is_list()) return add_each(object, implied_kind);
    TRY(check_is_one_object(object));
    const std::string given = object.text_at({"kind"});
    const std::string_view kind = given.empty() ? implied_kind : given;
    if (kind.empty()) {
      TRY(check_keys(object, ManifestLevel::kObject));
      return wrong(object, "kind", "it is missing; write a Kubernetes object, such as kind: Pod");
    }
    // A custom resource may have the name of a workload, and another shape.
    const bool is_custom = is_custom_resource(object);
    if (is_custom && is_workload(kind) && object.find({"spec", "template"}) == nullptr &&
        object.find({"spec", "jobTemplate"}) == nullptr)
      return skip(object, kind);
    if (kind == "Pod" || is_workload(kind)) {
      TRY(check_own_keys(object, object,
                         kind == "PodTemplate" ? ManifestLevel::kPodTemplateObject : ManifestLevel::kObject));
      warn_of_repeats(object);
      return kind == "Pod" ? append(object, TRY(read_pod(object, object)), 1) : add_workload(object, kind);
    }
    if (kind.ends_with("List")) {
      if (!is_custom) TRY(check_keys(object, ManifestLevel::kList));
      return add_each(*TRY(child(object, {"items"}, TreeNode::Kind::kList)), kind.substr(0, kind.size() - 4));
    }
    // Unknown kinds are skipped, so a misspelt kind would silently drop a pod. That is why a near miss is an error.
    const std::optional<std::string_view> meant = kind_meant(object, kind);
    if (!meant) return skip(object, kind);
    const TreeNode& culprit = kind_node_of(object);
    TRY(refuse(slip_in_value(culprit)));
    return wrong(culprit, "kind", fmt::format("{} is no kind; the nearest known one is {}", in_quotes(kind), *meant));
  }

 private:
  Failure wrong(const TreeNode& node, std::string_view key, std::string_view cause) const {
    return bad_input(fmt::format("{}:{}: {}: {}", file_, node.line, printable(key), cause));
  }

  Result<void> refuse(const std::optional<Slip>& slip) const {
    if (!slip) return {};
    return bad_input(fmt::format("{}:{}: {}", file_, slip->line, slip->message));
  }

  Result<void> check_keys(const TreeNode& map, ManifestLevel level) const {
    TRY(refuse(find_wrong_key(map, level)));
    if (!map.is_map()) return {};
    for (const TreeNode& entry : map.children) {
      if (const std::optional<Slip> slip = unknown_key(entry, level)) warn("unknown-key", *slip);
    }
    return {};
  }

  // Like check_keys, but it does not warn about a custom resource, which has keys of its own outside its pod template.
  Result<void> check_own_keys(const TreeNode& object, const TreeNode& map, ManifestLevel level) const {
    return is_custom_resource(object) ? refuse(find_wrong_key(map, level)) : check_keys(map, level);
  }

  // Gives each warning once a file, because every pod of a long list may have the same mistake.
  void warn(const char* id, const Slip& slip) const {
    if (manifests_.warnings.size() < kMostWarnings && warned_.insert(slip.message).second)
      manifests_.warnings.push_back({id, fmt::format("{}:{}: {}", file_, slip.line, slip.message)});
  }

  static const TreeNode& kind_node_of(const TreeNode& object) {
    const TreeNode* named = object.find({"kind"});
    return *(named != nullptr ? named : &object);
  }

  Result<void> skip(const TreeNode& object, std::string_view kind) const {
    if (!describes_pods(object)) return {};
    constexpr const char* kText =
        "kind: {} is not simulated, so its pods are left out; to count them, give their template in a Deployment";
    warn("not-checked", {kind_node_of(object).line, fmt::format(kText, in_quotes(kind))});
    return {};
  }

  // If two manifests are joined without "---", the keys of the second would silently replace those of the first.
  Result<void> check_is_one_object(const TreeNode& object) const {
    for (const TreeNode& entry : object.children) {
      TRY(refuse(slip_in_key(entry)));
      if (entry.earlier_line != 0 && (entry.key == "kind" || entry.key == "items" || entry.key == "spec")) {
        return wrong(
            entry, entry.key,
            fmt::format("it repeats the key on line {}; put a line of --- between two manifests", entry.earlier_line));
      }
    }
    return {};
  }

  void warn_of_repeats(const TreeNode& node) const {
    if (const std::optional<Slip> slip = repeated_key(node)) warn("repeated-key", *slip);
    for (const TreeNode& inner : node.children) warn_of_repeats(inner);
  }

  // Resource names and annotations are free-form, so one that resembles ours gets a warning and not an error.
  void warn_of_lookalike(const TreeNode& map, std::string_view known) const {
    for (const TreeNode& entry : map.children) {
      if (entry.key != known && resembles(entry.key, known))
        warn("unknown-key", {entry.line, fmt::format("{} has no effect on placement; the nearest key that has is {}",
                                                     in_quotes(entry.key), printable(known))});
    }
  }

  // A missing name is returned as empty.
  Result<std::string> name_at(const TreeNode& parent, Path path) const {
    const TreeNode* node = parent.find(path);
    if (node == nullptr) return "";
    if (node->is_list() || node->is_map() || node->text.size() > kLongestName)
      return wrong(*node, node->key, fmt::format("it must be a name of at most {} characters", kLongestName));
    return node->text;
  }

  // A missing or null child is returned as an empty node.
  Result<const TreeNode*> child(const TreeNode& parent, Path path, TreeNode::Kind kind = TreeNode::Kind::kMap) const {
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
    const TreeNode* node = TRY(child(parent, {map}))->find({resource});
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

  // `map` is limits, requests or overhead.
  Result<void> read_huge_pages(const TreeNode& parent, std::string_view map, ContainerSpec& container) const {
    const TreeNode& amounts = *TRY(child(parent, {map}));
    for (const TreeNode& entry : amounts.children) {
      if (!entry.key.starts_with(kHugePagesPrefix)) continue;
      const Result<Quantity> size = Quantity::parse(entry.key.substr(kHugePagesPrefix.size()));
      if (!size || size->value() <= 0 || entry.key.size() > kLongestName)
        return wrong(entry, in_quotes(entry.key),
                     "it names no page size; write one as in hugepages-2Mi or hugepages-1Gi");
      const Amount pages = map == "overhead" ? Amount{std::nullopt, TRY(quantity(parent, map, entry.key))}
                                             : TRY(amount(parent, entry.key));
      if (!pages.is_exact())
        return wrong(entry, entry.key, "the API server takes only the same amount as request and as limit");
      if (pages.requested().value() % size->value() != 0)
        return wrong(entry, entry.key, "the API server takes only a multiple of the page size");
      container.others[entry.key] = pages.requested().value();
      if (container.others.size() > kMostPageSizes)
        return wrong(entry, entry.key, fmt::format("the limit is {} sizes of huge page", kMostPageSizes));
    }
    return {};
  }

  // All that is neither cpu, memory, huge pages nor the isolated CPUs.
  Result<void> read_other_resources(const TreeNode& resources, ContainerSpec& container) const {
    for (const std::string_view map : {"limits", "requests"}) {
      const TreeNode& amounts = *TRY(child(resources, {map}));
      for (const TreeNode& entry : amounts.children) {
        const bool is_extended = entry.key.find('/') != std::string::npos && entry.key != isolated_resource_;
        if (!is_extended && entry.key != "ephemeral-storage") continue;
        if (entry.key.size() > kLongestResourceName || container.others.size() >= kMostResources) {
          return wrong(entry, in_quotes(entry.key),
                       fmt::format("the limits are {} resources a container, and {} characters a name", kMostResources,
                                   kLongestResourceName));
        }
        const Amount found = TRY(amount(resources, entry.key));
        const std::int64_t count = found.requested().value();
        if (is_extended && (found.requested() != Quantity::whole(count) || !found.is_exact()))
          return wrong(entry, entry.key, kOnlyWholeAndExact);
        if (count > 0) container.others[entry.key] = count;
      }
    }
    if (const TreeNode* claims = resources.find({"claims"}); claims != nullptr && !claims->is_null())
      warn("not-checked", {claims->line, "claims: devices that a pod gets by a resource claim are not counted"});
    return {};
  }

  // Fills in the requests, and says whether they are those of a Guaranteed pod.
  Result<bool> read_resources(const TreeNode& owner, ContainerSpec& container) const {
    const TreeNode& resources = *TRY(child(owner, {"resources"}));
    TRY(check_keys(resources, ManifestLevel::kResources));
    for (const std::string_view key : {"limits", "requests"}) {
      const TreeNode& amounts = *TRY(child(resources, {key}));
      TRY(check_keys(amounts, ManifestLevel::kAmounts));
      warn_of_lookalike(amounts, isolated_resource_);
      TRY(read_huge_pages(resources, key, container));
    }
    const Amount cpu = TRY(amount(resources, "cpu"));
    const Amount memory = TRY(amount(resources, "memory"));
    // This is only a warning, because a LimitRange may add them. Pod-level resources, which have no name, are exempt.
    if (!container.others.empty() && !container.name.empty() && !cpu.request && !cpu.limit && !memory.request &&
        !memory.limit)
      warn("configuration",
           {resources.line, "resources: the API server takes hugepages only with cpu or memory; add one"});
    container.cpu_milli = cpu.requested().milli_value();
    container.memory_bytes = memory.requested().value();
    const Amount isolated = TRY(amount(resources, isolated_resource_));
    container.isolated_cpus = isolated.requested().value();
    if (isolated.requested() != Quantity::whole(container.isolated_cpus) || !isolated.is_exact())
      return wrong(resources, isolated_resource_, kOnlyWholeAndExact);
    TRY(read_other_resources(resources, container));
    return cpu.is_guaranteed() && memory.is_guaranteed();
  }

  Result<ContainerSpec::Kind> kind_of_init_container(const TreeNode& container) const {
    const TreeNode* policy = container.find({"restartPolicy"});
    if (policy == nullptr || policy->is_null() || policy->text == "Never" || policy->text == "OnFailure")
      return ContainerSpec::Kind::kInit;
    if (policy->text == "Always") return ContainerSpec::Kind::kSidecar;
    return wrong(*policy, policy->key, in_quotes(policy->text) + " is unknown; write Always for a sidecar");
  }

  Result<PodMarks> read_marks(const TreeNode& source) const {
    PodMarks marks;
    const TreeNode& labels = *TRY(child(source, {"metadata", "labels"}));
    for (const TreeNode& label : labels.children) {
      TRY(refuse(slip_in_key(label)));
      TRY(refuse(slip_in_value(label)));
      marks.labels[label.key] = label.text;
    }
    const TreeNode& annotations = *TRY(child(source, {"metadata", "annotations"}));
    for (const TreeNode& annotation : annotations.children) TRY(refuse(slip_in_key(annotation)));
    warn_of_lookalike(annotations, kManagementAnnotation);
    marks.management = annotations.find({kManagementAnnotation}) != nullptr;
    return marks;
  }

  Result<void> read_containers(const TreeNode& spec, std::string_view key, PodSpec& pod) const {
    const TreeNode* list = TRY(child(spec, {key}, TreeNode::Kind::kList));
    for (const TreeNode& node : list->children) {
      TRY(check_keys(node, ManifestLevel::kContainer));
      ContainerSpec container;
      container.name = TRY(name_at(node, {"name"}));
      const auto same_name = [&](const ContainerSpec& other) { return other.name == container.name; };
      if (container.name.empty() || std::ranges::any_of(pod.containers, same_name)) {
        return wrong(node, key, "give each container a name of its own");
      }
      if (pod.containers.size() == kMostContainers)
        return wrong(node, key, fmt::format("the limit is {} containers a pod", kMostContainers));
      if (key == "initContainers") container.kind = TRY(kind_of_init_container(node));
      if (!TRY(read_resources(node, container))) pod.guaranteed = false;
      pod.containers.push_back(std::move(container));
    }
    return {};
  }

  // Takes the name from `object`, and everything else from `source`, which is a Pod or a pod template.
  Result<PodSpec> read_pod(const TreeNode& object, const TreeNode& source) const {
    PodSpec pod;
    for (const TreeNode* owner : {&object, &source})
      TRY(check_keys(*TRY(child(*owner, {"metadata"})), ManifestLevel::kMetadata));
    pod.name = TRY(name_at(object, {"metadata", "name"}));
    const std::string stem = TRY(name_at(object, {"metadata", "generateName"}));
    if (pod.name.empty() && !stem.empty()) pod.name = stem + std::to_string(pods_.size());
    if (pod.name.empty()) return wrong(object, "metadata.name", "it is missing; name the object");
    pod.namespace_name = TRY(name_at(object, {"metadata", "namespace"}));
    if (pod.namespace_name.empty()) pod.namespace_name = "default";
    // An invalid namespace may look like an infrastructure namespace and yet match none, so it gets a warning.
    if (pod.namespace_name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
      warn("configuration",
           {object.find({"metadata", "namespace"})->line,
            "namespace: " + in_quotes(pod.namespace_name) + " is no namespace; use only a-z, 0-9 and -"});
    }
    const std::string phase = object.text_at({"status", "phase"});
    pod.deleted =
        !object.text_at({"metadata", "deletionTimestamp"}).empty() || phase == "Succeeded" || phase == "Failed";
    if (pod.deleted) return pod;

    const PodMarks marks = TRY(read_marks(source));
    pod.infrastructure = is_infrastructure(settings_, pod.namespace_name, marks);
    const TreeNode& spec = *TRY(child(source, {"spec"}));
    TRY(check_keys(spec, ManifestLevel::kPodSpec));
    TRY(check_keys(*TRY(child(spec, {"overhead"})), ManifestLevel::kAmounts));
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
    TRY(read_huge_pages(spec, "overhead", pod.overhead));
    return pod;
  }

  Result<void> append(const TreeNode& object, const PodSpec& pod, std::size_t replicas) {
    if (replicas > kMostPods - std::min(pods_.size(), kMostPods))
      return wrong(object, "spec", fmt::format("the limit is {} pods in all; simulate one node's share", kMostPods));
    // Each replica has a copy of its resources' names, which costs as much memory as a container does.
    for (const ContainerSpec& container : pod.containers)
      manifests_.containers += replicas * std::max<std::size_t>(1, container.others.size() / 2);
    if (manifests_.containers > kMostContainersInAll) {
      return wrong(object, "spec",
                   fmt::format("the limit is {} containers in all; simulate one node's share", kMostContainersInAll));
    }
    for (std::size_t replica = 0; replica < replicas; ++replica) {
      pods_.push_back(pod);
      if (replicas > 1) pods_.back().name += fmt::format("-{}", replica);
    }
    return {};
  }

  Result<std::optional<std::size_t>> count_at(const TreeNode& parent, Path path) const {
    const TreeNode* node = parent.find(path);
    if (node == nullptr || node->is_null()) return std::nullopt;
    const std::optional<std::size_t> count = parse_integer<std::size_t>(node->text);
    if (!count) return wrong(*node, node->key, "it must be a whole number");
    return count;
  }

  // A Job runs no more pods at once than are still to complete. See
  // https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/job/job_controller.go.
  Result<std::size_t> pods_of_job(const TreeNode& object, const TreeNode& spec) const {
    const std::size_t parallelism = TRY(count_at(spec, {"parallelism"})).value_or(1);
    const std::optional<std::size_t> completions = TRY(count_at(spec, {"completions"}));
    const std::size_t succeeded = TRY(count_at(object, {"status", "succeeded"})).value_or(0);
    if (completions) return std::min(parallelism, *completions - std::min(*completions, succeeded));
    if (succeeded == 0) return parallelism;
    return TRY(count_at(object, {"status", "active"})).value_or(0);
  }

  Result<void> add_workload(const TreeNode& object, std::string_view kind) {
    const TreeNode* spec = &object;
    if (kind == "CronJob") {
      TRY(check_own_keys(object, *TRY(child(object, {"spec"})), ManifestLevel::kCronJobSpec));
      spec = TRY(child(object, {"spec", "jobTemplate"}));
      TRY(check_own_keys(object, *spec, ManifestLevel::kTemplate));
    }
    if (kind != "PodTemplate") {
      spec = TRY(child(*spec, {"spec"}));
      TRY(check_own_keys(object, *spec, level_of_spec(kind)));
    }
    const std::size_t replicas =
        kind.ends_with("Job") ? TRY(pods_of_job(object, *spec)) : TRY(count_at(*spec, {"replicas"})).value_or(1);
    const TreeNode* source = TRY(child(*spec, {"template"}));
    TRY(check_keys(*source, ManifestLevel::kTemplate));
    PodSpec pod = TRY(read_pod(object, *source));
    pod.workload = fmt::format("{}/{}", kind, pod.name);
    const std::size_t first = pods_.size();
    TRY(append(object, pod, replicas));
    remove_surplus_replicas(pod, first);
    return {};
  }

  // A workload that is given again replaces the earlier one, so the replicas that it no longer has are deleted.
  void remove_surplus_replicas(const PodSpec& workload, std::size_t first) {
    std::set<std::string> surplus;
    for (std::size_t i = 0; i < pods_.size(); ++i) {
      if (pods_[i].workload != workload.workload || pods_[i].namespace_name != workload.namespace_name) continue;
      surplus.erase(pods_[i].name);
      if (i < first && !pods_[i].deleted) surplus.insert(pods_[i].name);
    }
    PodSpec removal = workload;
    removal.deleted = true;
    removal.containers = std::vector<ContainerSpec>();
    for (const std::string& name : surplus) {
      removal.name = name;
      pods_.insert(pods_.begin() + static_cast<std::ptrdiff_t>(first), removal);
    }
  }

  const std::string& file_;
  const PodSettings& settings_;
  std::string isolated_resource_;
  Manifests& manifests_;
  std::vector<PodSpec>& pods_;
  mutable std::set<std::string> warned_;
};

}  // namespace

Result<void> read_manifests(std::string_view text, const std::string& file, const OwnSettings& settings,
                            Manifests& manifests) {
  const std::vector<TreeNode> documents = TRY(read_yaml(text, file, kLimits, bears_on_placement));
  if (documents.empty()) return bad_input(file + ": it is empty; did the command that wrote it fail?");
  ManifestReader reader(file, settings, manifests);
  for (const TreeNode& document : documents) TRY(reader.add(document, ""));
  return {};
}

Result<Manifests> load_manifests(const std::vector<std::string>& files, const OwnSettings& settings) {
  Manifests manifests;
  for (const std::string& file : files) {
    const std::string text = TRY(read_stream(file, kLargestManifest));
    TRY(read_manifests(text, stream_name(file), settings, manifests));
  }
  return manifests;
}

}  // namespace coreward
