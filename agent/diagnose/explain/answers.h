#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/diagnose/explain/declarations.h"
#include "agent/diagnose/explain/explain.h"

// Why a container is or is not pinned, quiet and tuned.
namespace coreward {

using Answers = std::vector<Explanation::Answer>;

// One container of a pod. It has no cgroup if it does not run, and no name if no container of the pod is known.
struct Asked {
  const Facts& facts;
  const SeenPod& pod;
  const PodDeclaration& declared;
  const SeenContainer& container;

  std::string label() const { return container.label().empty() ? pod.label() : pod.label(container); }
  // The CPUs that it has for itself, if it is pinned.
  const CpuSet& cpus() const { return container.holds_workload ? pod.own_cpus : container.cpus; }
};

// `verdict` is "yes", "no" or "partly", or empty if it is unknown.
struct Conclusion {
  const char* verdict;
  Reason reason;

  bool is_yes() const { return std::string_view(verdict) == "yes"; }
};

inline Conclusion unknown_for(const std::string& why) { return {"", {"unknown", why}}; }

Conclusion is_it_pinned(const Asked& asked);
Conclusion is_it_quiet(const Asked& asked, const Conclusion& pinned);
// Nothing if the pod is not known to ask for tuning, unless its namespace may ask and no annotation could get through.
std::optional<Conclusion> is_it_tuned(const Asked& asked, const Conclusion& pinned);

// For each container that runs or is refused, or only for `only` if that is given.
Answers answer_for(const Facts& facts, const SeenPod& pod, const std::vector<PodDeclaration>& declarations,
                   const std::string& only);

}  // namespace coreward
