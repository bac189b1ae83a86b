#include "policy/kubelet/start.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "policy/kubelet/trial.h"

namespace coreward {
namespace {

StartVerdict verdict_of(Trial trial) {
  for (const std::string& message : trial.start.malformed)
    trial.verdict.refusals.push_back(KubeletRefusal::from_message(message));
  try_flags(trial);
  // The tables do not tell when the gates of older releases came and went.
  if (trial.release >= kOldestKubelet) try_gates(trial);
  trial.release = std::max(trial.release, kOldestKubelet);
  for (const auto rules : {try_cpu_options, try_topology_manager, try_eviction, try_values, try_host}) rules(trial);
  return std::move(trial.verdict);
}

// Moves into `doubted` the refusals of settings that `other` takes.
void keep_shared(std::vector<KubeletRefusal>& refusals, const std::vector<KubeletRefusal>& other,
                 std::vector<KubeletRefusal>& doubted) {
  std::set<std::string_view> origins;
  for (const KubeletRefusal& refusal : other) origins.insert(refusal.origin);
  std::erase_if(refusals, [&](const KubeletRefusal& refusal) {
    if (!origins.contains(refusal.origin)) doubted.push_back(refusal);
    return !origins.contains(refusal.origin);
  });
}

StartVerdict verdict_of_any_release(Trial trial) {
  std::vector<int> releases;
  for (int release = kNewestKubelet; release >= kOldestKubelet; --release) releases.push_back(release);
  // A kubelet that runs with a flag which they all refuse is older than all of them.
  if (trial.host.has_started) releases.push_back(0);
  std::optional<StartVerdict> shared;
  std::vector<KubeletRefusal> doubted;
  for (const int release : releases) {
    trial.release = release;
    StartVerdict verdict = verdict_of(trial);
    if (!shared) shared = verdict;
    keep_shared(shared->refusals, verdict.refusals, doubted);
    if (release != 0) keep_shared(verdict.refusals, shared->refusals, doubted);
  }
  if (!doubted.empty())
    shared->doubt = "the kubelet's version is unknown, and some would refuse this: " + doubted.front().message();
  return *std::move(shared);
}

}  // namespace

KubeletRefusal KubeletRefusal::from_message(std::string_view message) {
  std::size_t cause = std::min(message.find(": "), message.size());
  // The file may be followed by a key, which is one word.
  if (const std::size_t space = message.find(' ', cause + 2);
      space != std::string_view::npos && message[space - 1] == ':')
    cause = space - 1;
  const std::size_t remedy = message.rfind("; ");
  const std::string_view rest = message.substr(std::min(cause + 2, message.size()));
  const bool has_remedy = remedy != std::string_view::npos && remedy > cause;
  return {.origin = std::string(message.substr(0, cause)),
          .cause = std::string(has_remedy ? rest.substr(0, remedy - cause - 2) : rest),
          .remedy = std::string(has_remedy ? message.substr(remedy + 2) : "correct it")};
}

StartVerdict judge_start(const KubeletStart& start, const KubeletSettings& settings, const KubeletHost& host,
                         const Machine& machine) {
  Trial trial{.start = start, .settings = settings, .host = host, .machine = machine};
  if (!host.version) return verdict_of_any_release(trial);
  trial.release = host.version->minor;
  StartVerdict verdict = trial.release > kNewestKubelet ? StartVerdict() : verdict_of(trial);
  if (trial.release < kOldestKubelet || trial.release > kNewestKubelet) {
    verdict.doubt = fmt::format("coreward knows the rules of kubelet 1.{} to 1.{}, and those of 1.{} are unknown",
                                kOldestKubelet, kNewestKubelet, trial.release);
  }
  return verdict;
}

}  // namespace coreward
