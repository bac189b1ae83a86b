#include "agent/diagnose/checks/culprits.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward::culprits {
namespace {

using UseByName = std::map<std::string, std::uint64_t>;

// Names at most three, and none that is small beside the first.
void add_largest(const UseByName& uses, Kind kind, std::vector<std::string>& evidence) {
  std::vector<std::pair<std::string, std::uint64_t>> ranked(uses.begin(), uses.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& one) { return one.second; });
  for (std::size_t i = 0; i < ranked.size() && i < 3 && ranked[i].second > ranked[0].second / 5; ++i)
    evidence.push_back(fmt::format("{} {} {}", ranked[i].first,
                                   kind == Kind::kMemory ? "needs"
                                   : kind == Kind::kPids ? "has"
                                                         : "has had",
                                   amount_text(kind, ranked[i].second)));
}

}  // namespace

std::string amount_text(Kind kind, std::uint64_t amount) {
  if (kind == Kind::kMemory) return human_bytes(amount);
  return kind == Kind::kPids ? counted(amount, "task") : fmt::format("{} s of CPU time", amount);
}

void add_pods(const Facts& facts, Kind kind, std::vector<std::string>& evidence) {
  if (!facts.pods) return;
  UseByName uses;
  for (const SeenPod& pod : *facts.pods) uses[pod.label()] += pod.footprint.used(kind).value_or(0);
  add_largest(uses, kind, evidence);
}

void add_host(const NodeLoad& load, Kind kind, std::vector<std::string>& evidence, const std::string& top) {
  UseByName uses;
  // A parent comes before its children, and keeps only what they do not account for.
  for (const auto& [path, cgroup] : load.host) {
    if (!is_within(path, top)) continue;
    const std::uint64_t used = uses[path] = cgroup.used(kind).value_or(0);
    if (const auto parent = uses.find(parent_of(path)); parent != uses.end())
      parent->second -= std::min(parent->second, used);
  }
  uses.erase(top);
  add_largest(uses, kind, evidence);
}

}  // namespace coreward::culprits
