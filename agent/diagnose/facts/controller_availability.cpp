#include "agent/diagnose/facts/controller_availability.h"

#include <algorithm>

#include "topology/base/text.h"
#include "topology/kernel_command_line.h"
#include "topology/kernel_version.h"

namespace coreward {
namespace {

bool boot_argument_lists(const std::vector<BootArgument>& arguments, std::string_view name, std::string_view item) {
  return std::ranges::any_of(arguments, [&](const BootArgument& argument) {
    return argument.name == name && !argument.is_for_init && argument.value &&
           is_among(split(*argument.value, ','), item);
  });
}

// From Linux 6.12 these two can be built without their v1 files, and are then left out of /proc/cgroups.
bool may_be_unlisted(const Root& root, Controller controller) {
  if (controller != Controller::kMemory && controller != Controller::kCpuset) return false;
  const std::optional<KernelVersion> version = read_kernel_version(root);
  return !version || *version >= KernelVersion(6, 12);
}

}  // namespace

Availability read_availability(const Root& root, const Hierarchy& hierarchy, Controller controller) {
  const std::string_view name = name_of(controller);
  const std::vector<BootArgument> arguments = parse_kernel_command_line(root.attribute("/proc/cmdline").value_or(""));
  const bool is_no_v1 = hierarchy.is_v1() && (boot_argument_lists(arguments, "cgroup_no_v1", name) ||
                                              boot_argument_lists(arguments, "cgroup_no_v1", "all"));
  const std::optional<std::string> table = root.attribute("/proc/cgroups");
  for (const std::string_view line : table ? split(*table, '\n') : std::vector<std::string_view>()) {
    const std::vector<std::string_view> fields = words(line);
    if (fields.size() != 4 || fields[0] != name) continue;
    if (fields[3] == "0") return Availability::kDisabled;
    return is_no_v1                                 ? Availability::kDisabledForV1
           : fields[1] != "0" && !hierarchy.is_v1() ? Availability::kBoundToV1
                                                    : Availability::kUnknown;
  }
  if (table && !may_be_unlisted(root, controller)) return Availability::kNotBuilt;
  // Raspberry Pi's firmware adds cgroup_disable=, and its kernels accept cgroup_enable= to undo that.
  if (boot_argument_lists(arguments, "cgroup_disable", name) && !boot_argument_lists(arguments, "cgroup_enable", name))
    return Availability::kDisabled;
  return is_no_v1 ? Availability::kDisabledForV1 : table ? Availability::kUnlisted : Availability::kUnknown;
}

}  // namespace coreward
