#include "agent/state/annotations_file.h"

#include "cgroupfs/state_json.h"

namespace coreward {
namespace {

constexpr int kAnnotationsVersion = 1;

Result<AnnotationsByPod> parse_annotations(std::string_view text) {
  return parse_state(text, kAnnotationsVersion, [](const Json& json, int /*version*/) -> Result<AnnotationsByPod> {
    return json.at("pods").get<AnnotationsByPod>();
  });
}

}  // namespace

std::string format_annotations(const AnnotationsByPod& annotations) {
  return format_state({{"pods", annotations}}, kAnnotationsVersion);
}

Result<AnnotationsByPod> load_annotations(const Root& root) {
  return TRY(load_state(root, kAnnotationsFile, parse_annotations)).value_or(AnnotationsByPod());
}

}  // namespace coreward
