#pragma once

#include <optional>
#include <span>
#include <string>

#include "policy/kubelet/start.h"
#include "topology/base/root.h"

namespace coreward {

// The version of the first of these packages that dpkg has installed, without its epoch.
std::optional<std::string> packaged_version(const Root& root, std::span<const char* const> packages);

// The release of Kubernetes that was built into this program, which is read and not run. Nothing if it tells none.
std::optional<KubeletVersion> version_in_program(const Root& root, const std::string& path);
std::optional<KubeletVersion> version_of_kubelet_package(const Root& root);

}  // namespace coreward
