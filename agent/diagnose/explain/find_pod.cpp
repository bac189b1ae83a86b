#include "agent/diagnose/explain/find_pod.h"

#include <algorithm>

#include <fmt/core.h>

#include "agent/inputs/formats/spelling.h"

namespace coreward {
namespace {

// A shorter start of an id is too often a mistyped name.
constexpr std::size_t kShortestId = 4;

// A pod, with its other name if it is a static one, and the containers that can be named.
struct Candidate {
  SeenPod pod;
  std::string manifest_name{};
  std::vector<std::string> containers{};

  bool is_called(std::string_view wanted) const {
    const auto fits = [&](const std::string& name) {
      return !name.empty() && (name == wanted || pod.namespace_name + "/" + name == wanted);
    };
    return (!wanted.empty() && pod.uid == wanted) || fits(pod.name) || fits(manifest_name);
  }
};

SeenPod pod_without_cgroup(const std::string& uid, const std::string& namespace_name, const std::string& name) {
  SeenPod pod;
  pod.uid = uid;
  pod.namespace_name = namespace_name;
  pod.name = name;
  return pod;
}

std::vector<Candidate> candidates_in(const Facts& facts, const std::vector<PodDeclaration>& declarations) {
  std::vector<Candidate> all;
  std::vector<SeenPod> pods = *facts.pods;
  for (SeenPod& old : pods_of_other_driver(facts)) {
    const auto same = std::ranges::find(pods, old.uid, &SeenPod::uid);
    if (same == pods.end()) {
      pods.push_back(std::move(old));
    } else if (same->containers.empty()) {
      *same = std::move(old);
    }
  }
  for (const SeenPod& pod : pods) {
    Candidate& candidate = all.emplace_back(Candidate{pod});
    for (const SeenContainer& container : pod.containers) {
      if (!container.is_sandbox) candidate.containers.push_back(container.label());
    }
    if (const auto found = std::ranges::find(declarations, pod.uid, &PodDeclaration::uid);
        found != declarations.end()) {
      candidate.manifest_name = found->manifest_name;
      if (candidate.containers.empty()) candidate.containers = found->containers;
    }
  }
  const auto enter = [&](const SeenPod& pod) -> Candidate& {
    const auto known = std::ranges::find_if(all, [&](const Candidate& one) {
      return (!pod.uid.empty() && one.pod.uid == pod.uid) || (pod.uid.empty() && one.pod.label() == pod.label());
    });
    return known != all.end() ? *known : all.emplace_back(Candidate{pod});
  };
  for (const RefusedContainer& one : facts.placement ? facts.placement->refusals : std::vector<RefusedContainer>())
    enter(pod_without_cgroup(one.uid, one.namespace_name, one.pod)).containers.push_back(one.container);
  for (const StrayContainer& stray : facts.strays) enter(stray.pod);
  for (const PodDeclaration& one : declarations) {
    if (!one.uid.empty()) continue;
    Candidate& candidate = enter(pod_without_cgroup("", one.namespace_name, one.manifest_name));
    if (candidate.pod.cgroup.empty()) candidate.containers = one.containers;
  }
  return all;
}

// `kubectl describe` prints an id after the name of its runtime.
std::vector<NamedPod> containers_with_id(const Facts& facts, std::string_view id) {
  if (const std::size_t scheme = id.find("://"); scheme != std::string_view::npos) id.remove_prefix(scheme + 3);
  std::vector<NamedPod> found;
  for (const SeenPod& pod : *facts.pods) {
    for (const SeenContainer& container : pod.containers) {
      if (id.size() >= kShortestId && container.id.starts_with(id))
        found.push_back({pod, container.is_sandbox ? "" : container.label()});
    }
  }
  return found;
}

Result<std::vector<NamedPod>> all_that_fit(const Facts& facts, const std::vector<Candidate>& all,
                                           std::string_view name) {
  std::vector<NamedPod> found;
  for (const Candidate& one : all) {
    if (one.is_called(name)) found.push_back({one.pod});
  }
  if (found.empty()) found = containers_with_id(facts, name);
  const std::size_t slash = name.rfind('/');
  if (!found.empty()) return found;
  for (const Candidate& one : all) {
    const std::string container(name.substr(slash + 1));
    if (slash == std::string_view::npos || !one.is_called(name.substr(0, slash))) continue;
    // One that keeps crashing has its log, and mostly no cgroup.
    if (!is_among(one.containers, container) && !is_among(logged_containers_of(facts.node.root, one.pod), container))
      return bad_input(fmt::format("no container of {} that runs is called {}; it has: {}", one.pod.label(),
                                   in_quotes(container), printable(comma_separated(one.containers))));
    found.push_back({one.pod, container});
  }
  // The kubelet appends the node's name to that of a static pod.
  for (const Candidate& one : found.empty() ? all : std::vector<Candidate>()) {
    const bool is_unstarted = one.pod.uid.empty() && one.pod.cgroup.empty();
    if (is_unstarted && (name.starts_with(one.pod.name + "-") || name.starts_with(one.pod.label() + "-")))
      found.push_back({one.pod});
  }
  return found;
}

std::string hint_of_rejection(const Facts& facts) {
  const std::optional<CpuManagerState> state = facts.cpu_state.value_or(std::nullopt);
  if (!state || !state->is_static()) return "";
  return fmt::format(
      ". A pod that the static policy has rejected leaves no trace on the node; it has {} left to hand out",
      counted(static_cast<std::size_t>((state->shared - facts.kubelet_reserves).size()), "CPU"));
}

}  // namespace

std::vector<SeenPod> pods_of_other_driver(const Facts& facts) {
  if (!facts.second_pods_cgroup) return {};
  std::vector<SeenPod> pods =
      read_pods(facts.node.root, facts.node.hierarchy, *facts.second_pods_cgroup).value_or(std::vector<SeenPod>());
  std::erase_if(pods, [](const SeenPod& pod) { return pod.containers.empty(); });
  return pods;
}

Result<NamedPod> find_pod(const Facts& facts, const std::vector<PodDeclaration>& declarations, std::string_view name) {
  if (!facts.pods) return Failure(facts.pods.error());
  const std::vector<NamedPod> found = TRY(all_that_fit(facts, candidates_in(facts, declarations), name));
  if (found.size() == 1) return found.front();
  if (found.empty())
    return bad_input(
        fmt::format("no pod here is called {}; give a process id, a CPU such as cpu6, NAMESPACE/POD[/CONTAINER] or a "
                    "container's id{}",
                    in_quotes(name), hint_of_rejection(facts)));
  const auto shown = [](const NamedPod& one) {
    return fmt::format("{}{}{} ({})", one.pod.label(), one.container.empty() ? "" : "/", printable(one.container),
                       printable(one.pod.uid));
  };
  return bad_input(fmt::format("{} fits {} and {}; give NAMESPACE/POD, the uid, or more of the id", in_quotes(name),
                               shown(found[0]), shown(found[1])));
}

}  // namespace coreward
