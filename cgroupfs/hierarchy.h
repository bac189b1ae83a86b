#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "policy/attribute.h"
#include "topology/base/path.h"
#include "topology/base/root.h"

namespace coreward {

using Controllers = std::set<Controller>;

const char* name_of(Controller controller);
std::string names_of(const Controllers& controllers);
// Those that a cgroup.controllers file lists.
Controllers parse_controllers(std::string_view list);

// Where a node's cgroups are mounted.
class Hierarchy {
 public:
  // A root with no cgroup tree reads as v2 with no controller. So does one whose tree could not be read, and then
  // `is_known` fails.
  static Hierarchy detect(const Root& root);

  const Result<void>& is_known() const { return is_known_; }
  CgroupVersion version() const { return version_; }
  bool is_v1() const { return version_ == CgroupVersion::kV1; }
  // "v1", "hybrid" or "v2".
  const char* layout() const { return is_v1() ? (hybrid_ ? "hybrid" : "v1") : "v2"; }
  const Controllers& controllers() const { return controllers_; }
  bool has(Controller controller) const { return controllers_.contains(controller); }

  // On v1 the controller must be one that it has. The root cgroup's path is "".
  std::string folder(Controller controller, std::string_view cgroup) const;
  std::string path(const AttributeFile& file, std::string_view cgroup) const {
    return folder(file.controller, cgroup) + "/" + file.name;
  }
  // Each folder that stands for the cgroup: one on v2, one a mount on v1.
  std::vector<std::string> folders(std::string_view cgroup) const;
  // v1: where the same hierarchies, or parts of them, are mounted once more.
  const std::vector<std::string>& extra_mounts() const { return extra_mounts_; }
  // False where the mount table did not tell, and the folders' names had to.
  bool knows_mounts() const { return knows_mounts_; }

 private:
  static Result<Hierarchy> read(const Root& root);

  Result<void> is_known_;
  CgroupVersion version_ = CgroupVersion::kV2;
  bool hybrid_ = false;
  bool knows_mounts_ = true;
  Controllers controllers_;
  std::map<Controller, std::string> mounts_;
  std::vector<std::string> extra_mounts_;
};

bool cgroup_is_gone(const Error& error);

}  // namespace coreward
