#include "agent/inputs/manifests/pod_reader.h"

#include <algorithm>
#include <iterator>

#include <fmt/core.h>

#include "agent/inputs/manifests/manifests.h"
#include "agent/inputs/manifests/tuning_annotations.h"
#include "policy/quiet/tuning.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::size_t kMostPageSizes = 8;
// A domain, a slash and a name.
constexpr std::size_t kLongestResourceName = 317;
constexpr const char* kOnlyWholeAndExact = "the API server takes only a whole number, the same as request and as limit";

const char* noun_for(ContainerSpec::Kind kind) {
  return kind == ContainerSpec::Kind::kInit      ? "init container"
         : kind == ContainerSpec::Kind::kSidecar ? "sidecar"
                                                 : "container";
}

}  // namespace

// Resource names and annotations are free-form, so one that resembles ours gets a warning and not an error.
void PodReader::warn_of_lookalike(const TreeNode& map, std::string_view known) const {
  for (const TreeNode& entry : map.children) {
    if (entry.key != known && resembles(entry.key, known))
      file_.warn("unknown-key",
                 {entry.line, fmt::format("{} has no effect on placement; the nearest key that has is {}",
                                          in_quotes(entry.key), printable(known))});
  }
}

Result<PodReader::Amount> PodReader::amount(const TreeNode& resources, std::string_view resource) const {
  Amount found;
  found.request = TRY(file_.quantity(resources, "requests", resource));
  found.limit = TRY(file_.quantity(resources, "limits", resource));
  if (found.limit && found.requested() > *found.limit) {
    return file_.wrong(resources, fmt::format("requests.{}", resource),
                       "it is above the limit, which the API server refuses; lower it");
  }
  return found;
}

// The API server first copies a limit to a missing request, and only then applies a LimitRange. See
// https://github.com/kubernetes/kubernetes/blob/master/plugin/pkg/admission/limitranger/admission.go.
Result<PodReader::Amount> PodReader::amount_within_range(const TreeNode& resources, std::string_view resource,
                                                         const ContainerSpec& container, Draft& draft) const {
  Amount found = TRY(amount(resources, resource));
  if (draft.is_stored || container.name.empty()) return found;
  const LimitRange range = cluster_.limit_range(draft.pod.namespace_name, resource);
  if (!found.request && !found.limit) found.request = range.default_request;
  if (!found.limit) found.limit = range.default_limit;
  const auto forbid = [&](std::string_view cause, const Quantity& bound) {
    draft.constraints.forbidden = fmt::format("container {}: its {} {} of the namespace's LimitRange, {}",
                                              container.name, resource, cause, bound.str());
  };
  if (found.limit && found.requested() > *found.limit) forbid("request is above the default limit", *found.limit);
  if (range.least && found.requested() < *range.least) forbid("request is below the min", *range.least);
  if (range.most && found.limit > range.most) forbid("limit is above the max", *range.most);
  return found;
}

// `map` is limits, requests, overhead, or a RuntimeClass's podFixed.
Result<void> PodReader::read_huge_pages(const TreeNode& parent, std::string_view map, ContainerSpec& container) const {
  const TreeNode& amounts = *TRY(file_.child(parent, {map}));
  for (const TreeNode& entry : amounts.children) {
    if (!entry.key.starts_with(kHugePagesPrefix)) continue;
    const Result<Quantity> size = Quantity::parse(entry.key.substr(kHugePagesPrefix.size()));
    if (!size || size->value() <= 0 || entry.key.size() > kLongestName)
      return file_.wrong(entry, in_quotes(entry.key),
                         "it names no page size; write one as in hugepages-2Mi or hugepages-1Gi");
    const Amount pages = map == "overhead" || map == "podFixed"
                             ? Amount{std::nullopt, TRY(file_.quantity(parent, map, entry.key))}
                             : TRY(amount(parent, entry.key));
    if (!pages.is_exact())
      return file_.wrong(entry, entry.key, "the API server takes only the same amount as request and as limit");
    if (pages.requested().value() % size->value() != 0)
      return file_.wrong(entry, entry.key, "the API server takes only a multiple of the page size");
    container.others[entry.key] = pages.requested().value();
    if (container.others.size() > kMostPageSizes)
      return file_.wrong(entry, entry.key, fmt::format("the limit is {} sizes of huge page", kMostPageSizes));
  }
  return {};
}

// Reads every resource other than cpu, memory, huge pages and the isolated CPUs.
Result<void> PodReader::read_other_resources(const TreeNode& resources, ContainerSpec& container) const {
  for (const std::string_view map : {"limits", "requests"}) {
    const TreeNode& amounts = *TRY(file_.child(resources, {map}));
    for (const TreeNode& entry : amounts.children) {
      const bool is_extended = has_part(entry.key, '/') && entry.key != isolated_resource_;
      if (!is_extended && entry.key != "ephemeral-storage") continue;
      if (entry.key.size() > kLongestResourceName || container.others.size() >= kMostResources) {
        return file_.wrong(entry, in_quotes(entry.key),
                           fmt::format("the limits are {} resources a container, and {} characters a name",
                                       kMostResources, kLongestResourceName));
      }
      const Amount found = TRY(amount(resources, entry.key));
      const std::int64_t count = found.requested().value();
      if (is_extended && (found.requested() != Quantity::whole(count) || !found.is_exact()))
        return file_.wrong(entry, entry.key, kOnlyWholeAndExact);
      if (count > 0) container.others[entry.key] = count;
    }
  }
  if (const TreeNode* claims = resources.find({"claims"}); claims != nullptr && !claims->is_null())
    file_.warn("not-checked", {claims->line, "claims: devices that a pod gets by a resource claim are not counted"});
  return {};
}

// Fills in the requests, and returns their `qos_fault`.
Result<std::string> PodReader::read_resources(const TreeNode& owner, ContainerSpec& container, Draft& draft) const {
  const TreeNode& resources = *TRY(file_.child(owner, {"resources"}));
  TRY(file_.check_keys(resources, ManifestLevel::kResources));
  for (const std::string_view key : {"limits", "requests"}) {
    const TreeNode& amounts = *TRY(file_.child(resources, {key}));
    TRY(file_.check_keys(amounts, ManifestLevel::kAmounts));
    warn_of_lookalike(amounts, isolated_resource_);
    TRY(read_huge_pages(resources, key, container));
  }
  const Amount cpu = TRY(amount_within_range(resources, "cpu", container, draft));
  const Amount memory = TRY(amount_within_range(resources, "memory", container, draft));
  // This is only a warning, because a LimitRange may add them. Pod-level resources, which have no name, are exempt.
  if (!container.others.empty() && !container.name.empty() && !cpu.request && !cpu.limit && !memory.request &&
      !memory.limit)
    file_.warn("configuration",
               {resources.line, "resources: the API server takes hugepages only with cpu or memory; add one"});
  container.cpu_milli = cpu.requested().milli_value();
  container.cpu_limit_milli = cpu.limit.value_or(Quantity()).milli_value();
  container.memory_bytes = memory.requested().value();
  const Amount isolated = TRY(amount(resources, isolated_resource_));
  container.isolated_cpus = isolated.requested().value();
  if (isolated.requested() != Quantity::whole(container.isolated_cpus) || !isolated.is_exact())
    return file_.wrong(resources, isolated_resource_, kOnlyWholeAndExact);
  TRY(read_other_resources(resources, container));
  return qos_fault(cpu, memory);
}

Result<ContainerSpec::Kind> PodReader::kind_of_init_container(const TreeNode& container) const {
  const TreeNode* policy = container.find({"restartPolicy"});
  if (policy == nullptr || policy->is_null() || policy->text == "Never" || policy->text == "OnFailure")
    return ContainerSpec::Kind::kInit;
  if (policy->text == "Always") return ContainerSpec::Kind::kSidecar;
  return file_.wrong(*policy, policy->key, in_quotes(policy->text) + " is unknown; write Always for a sidecar");
}

Result<PodMarks> PodReader::read_marks(const TreeNode& source) const {
  PodMarks marks;
  const TreeNode& labels = *TRY(file_.child(source, {"metadata", "labels"}));
  for (const TreeNode& label : labels.children) {
    TRY(file_.refuse(slip_in_key(label)));
    TRY(file_.refuse(slip_in_value(label)));
    marks.labels[label.key] = label.text;
  }
  const TreeNode& annotations = *TRY(file_.child(source, {"metadata", "annotations"}));
  for (const TreeNode& annotation : annotations.children) TRY(file_.refuse(slip_in_key(annotation)));
  warn_of_lookalike(annotations, kManagementAnnotation);
  marks.management = annotations.find({kManagementAnnotation}) != nullptr;
  return marks;
}

void PodReader::read_tuning(const TreeNode& source, PodSpec& pod) const {
  const TreeNode* const annotations = source.find({"metadata", "annotations"});
  if (annotations == nullptr) return;
  for (const TreeNode& annotation : annotations->children) {
    if (!keep_if_for_tuning(annotation.key, annotation.text, pod.tuning)) continue;
    std::vector<std::string> names;
    std::ranges::transform(pod.containers, std::back_inserter(names), &ContainerSpec::name);
    if (const std::optional<Reason> slip = slip_in_tuning_annotation(annotation.key, annotation.text, names)) {
      file_.warn("tuning-refused", {annotation.line, slip->why + "; " + slip->remedy});
    } else if (TuningRequest::of({{annotation.key, annotation.text}}, split(annotation.key, '/').back()) !=
                   TuningRequest() &&
               !(quiet_.is_enabled() && is_in_namespaces(quiet_.tuning_namespaces, pod.namespace_name))) {
      file_.warn("tuning-refused",
                 {annotation.line, fmt::format("coreward ignores the annotation {} unless quiet.enable is set, and "
                                               "quiet.tuning_namespaces has {}",
                                               in_quotes(annotation.key), in_quotes(pod.namespace_name))});
    }
  }
}

Result<void> PodReader::read_containers(const TreeNode& spec, std::string_view key, Draft& draft) const {
  PodSpec& pod = draft.pod;
  const TreeNode* list = TRY(file_.list(spec, {key}));
  for (const TreeNode& node : list->children) {
    TRY(file_.check_keys(node, ManifestLevel::kContainer));
    ContainerSpec container;
    container.name = TRY(file_.name_at(node, {"name"}));
    const auto same_name = [&](const ContainerSpec& other) { return other.name == container.name; };
    if (container.name.empty() || std::ranges::any_of(pod.containers, same_name)) {
      return file_.wrong(node, key, "give each container a name of its own");
    }
    if (pod.containers.size() == kMostContainers)
      return file_.wrong(node, key, fmt::format("the limit is {} containers a pod", kMostContainers));
    if (key == "initContainers") container.kind = TRY(kind_of_init_container(node));
    const std::string fault = TRY(read_resources(node, container, draft));
    if (!fault.empty() && pod.spoiler.empty())
      pod.spoiler = fmt::format("{} {} {}", noun_for(container.kind), container.name, fault);
    pod.containers.push_back(std::move(container));
  }
  return {};
}

// The API server copies the overhead from the pod's RuntimeClass.
Result<void> PodReader::read_overhead(const TreeNode& spec, Draft& draft) const {
  const TreeNode* parent = &spec;
  std::string_view map = "overhead";
  const std::string class_name = TRY(file_.name_at(spec, {"runtimeClassName"}));
  if (!class_name.empty() && !draft.is_stored && !TRY(file_.child(spec, {"overhead"}))->is_map()) {
    if (const TreeNode* runtime_class = cluster_.runtime_class(class_name)) {
      parent = TRY(file_.child(*runtime_class, {"overhead"}));
      map = "podFixed";
    } else {
      constexpr const char* kText =
          "runtimeClassName: any overhead of {} is not counted; to count it, give that RuntimeClass too";
      file_.warn("not-checked", {spec.find({"runtimeClassName"})->line, fmt::format(kText, in_quotes(class_name))});
    }
  }
  ContainerSpec& overhead = draft.pod.overhead;
  TRY(file_.check_keys(*TRY(file_.child(*parent, {map})), ManifestLevel::kAmounts));
  overhead.cpu_milli = TRY(file_.quantity(*parent, map, "cpu")).value_or(Quantity()).milli_value();
  overhead.memory_bytes = TRY(file_.quantity(*parent, map, "memory")).value_or(Quantity()).value();
  return read_huge_pages(*parent, map, overhead);
}

PodSpec PodReader::Draft::finish() && {
  pod.constraints = SharedConstraints(std::move(constraints));
  return std::move(pod);
}

Result<PodReader::Draft> PodReader::read_all_but_resources(const TreeNode& object, const TreeNode& source,
                                                           std::size_t serial) const {
  Draft draft;
  PodSpec& pod = draft.pod;
  for (const TreeNode* owner : {&object, &source})
    TRY(file_.check_keys(*TRY(file_.child(*owner, {"metadata"})), ManifestLevel::kMetadata));
  pod.name = TRY(file_.name_at(object, {"metadata", "name"}));
  const std::string stem = TRY(file_.name_at(object, {"metadata", "generateName"}));
  if (pod.name.empty() && !stem.empty()) pod.name = stem + std::to_string(serial);
  if (pod.name.empty()) return file_.wrong(object, "metadata.name", "it is missing; name the object");
  pod.namespace_name = TRY(file_.name_at(object, {"metadata", "namespace"}));
  if (pod.namespace_name.empty()) pod.namespace_name = "default";
  // An invalid namespace may look like an infrastructure namespace and yet match none, so it gets a warning.
  if (pod.namespace_name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    file_.warn("configuration",
               {object.find({"metadata", "namespace"})->line,
                "namespace: " + in_quotes(pod.namespace_name) + " is no namespace; use only a-z, 0-9 and -"});
  }
  pod.deleted = has_ended(object);
  if (pod.deleted) return draft;

  PodMarks marks = TRY(read_marks(source));
  pod.infrastructure = is_infrastructure(settings_, pod.namespace_name, marks);
  draft.is_stored = !source.text_at({"status", "phase"}).empty();
  draft.constraints = TRY(read_constraints(*TRY(file_.child(source, {"spec"})), pod.namespace_name, file_));
  draft.constraints.labels = std::move(marks.labels);
  return draft;
}

Result<PodSpec> PodReader::read_pod(const TreeNode& object, const TreeNode& source, std::size_t serial) const {
  Draft draft = TRY(read_all_but_resources(object, source, serial));
  PodSpec& pod = draft.pod;
  if (pod.deleted) return std::move(draft).finish();
  const TreeNode& spec = *TRY(file_.child(source, {"spec"}));
  TRY(file_.check_keys(spec, ManifestLevel::kPodSpec));
  TRY(read_containers(spec, "initContainers", draft));
  TRY(read_containers(spec, "containers", draft));
  if (pod.containers.empty() || pod.containers.back().kind != ContainerSpec::Kind::kApp) {
    return file_.wrong(object, "spec.containers", "there is none; give the pod a container");
  }
  ContainerSpec whole;
  const std::string fault_of_whole = TRY(read_resources(spec, whole, draft));
  if (whole != ContainerSpec()) {
    pod.pod_level = whole;
    pod.spoiler = fault_of_whole.empty() ? "" : "its spec.resources " + fault_of_whole;
  }
  pod.guaranteed = pod.spoiler.empty();
  read_tuning(source, pod);
  TRY(read_overhead(spec, draft));
  return std::move(draft).finish();
}

}  // namespace coreward
