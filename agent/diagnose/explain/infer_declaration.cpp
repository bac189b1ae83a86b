// Works a pod's resources out from the kubelet's checkpoint, the runtime's bundles and the cgroups.
#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "agent/diagnose/explain/declarations.h"
#include "agent/diagnose/facts/pod_requests.h"
#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/formats/spelling.h"
#include "cgroupfs/cgroup_files.h"
#include "policy/quiet/tuning.h"

namespace coreward {
namespace {

// The OCI configuration with which the container was created. Null if no known runtime has one.
TreeNode read_bundle(const Root& root, const std::string& id) {
  constexpr std::array kContainerds{"/run/containerd", "/run/k3s/containerd", "/run/k0s/containerd",
                                    "/var/snap/microk8s/common/run/containerd"};
  std::vector files{fmt::format("/run/containers/storage/overlay-containers/{}/userdata/config.json", id)};
  for (const char* state : kContainerds)
    files.push_back(fmt::format("{}/io.containerd.runtime.v2.task/k8s.io/{}/config.json", state, id));
  for (const std::string& file : files) {
    Result<std::vector<TreeNode>> documents = read_yaml(root.read(file).value_or(""), file);
    if (documents && !documents->empty()) return std::move(documents->front());
  }
  return {};
}

void add_bundle(const TreeNode& bundle, const SeenContainer& container, PodDeclaration& pod) {
  if (const TreeNode* const annotations = bundle.find({"annotations"})) {
    for (const TreeNode& one : annotations->children) keep_if_for_tuning(one.key, one.text, pod.annotations);
  }
  // The kubelet makes 1024 shares of each CPU, and rounds down. It gives 2 for no request, and stops at 256 CPUs.
  const auto shares = parse_integer<std::int64_t>(bundle.text_at({"linux", "resources", "cpu", "shares"}));
  if (shares > 2 && shares < 256 * 1024 && !container.name.empty())
    pod.cpu_milli.try_emplace(container.name, (*shares * 1000 + 1023) / 1024);
}

RequestAndLimit amount_in(const TreeNode& resources, std::string_view resource) {
  const auto quantity = [&](std::string_view map) {
    const Result<Quantity> parsed = Quantity::parse(resources.text_at({map, resource}));
    return parsed ? std::optional(*parsed) : std::nullopt;
  };
  return {.request = quantity("requests"), .limit = quantity("limits")};
}

std::string fault_in_resources(const TreeNode& resources) {
  return qos_fault(amount_in(resources, "cpu"), amount_in(resources, "memory"));
}

std::string one_of(const char* kind, const std::vector<std::string>& names) {
  if (names.size() > 1) return fmt::format("one of the {}s {}", kind, comma_separated(names));
  return names.empty() ? fmt::format("one {}", kind) : fmt::format("{} {}", kind, names.front());
}

// As `kubectl debug` names its containers unless it is told otherwise.
bool is_named_like_debugger(const std::string& name) { return name.starts_with("debugger-"); }

class Inference {
 public:
  Inference(const Facts& facts, const SeenPod& pod, const KubeletExtras& kubelet)
      : node_(facts.node),
        pod_(pod),
        kubelet_(kubelet),
        found_{.uid = pod.uid, .namespace_name = pod.namespace_name, .is_guaranteed = pod.guaranteed} {}

  void add_allocation(const TreeNode& entry) {
    const TreeNode* const containers = entry.find({"ContainerResources"});
    if (containers == nullptr) return;
    is_allocation_known_ = true;
    for (const TreeNode& container : containers->children) {
      found_.cpu_milli[container.key] = amount_in(container, "cpu").requested().milli_value();
      const std::string fault = fault_in_resources(container);
      if (!fault.empty() && found_.spoiler.empty()) found_.spoiler = "container " + container.key + " " + fault;
      // A pod's cgroup has a limit only if each container has one, or if the pod as a whole has.
      if (!amount_in(container, "memory").limit && files_of(pod_.cgroup).limit(Kind::kMemory))
        found_.has_pod_level = true;
    }
    if (pod_.guaranteed && !found_.spoiler.empty()) found_.has_pod_level = true;
    if (found_.has_pod_level) found_.spoiler.clear();
    if (const TreeNode* const whole = entry.find({"PodLevelResources"}); whole != nullptr && !whole->children.empty()) {
      found_.has_pod_level = true;
      const std::string fault = fault_in_resources(*whole);
      found_.spoiler = fault.empty() ? "" : "its spec.resources " + fault;
    }
  }

  PodDeclaration finish() && {
    for (const SeenContainer& container : pod_.containers) {
      if (is_ephemeral(container)) found_.ephemeral.push_back(container.name);
      // A resize changes the quota, and not the bundle.
      if (pod_.guaranteed && container.quota.milli && !container.name.empty())
        found_.cpu_milli.try_emplace(container.name, *container.quota.milli);
      add_bundle(read_bundle(node_.root, container.id), container, found_);
    }
    if (qos_of(pod_) != QosClass::kBurstable) found_.spoiler.clear();
    if (qos_of(pod_) == QosClass::kBurstable && found_.spoiler.empty() && !found_.has_pod_level)
      found_.spoiler = find_spoiler();
    return std::move(found_);
  }

 private:
  CgroupFiles files_of(const std::string& cgroup) const { return {node_.root, node_.hierarchy, cgroup}; }

  // An ephemeral container has no resources, and is the only kind that the pod's class and limits do not go by.
  bool is_ephemeral(const SeenContainer& container) const {
    if (container.name.empty() || container.quota.milli || found_.cpu_milli.contains(container.name) ||
        !lacks_memory_limit(container.subgroup.value_or(container.cgroup)) ||
        files_of(container.cgroup).limit(Kind::kMemory))
      return false;
    if (is_named_like_debugger(container.name)) return true;
    return !found_.has_pod_level && (pod_.guaranteed || pod_.quota.milli || files_of(pod_.cgroup).limit(Kind::kMemory));
  }

  bool lacks_memory_limit(const std::string& cgroup) const {
    const CgroupFiles files = files_of(cgroup);
    return !files.limit(Kind::kMemory) && files.text(Controller::kMemory, node_.hierarchy.row(Kind::kMemory).file);
  }

  // A file that is absent or unreadable shows no lack.
  std::string limits_missing_in(const std::string& cgroup, const Quota& quota) const {
    const CgroupFiles files = files_of(cgroup);
    const bool lacks_cpu = kubelet_.enforces_cpu_quota && !quota.milli &&
                           files.text(Controller::kCpu, quota_file_for(node_.hierarchy.version()).name);
    return missing_limits(lacks_cpu, lacks_memory_limit(cgroup));
  }

  std::string fault_of_running(const SeenContainer& container) const {
    const std::string cgroup = container.subgroup.value_or(container.cgroup);
    if (std::string missing = limits_missing_in(cgroup, container.quota); !missing.empty()) return missing;
    const auto request = found_.cpu_milli.find(container.name);
    if (request != found_.cpu_milli.end() && request->second < container.quota.milli)
      return fmt::format("requests {}m of CPU, with a limit of {}m", request->second, *container.quota.milli);
    const std::optional<std::uint64_t> limit = files_of(cgroup).limit(Kind::kMemory);
    const std::optional<RequestRange> memory = memory_request_by_score(node_, container);
    if (limit && memory && memory->most > 0 && static_cast<std::uint64_t>(memory->most) < *limit)
      return "requests less memory than its limit of " + human_bytes(*limit);
    return "";
  }

  // An init container leaves only its log, and its mark on the limits of the pod's cgroup.
  std::vector<std::string> ended_containers() const {
    std::vector<std::string> names = logged_containers_of(node_.root, pod_);
    std::erase_if(names, [&](const std::string& name) {
      if (is_named_like_debugger(name) || is_among(found_.ephemeral, name)) return true;
      return is_allocation_known_ ? found_.cpu_milli.contains(name)
                                  : std::ranges::count(pod_.containers, name, &SeenContainer::name) > 0;
    });
    return names;
  }

  std::string find_spoiler() const {
    const std::vector<std::string> ended = ended_containers();
    const std::string missing = limits_missing_in(pod_.cgroup, pod_.quota);
    // The checkpoint clears all the others.
    if (is_allocation_known_)
      return one_of("init container", ended) + " " +
             (missing.empty() ? "has a request that is not its limit" : missing);
    std::vector<std::string> all = ended;
    for (const SeenContainer& container : pod_.containers) {
      if (container.is_sandbox || container.holds_workload || is_among(found_.ephemeral, container.name)) continue;
      const std::string fault = fault_of_running(container);
      if (!fault.empty()) return fmt::format("container {} {}", container.label(), fault);
      all.push_back(container.label());
    }
    if (!missing.empty())
      return fmt::format("{}, which does not run and may be an init container, {}", one_of("container", ended),
                         missing);
    if (pod_.request && pod_.request->most < pod_.quota.milli)
      return one_of("container", all) + " requests less CPU than its limit";
    return "";
  }

  const Node& node_;
  const SeenPod& pod_;
  const KubeletExtras& kubelet_;
  PodDeclaration found_;
  bool is_allocation_known_ = false;
};

}  // namespace

PodDeclaration infer_declaration(const Facts& facts, const SeenPod& pod, const TreeNode* allocated,
                                 const KubeletExtras& kubelet) {
  Inference inference(facts, pod, kubelet);
  if (allocated != nullptr) inference.add_allocation(*allocated);
  return std::move(inference).finish();
}

}  // namespace coreward
