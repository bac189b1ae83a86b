#include "cgroupfs/hierarchy.h"

#include <algorithm>
#include <cerrno>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kStandardMount = "/sys/fs/cgroup";
// A node with thousands of containers has a long mount table.
constexpr std::size_t kLongestMountTable = std::size_t{64} << 20;

// The kernel writes a space, a tab, a newline or a backslash as a backslash and three octal digits.
std::string unescaped_mount_path(std::string_view field) {
  std::string path;
  while (!field.empty()) {
    const auto byte =
        field.front() == '\\' && field.size() >= 4 ? parse_integer<unsigned char>(field.substr(1, 3), 8) : std::nullopt;
    path += byte ? static_cast<char>(*byte) : field.front();
    field.remove_prefix(byte ? 4 : 1);
  }
  return path;
}

// 2 for /sys/fs/cgroup/cpu,cpuacct and its like, 1 for another place there, and 0 for any other.
int nearness_to_standard(std::string_view point, Controller controller) {
  const std::string prefix = std::string(kStandardMount) + "/";
  if (!point.starts_with(prefix)) return 0;
  const std::vector<std::string_view> names = split(point.substr(prefix.size()), ',');
  return std::find(names.begin(), names.end(), name_of(controller)) != names.end() ? 2 : 1;
}

// Containers mount the same trees again, whole or in part: only a mount of the root counts, at the usual place if any.
std::map<Controller, std::string> v1_mounts(std::string_view mountinfo, std::vector<std::string>& extra) {
  std::map<Controller, std::string> mounts;
  for (const std::string_view line : split(mountinfo, '\n')) {
    const std::vector<std::string_view> fields = split(line, ' ');
    const auto dash = std::find(fields.begin(), fields.end(), "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 4 || dash[1] != "cgroup") continue;
    Controllers mounted;
    for (const std::string_view option : split(dash[3], ','))
      mounted.merge(parse_controllers(option == "name=systemd" ? "systemd" : option));
    const std::string point = unescaped_mount_path(fields[4]);
    if (!mounted.empty()) extra.push_back(point);
    if (fields[3] != "/") continue;
    for (const Controller controller : mounted) {
      std::string& mount = mounts[controller];
      if (mount.empty() || nearness_to_standard(point, controller) > nearness_to_standard(mount, controller))
        mount = point;
    }
  }
  // A second mount on top of the one in use is an extra too.
  std::set<std::string> in_use;
  for (const auto& [controller, mount] : mounts) in_use.insert(mount);
  std::erase_if(extra, [&](const std::string& point) { return in_use.erase(point) > 0; });
  return mounts;
}

}  // namespace

Hierarchy Hierarchy::detect(const Root& root) {
  Result<Hierarchy> hierarchy = read(root);
  if (hierarchy) return *std::move(hierarchy);
  Hierarchy unknown;
  unknown.is_known_ = within("the cgroup version and the controllers are unknown", hierarchy.error());
  return unknown;
}

Result<Hierarchy> Hierarchy::read(const Root& root) {
  Hierarchy hierarchy;
  if (const auto list = TRY(root.read_if_present(fmt::format("{}/cgroup.controllers", kStandardMount)))) {
    hierarchy.controllers_ = parse_controllers(*list);
    return hierarchy;
  }
  const std::optional<std::string> mount_table = TRY(root.read_if_present("/proc/self/mountinfo", kLongestMountTable));
  hierarchy.mounts_ = v1_mounts(mount_table.value_or(""), hierarchy.extra_mounts_);
  if (hierarchy.mounts_.empty()) {
    hierarchy.knows_mounts_ = false;
    for (const std::string& name :
         TRY(if_present(root.list_folders(kStandardMount))).value_or(std::vector<std::string>())) {
      Controllers mounted;
      for (const std::string_view part : split(name, ',')) mounted.merge(parse_controllers(part));
      for (const Controller controller : mounted)
        hierarchy.mounts_[controller] = fmt::format("{}/{}", kStandardMount, name);
    }
  }
  for (const auto& [controller, mount] : hierarchy.mounts_) hierarchy.controllers_.insert(controller);
  if (!hierarchy.mounts_.empty()) hierarchy.version_ = CgroupVersion::kV1;
  hierarchy.hybrid_ = root.exists(fmt::format("{}/unified", kStandardMount));
  return hierarchy;
}

std::string Hierarchy::folder(Controller controller, std::string_view cgroup) const {
  return std::string(is_v1() ? mounts_.at(controller) : kStandardMount).append(cgroup);
}

std::vector<std::string> Hierarchy::folders(std::string_view cgroup) const {
  if (!is_v1()) return {folder(Controller::kCpu, cgroup)};
  std::set<std::string> distinct;
  for (const Controller controller : controllers_) distinct.insert(folder(controller, cgroup));
  return {distinct.begin(), distinct.end()};
}

Result<bool> has_recursive_floors(const Root& root) {
  const std::string table = TRY(root.read_if_present("/proc/self/mountinfo", kLongestMountTable)).value_or("");
  // The option belongs to the one v2 hierarchy, so every mount of it shows the same.
  return std::ranges::any_of(split(table, '\n'), [](std::string_view line) {
    return has_part(line, " - cgroup2 ") && is_among(split(split(line, ' ').back(), ','), "memory_recursiveprot");
  });
}

Result<std::optional<std::string>> read_cgroup_file(const Root& root, const std::string& path) {
  const Result<std::string> text = root.read(path);
  if (text) return std::optional(std::string(trim(*text)));
  if (cgroup_is_gone(text.error())) return std::optional<std::string>();
  return Failure(text.error());
}

Result<std::vector<std::string>> child_folders(const Root& root, const std::string& folder) {
  Result<std::vector<std::string>> names = root.list_folders(folder);
  // A process that ends while its folder is open answers ESRCH.
  if (!names && (cgroup_is_gone(names.error()) || names.error().error_number == ESRCH)) return {};
  return names;
}

Result<std::vector<int>> read_ids(const Root& root, const std::string& folder, const char* file, Reach reach) {
  const Result<std::optional<std::string>> list = read_cgroup_file(root, folder + "/" + file);
  // A threaded cgroup has no list of processes, and its parent's has them.
  if (!list && list.error().error_number != EOPNOTSUPP) return Failure(list.error());
  const std::string text = list.value_or(std::nullopt).value_or("");
  std::vector<int> ids;
  for (const std::string_view word : words(text)) {
    // Written back, 0 would mean whoever writes it.
    if (const int id = parse_integer<int>(word).value_or(0); id > 0) ids.push_back(id);
  }
  if (reach == Reach::kFolder) return ids;
  for (const std::string& child : TRY(child_folders(root, folder)))
    std::ranges::copy(TRY(read_ids(root, fmt::format("{}/{}", folder, child), file, reach)), std::back_inserter(ids));
  return ids;
}

// One that goes while its file is open answers ENODEV.
bool cgroup_is_gone(const Error& error) { return is_absent(error) || error.error_number == ENODEV; }

}  // namespace coreward
