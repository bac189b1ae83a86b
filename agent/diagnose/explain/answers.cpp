#include "agent/diagnose/explain/answers.h"

#include <algorithm>
#include <iterator>

namespace coreward {
namespace {

std::vector<SeenContainer> containers_to_answer_for(const Facts& facts, const SeenPod& pod,
                                                    const PodDeclaration& declared, const std::string& only) {
  std::vector<SeenContainer> containers;
  std::ranges::copy_if(pod.containers, std::back_inserter(containers),
                       [](const SeenContainer& one) { return !one.is_sandbox; });
  const auto add_absent = [&](const std::string& name) {
    if (std::ranges::count(containers, name, &SeenContainer::name) == 0) containers.emplace_back().name = name;
  };
  if (facts.placement) {
    for (const RefusedContainer& refused : facts.placement->refusals) {
      if (refused.uid == pod.uid) add_absent(refused.container);
    }
  }
  if (!only.empty() && std::ranges::count(pod.containers, only, &SeenContainer::label) == 0) add_absent(only);
  if (containers.empty()) std::ranges::for_each(declared.containers, add_absent);
  if (containers.empty()) add_absent("");
  return containers;
}

}  // namespace

Answers answer_for(const Facts& facts, const SeenPod& pod, const std::vector<PodDeclaration>& declarations,
                   const std::string& only) {
  const auto found = std::ranges::find_if(declarations, [&](const PodDeclaration& one) {
    return one.uid == pod.uid &&
           (!pod.uid.empty() || (one.namespace_name == pod.namespace_name && one.manifest_name == pod.name));
  });
  const PodDeclaration declared = found != declarations.end() ? *found : PodDeclaration();
  Answers answers;
  for (const SeenContainer& container : containers_to_answer_for(facts, pod, declared, only)) {
    if (!only.empty() && container.label() != only) continue;
    const Asked asked{facts, pod, declared, container};
    const auto add = [&](const char* question, const Conclusion& conclusion) {
      answers.push_back({.container = container.label(),
                         .label = asked.label(),
                         .question = question,
                         .verdict = conclusion.verdict,
                         .reason = conclusion.reason.id,
                         .why = printable(conclusion.reason.why),
                         .remedy = printable(conclusion.reason.remedy)});
    };
    const Conclusion pinned = is_it_pinned(asked);
    add("pinned", pinned);
    add("quiet", is_it_quiet(asked, pinned));
    if (const std::optional<Conclusion> tuned = is_it_tuned(asked, pinned)) add("tuned", *tuned);
  }
  return answers;
}

}  // namespace coreward
