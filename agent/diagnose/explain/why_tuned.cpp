// Follows an annotation from the pod's author through the runtime and our settings to the CPUs.
#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "agent/diagnose/explain/answers.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "agent/inputs/manifests/tuning_annotations.h"
#include "agent/state/annotations_file.h"
#include "agent/state/tuning_file.h"

namespace coreward {
namespace {

constexpr const char* kAllowInCrio =
    "add it to allowed_annotations of the pod's runtime handler in /etc/crio, restart CRI-O, and recreate the pod";

bool runs_under_crio(const Asked& asked) { return file_name_of(asked.container.cgroup).starts_with("crio-"); }

bool crio_may_pass(const Facts& facts, std::string_view key) {
  ConfigFiles files(facts.node.root);
  const auto file = crio_file_that_allows(files, std::string(key.substr(0, key.find('/'))).c_str());
  return !file || file->has_value();
}

// Why the service does not hear of pods' annotations, if it does not.
std::optional<std::string> why_deaf(const Facts& facts) {
  if (facts.placement)
    return facts.placement->inactive.empty() ? std::nullopt : std::optional(facts.placement->inactive);
  if (!facts.decision || !facts.decision->in_force.has_static_policy || !facts.node.own().quiet.allows_tuning())
    return "the service listens only under placement, or under the static policy with quiet.tuning_namespaces";
  if (facts.tasks && facts.host_process("coreward") == nullptr) return "the service is not running";
  if (!facts.node.root.exists(kNriSocket)) return "the runtime has NRI off";
  return std::nullopt;
}

std::optional<Reason> why_not_allowed(const Asked& asked, const std::string& what) {
  const QuietSettings& settings = asked.facts.node.own().quiet;
  const std::string& name = asked.pod.namespace_name;
  if (!is_in_namespaces(settings.tuning_namespaces, name))
    return Reason{
        "annotation-not-allowed",
        fmt::format("coreward ignores {}, since quiet.tuning_namespaces lacks {}", what, in_quotes(name)),
        settings.is_enabled() ? "add the namespace there" : "add the namespace there, and set quiet.enable = true"};
  if (settings.is_enabled()) return std::nullopt;
  return Reason{"annotation-not-allowed", fmt::format("coreward ignores {} while quiet CPUs are off", what),
                "set quiet.enable = true"};
}

// A pinned container shows no annotation. Where its namespace may ask for tuning, it may have one that never gets to
// us.
std::optional<Conclusion> without_known_annotations(const Asked& asked) {
  const Facts& facts = asked.facts;
  if (!asked.declared.manifest_name.empty() || why_not_allowed(asked, "")) return std::nullopt;
  if (const std::optional<std::string> deaf = why_deaf(facts))
    return Conclusion{"no", {"annotation-not-received", "no annotation reaches coreward: " + *deaf, "mend that"}};
  if (!runs_under_crio(asked) ||
      std::ranges::any_of(kTuningAnnotations, [&](std::string_view key) { return crio_may_pass(facts, key); }))
    return std::nullopt;
  return Conclusion{"no",
                    {"annotation-dropped",
                     "CRI-O drops any annotation for tuning that it may have, since it allows none", kAllowInCrio}};
}

std::optional<Conclusion> loss_on_the_way(const Asked& asked, const std::string& key, bool was_received) {
  const std::optional<std::string> deaf = why_deaf(asked.facts);
  const bool is_crio = runs_under_crio(asked);
  // containerd passes every annotation to NRI. Its pod_annotations only choose those for the OCI runtime.
  if (is_crio && !was_received && (!deaf || !crio_may_pass(asked.facts, key)))
    return Conclusion{"no", {"annotation-dropped", "CRI-O drops the annotation " + in_quotes(key), kAllowInCrio}};
  if (std::optional<Reason> reason = why_not_allowed(asked, "the annotation " + in_quotes(key))) {
    if (is_crio) reason->why += "; CRI-O's own hooks act on it if the pod has a runtimeClassName";
    return Conclusion{is_crio ? "" : "no", *std::move(reason)};
  }
  if (was_received || !deaf) return std::nullopt;
  return Conclusion{
      "no",
      {"annotation-not-received", fmt::format("the annotation {} has not reached coreward: {}", in_quotes(key), *deaf),
       "mend that"}};
}

// A container that has not started yet has no log.
std::vector<std::string> known_containers(const Asked& asked) {
  std::set<std::string> names;
  for (const auto& [name, milli] : asked.declared.cpu_milli) names.insert(name);
  for (const std::string& name : logged_containers_of(asked.facts.node.root, asked.pod)) names.insert(name);
  if (!asked.container.name.empty()) names.insert(asked.container.name);
  return {names.begin(), names.end()};
}

bool is_for(const SeenContainer& container, const std::string& key) {
  const std::size_t slash = key.find('/');
  return TuningRequest::is_annotation(key) && (slash == std::string::npos || key.substr(slash + 1) == container.name);
}

}  // namespace

std::optional<Conclusion> is_it_tuned(const Asked& asked, const Conclusion& pinned) {
  const Facts& facts = asked.facts;
  Result<AnnotationsByPod> by_pod = load_annotations(facts.node.root);
  if (!by_pod) return unknown_for(by_pod.error().message);
  const Labels& received = (*by_pod)[asked.pod.uid];
  Labels annotations = received;
  annotations.insert(asked.declared.annotations.begin(), asked.declared.annotations.end());
  const std::vector<std::string> containers = known_containers(asked);
  std::vector<std::string> keys;
  for (const auto& [key, value] : annotations) {
    const std::string_view suffix = split(key, '/').back();
    if (suffix != asked.container.name && is_among(containers, suffix)) continue;
    if (std::optional<Reason> slip = slip_in_tuning_annotation(key, value, containers)) {
      slip->remedy += ", and recreate the pod";
      return Conclusion{"no", *std::move(slip)};
    }
    if (is_for(asked.container, key)) keys.push_back(key);
  }
  const Result<Tuning> tuning = load_tuning(facts.node.root);
  if (!tuning) return keys.empty() ? std::nullopt : std::optional(unknown_for(tuning.error().message));
  const auto tuned = std::ranges::find_if(tuning->containers, [&](const TunedContainer& one) {
    return one.uid == asked.pod.uid && one.name == asked.container.name;
  });
  const bool is_listed = tuned != tuning->containers.end();
  if (keys.empty() && !is_listed) return pinned.is_yes() ? without_known_annotations(asked) : std::nullopt;
  if (std::string_view(pinned.verdict).empty()) return unknown_for("that depends on whether it is pinned");
  if (!pinned.is_yes()) return Conclusion{"no", {"not-pinned", "its annotations tune only CPUs of its own"}};
  if (is_listed && tuned->request == TuningRequest())
    return Conclusion{"yes", {"left-to-neighbour", "CRI-O's own hooks act on its annotations"}};
  for (const std::string& key : keys) {
    // Quiet CPUs keep interrupts away from every pinned container, whether it asks or not.
    if (key.starts_with(kCrioIrqAnnotation) && facts.node.own().quiet.is_enabled()) continue;
    const bool was_received = received.contains(key) || (is_listed && received.empty());
    if (std::optional<Conclusion> loss = loss_on_the_way(asked, key, was_received)) return loss;
  }
  for (const Diagnostic& warning : facts.warnings) {
    if (warning.id == "tuning-refused" && warning.message.starts_with(asked.label() + " "))
      return Conclusion{"no", {"tuning-refused", warning.message, "remove that cause, or the annotation"}};
  }
  if (!is_listed) {
    const bool asks_more = TuningRequest::of(annotations, asked.container.name) != TuningRequest();
    return asks_more ? std::optional(unknown_for("the service has not recorded its annotations yet")) : std::nullopt;
  }
  return Conclusion{"yes",
                    {"tuned", fmt::format("coreward acts on its annotations; `coreward explain cpu{}` shows the values",
                                          asked.cpus().lowest())}};
}

}  // namespace coreward
