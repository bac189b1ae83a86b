#pragma once

#include <string>
#include <string_view>

#include "policy/settings.h"
#include "topology/error.h"

namespace coreward {

// A KubeletConfiguration document. Equal settings give the same bytes.
std::string to_kubelet_json(const KubeletSettings& settings);

// Reads a document as a kubelet reads its --config file. Errors and the settings' origins start with `origin`.
Result<KubeletSettings> from_kubelet_json(std::string_view text, const std::string& origin);

}  // namespace coreward
