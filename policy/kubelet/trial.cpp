#include "policy/kubelet/trial.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

struct GateDefault {
  std::string_view name;
  int beta;  // before that, AllAlpha switches it, and from then on AllBeta
  int on;
};

constexpr auto kGateDefaults = std::to_array<GateDefault>({
    {"CPUManagerPolicyAlphaOptions", kNotYet, kNotYet},
    {"CPUManagerPolicyBetaOptions", 0, 0},
    {"CPUManagerPolicyOptions", 0, 0},
    {"CustomCPUCFSQuotaPeriod", 36, 36},
    {"DisableCloudProviders", 0, 0},
    {"GracefulNodeShutdown", 0, 0},
    {"ImageMaximumGCAge", 30, 30},
    {"NodeLogQuery", 30, 36},
    {"NodeSwap", 28, 30},
    {"RotateKubeletServerCertificate", 0, 0},
    {"TopologyManagerPolicyAlphaOptions", kNotYet, kNotYet},
    {"TopologyManagerPolicyBetaOptions", 0, 0},
    {"TopologyManagerPolicyOptions", 0, 0},
});

}  // namespace

const KubeletField& Trial::field(std::string_view name) const {
  static const KubeletField kUnset;
  const auto found = start.fields.find(name);
  return found == start.fields.end() ? kUnset : found->second;
}

std::optional<bool> Trial::boolean(std::string_view name) const {
  const std::string& text = field(name).text;
  return text.empty() ? std::nullopt : std::optional(is_true(text));
}

bool Trial::is_on(std::string_view gate) const {
  const GateRow& row = *std::ranges::find(kubelet_gates(), gate, &GateRow::name);
  if (release >= row.locked) return row.locked_to;
  const GateDefault& usual = *std::ranges::find(kGateDefaults, gate, &GateDefault::name);
  const auto& set = field("featureGates").entries;
  auto entry = set.find(std::string(gate));
  if (entry == set.end()) entry = set.find(release < usual.beta ? "AllAlpha" : "AllBeta");
  return entry == set.end() ? release >= usual.on : is_true(entry->second.value);
}

std::string Trial::how_to_set(std::string_view field, std::string_view flag) const {
  return start.file.empty() ? fmt::format("give the kubelet {}", flag) : fmt::format("set {} in {}", field, start.file);
}

std::string Trial::how_to_turn_on(std::string_view gate) const {
  const auto& set = field("featureGates").entries;
  if (const auto entry = set.find(std::string(gate)); entry != set.end())
    return fmt::format("set {} to true", entry->second.origin);
  return how_to_set(fmt::format("{}: true below featureGates", gate), fmt::format("--feature-gates={}=true", gate));
}

void Trial::refuse(const std::string& origin, std::string cause, std::string remedy) {
  verdict.refusals.push_back({.origin = origin, .cause = std::move(cause), .remedy = std::move(remedy)});
}

void Trial::refuse(const std::string& origin, const Error& error) {
  const std::size_t end = error.message.rfind("; ");
  refuse(origin, error.message.substr(0, end) + ", and the kubelet exits",
         end == std::string::npos ? "correct it" : error.message.substr(end + 2));
}

void Trial::refuse_unless_on(std::string_view gate, const std::string& origin) {
  if (is_on(gate)) return;
  refuse(origin, fmt::format("the kubelet exits on this without the feature gate {}", gate),
         "remove it, or " + how_to_turn_on(gate));
}

void Trial::refuse_unlisted(const Setting<std::string>& name, std::string_view what, std::string_view meant,
                            bool is_certain) {
  // A kubelet that has started with the name knows it, whatever our tables say.
  if (host.has_started && host.version && !is_listed_in_full()) return;
  if (is_certain || !meant.empty()) {
    refuse(name.origin, fmt::format("the kubelet has no such {}, and exits", what),
           meant.empty() ? "remove it" : fmt::format("write {}", meant));
  } else if (!verdict.doubt) {
    verdict.doubt = fmt::format("{}: coreward does not know that {}, but this kubelet may", name.origin, what);
  }
}

bool Trial::is_listed_in_full() const {
  return host.version && !host.version->is_patched && release >= kOldestKubelet && release <= kNewestListedInFull;
}

}  // namespace coreward
