#include "agent/inputs/manifests/tuning_annotations.h"

#include <algorithm>

#include <fmt/core.h>

#include "agent/inputs/formats/spelling.h"
#include "policy/quiet/tuning.h"

namespace coreward {
namespace {

// Besides a few wrong letters, people leave the domain out, or put it first as in other annotations.
std::optional<std::string_view> annotation_meant_by(std::string_view key) {
  // CRI-O's other annotations, such as cpu-shared.crio.io, are further from ours than this.
  constexpr std::size_t kMostEdits = 4;
  const std::string lower = lower_case(key);
  const auto distance = [&](std::string_view known) {
    const std::string_view name = known.substr(0, known.find('.'));
    const bool has_name = lower == name || (has_part(lower, name) && has_part(lower, "cri"));
    return has_name ? 0 : edit_distance(key.substr(0, key.find('/')), known);
  };
  const std::string_view nearest = std::ranges::min(kTuningAnnotations, {}, distance);
  return distance(nearest) <= kMostEdits ? std::optional(nearest) : std::nullopt;
}

}  // namespace

std::optional<Reason> slip_in_tuning_annotation(std::string_view key, std::string_view value,
                                                const std::vector<std::string>& containers) {
  constexpr const char* kId = "misspelt-annotation";
  if (!TuningRequest::is_annotation(key)) {
    const std::optional<std::string_view> meant = annotation_meant_by(key);
    if (!meant) return std::nullopt;
    return Reason{kId, fmt::format("the annotation {} is misspelt, and has no effect", in_quotes(key)),
                  fmt::format("write {}", *meant)};
  }
  const std::size_t slash = key.find('/');
  if (slash != std::string_view::npos && !containers.empty() && !is_among(containers, key.substr(slash + 1)))
    return Reason{kId, fmt::format("the annotation {} names no container of the pod", in_quotes(key)),
                  "end it in one of: " + printable(comma_separated(containers))};
  if (const std::optional<std::string> fault = fault_in_tuning_value(key, value))
    return Reason{kId, fmt::format("in the annotation {}, {}", in_quotes(key), *fault), "correct the value"};
  return std::nullopt;
}

}  // namespace coreward
