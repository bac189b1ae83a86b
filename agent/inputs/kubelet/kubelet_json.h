#pragma once

#include <string>
#include <string_view>

#include "agent/inputs/kubelet/kubelet_flags.h"
#include "policy/settings.h"
#include "topology/base/error.h"

namespace coreward {

// A KubeletConfiguration document. Equal settings give the same bytes. Bytes that are not UTF-8 become U+FFFD.
std::string to_kubelet_json(const KubeletSettings& settings);

// Reads a document as a kubelet reads its --config file. Errors and the settings' origins start with `origin`.
Result<KubeletSettings> from_kubelet_json(std::string_view text, const std::string& origin);

// What a kubelet with these settings and flags would start with, given one more drop-in.
Result<KubeletSettings> with_drop_in(const KubeletSettings& settings, const TextFile& drop_in,
                                     const std::vector<KubeletFlag>& flags);

}  // namespace coreward
