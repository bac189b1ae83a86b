#include "topology/kernel_version.h"

#include "topology/base/text.h"

namespace coreward {

std::optional<KernelVersion> read_kernel_version(const Root& root) {
  const std::string release = root.attribute("/proc/sys/kernel/osrelease").value_or("");
  const std::vector<std::string_view> parts = split(split(release, '-').front(), '.');
  const std::optional<int> major = parse_integer<int>(parts[0]);
  const std::optional<int> minor = parts.size() > 1 ? parse_integer<int>(parts[1]) : std::nullopt;
  return major && minor ? std::optional(KernelVersion(*major, *minor)) : std::nullopt;
}

}  // namespace coreward
