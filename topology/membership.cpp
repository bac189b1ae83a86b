#include "topology/membership.h"

#include <initializer_list>
#include <map>

#include "topology/base/text.h"

namespace coreward {

Membership parse_membership(std::string_view text) {
  std::map<std::string_view, std::string_view> by_controller;
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    std::string_view path = line.substr(second + 1);
    // Seen from inside a cgroup namespace, a path may lead out of the mount.
    if (!path.starts_with('/') || path == "/" || (std::string(path) + "/").find("/../") != std::string::npos) path = "";
    for (const std::string_view name : split(line.substr(first + 1, second - first - 1), ','))
      by_controller[name] = path;
  }
  const auto path_for = [&](std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      if (const auto found = by_controller.find(name); found != by_controller.end()) return std::string(found->second);
    }
    return std::string();
  };
  return {.path = path_for({"name=systemd", "pids", ""}),
          .cpuset = path_for({"cpuset", ""}),
          .memory = path_for({"memory", ""}),
          .pids = path_for({"pids", ""})};
}

}  // namespace coreward
