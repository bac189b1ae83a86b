#pragma once

#include <string>

#include "policy/quiet/tuning.h"
#include "topology/base/root.h"

// The annotations for tuning as the runtime sent them, misspelt ones too. Only `explain` reads them: containerd leaves
// a pod's annotations in no file that we could read.
namespace coreward {

inline constexpr const char* kAnnotationsFile = "/run/coreward/annotations.json";

std::string format_annotations(const AnnotationsByPod& annotations);
// Empty if there is no file.
Result<AnnotationsByPod> load_annotations(const Root& root);

}  // namespace coreward
