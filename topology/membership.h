#pragma once

#include <string>
#include <string_view>

namespace coreward {

// A process's cgroup. On v1 it has one for each controller. The root cgroup's path is "".
struct Membership {
  std::string path;  // the cgroup that names its unit or container
  std::string cpuset;
  std::string memory;
  std::string pids;

  std::string shown() const { return path.empty() ? "/" : path; }
  static Membership all_in(const std::string& path) {
    return {.path = path, .cpuset = path, .memory = path, .pids = path};
  }
};

// From /proc/PID/cgroup.
Membership parse_membership(std::string_view text);

}  // namespace coreward
