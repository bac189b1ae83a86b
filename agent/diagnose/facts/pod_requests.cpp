#include "agent/diagnose/facts/pod_requests.h"

#include <algorithm>
#include <limits>

#include <fmt/core.h>

#include "cgroupfs/observe.h"
#include "policy/node/driver_choice.h"
#include "topology/process.h"

namespace coreward {
namespace {

std::optional<int> first_process_of(const Node& node, const SeenContainer& container) {
  const CgroupFiles files{node.root, node.hierarchy, container.subgroup.value_or(container.cgroup)};
  const std::string list = files.text(Controller::kMemory, "cgroup.procs").value_or("");
  return parse_integer<int>(split(list, '\n').front());
}

// A Guaranteed pod requests its limit, and a container whose quota was lifted has as many CPUs as that.
RequestRange cpu_request_of(const SeenPod& pod, RequestRange range) {
  std::int64_t limits = 0;
  for (const SeenContainer& container : pod.containers) {
    if (!container.is_sandbox) limits += container.quota.milli.value_or(container.cpus.size() * std::int64_t{1000});
  }
  const std::int64_t limit = pod.quota.milli.value_or(pod.guaranteed ? limits : 0);
  if (limit < range.least || limit > range.most || limit == 0) return range;
  return {pod.guaranteed ? limit : range.least, limit};
}

std::optional<RequestRange> memory_request_by_scores(const Node& node, const SeenPod& pod) {
  RequestRange sum;
  for (const SeenContainer& container : pod.containers) {
    const std::optional<RequestRange> own = memory_request_by_score(node, container);
    if (!own) return std::nullopt;
    sum = {sum.least + own->least, sum.most + own->most};
  }
  return sum.most > 0 ? std::optional(sum) : std::nullopt;
}

// A container that has been restarted has a log other than 0.log. If it is down now, its request has no score.
bool waits_to_restart_a_container(const Node& node, const SeenPod& pod) {
  const std::string logs = fmt::format("/var/log/pods/{}_{}_{}", pod.namespace_name, pod.name, pod.uid);
  return std::ranges::any_of(node.root.subdirectories(logs), [&](const std::string& name) {
    const auto files = node.root.list(path_from(logs, name)).value_or(std::vector<DirectoryEntry>());
    return std::ranges::count(pod.containers, name, &SeenContainer::name) == 0 &&
           std::ranges::any_of(files, [](const DirectoryEntry& file) { return !file.name.starts_with("0."); });
  });
}

Result<RequestRange> memory_request_of(const Node& node, const SeenPod& pod) {
  Result<void> read_status;
  const CgroupFiles files{node.root, node.hierarchy, pod.cgroup, &read_status};
  const auto limit = static_cast<std::int64_t>(files.limit(Kind::kMemory).value_or(0));
  TRY(read_status);
  if (pod.guaranteed && limit > 0) return RequestRange{limit, limit};
  if (const std::optional<RequestRange> range = memory_request_by_scores(node, pod)) {
    if (limit == 0) return *range;
    return RequestRange{std::min(range->least, limit),
                        waits_to_restart_a_container(node, pod) ? limit : std::min(range->most, limit)};
  }
  if (limit > 0 || !node.hierarchy.has(Controller::kMemory)) return RequestRange{0, limit};
  // Nothing on the node shows the request of a critical pod that has no limit, so what it uses stands in.
  const std::string folder = node.hierarchy.folder(Controller::kMemory, pod.cgroup);
  const std::optional<std::uint64_t> use = TRY(read_use(node.root, folder, node.hierarchy.row(Kind::kMemory)));
  return RequestRange{0, static_cast<std::int64_t>(use.value_or(0))};
}

std::uint64_t start_of(const Node& node, const SeenPod& pod) {
  std::uint64_t start = std::numeric_limits<std::uint64_t>::max();
  for (const SeenContainer& container : pod.containers) {
    if (const auto process = read_process(node.root, first_process_of(node, container).value_or(0)))
      start = std::min(start, process->start_ticks);
  }
  return start;
}

// Each pod's weight is rough, and many of them add up to a whole CPU. Their class's weight gives their sum far better.
void narrow_to_sum(const std::vector<RequestRange*>& requests, std::int64_t most) {
  RequestRange sum;
  for (const RequestRange* request : requests) sum = {sum.least + request->least, sum.most + request->most};
  std::int64_t excess = most < sum.least ? 0 : std::max<std::int64_t>(sum.most - most, 0);
  for (RequestRange* request : requests) {
    const std::int64_t cut = std::min(excess, request->most - request->least);
    request->most -= cut;
    excess -= cut;
  }
}

}  // namespace

// The kubelet gives a Burstable container the score 1000, less the thousandths of the node's memory that it requests,
// and keeps that from 3 to 999. A critical pod has a fixed score. See GetContainerOOMScoreAdjust in
// https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/kubelet/qos/policy.go
std::optional<RequestRange> memory_request_by_score(const Node& node, const SeenContainer& container) {
  const auto capacity = static_cast<std::int64_t>(node.machine.memory_bytes.value_or(0));
  const std::string file = fmt::format("/proc/{}/oom_score_adj", first_process_of(node, container).value_or(0));
  const std::optional<int> score = parse_integer<int>(node.root.attribute(file).value_or(""));
  // The runtime gives the pause container -998.
  if (container.is_sandbox || score == -998) return RequestRange();
  if (!score || *score < 3 || *score > 1000) return std::nullopt;
  return RequestRange{*score >= 999 ? 0 : (1000 - *score) * capacity / 1000, (1001 - *score) * capacity / 1000};
}

Result<std::vector<PodRequest>> read_pod_requests(const Node& node) {
  std::vector<PodRequest> requests;
  if (!node.root.exists("/sys/fs/cgroup")) return requests;
  const CgroupName top = locate_pods(node).pods_cgroup;
  const std::vector<SeenPod> pods = TRY(read_pods(node.root, node.hierarchy, top));
  requests.reserve(pods.size());
  std::vector<RequestRange*> burstable;
  for (const SeenPod& pod : pods) {
    TRY(pod.is_legible);
    const bool is_burstable = is_within(pod.cgroup, burstable_path(top));
    // A BestEffort pod requests nothing.
    if (!pod.guaranteed && !is_burstable) continue;
    if (!pod.request) return system_failure("the weight of " + pod.label() + " does not tell its CPU request");
    const RequestRange memory = TRY(memory_request_of(node, pod));
    requests.push_back({.label = pod.label(),
                        .cpu_milli = cpu_request_of(pod, *pod.request),
                        .memory_bytes = memory,
                        .start_ticks = start_of(node, pod)});
    if (is_burstable) burstable.push_back(&requests.back().cpu_milli);
  }
  if (const std::optional<RequestRange> sum = request_of({node.root, node.hierarchy, burstable_path(top)}))
    narrow_to_sum(burstable, sum->most);
  return requests;
}

Diagnostics pods_rejected_under(const Node& node, const Decision& decision, const Allocatable& later) {
  // Files that have changed since the kubelet's start do not tell under which allocatable it admitted the pods.
  const Allocatable* const now = decision.pending ? nullptr : &decision.in_force.allocatable;
  if (now != nullptr && later.cpu_milli >= now->cpu_milli && later.memory_bytes >= now->memory_bytes) return {};
  const Result<std::vector<PodRequest>> pods = read_pod_requests(node);
  if (pods) return rejected_pods(*pods, now, later);
  return {{"pods-unknown", pods.error().message + ", so whether the running pods fit the new allocatable is unknown"}};
}

}  // namespace coreward
