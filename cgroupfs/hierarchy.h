#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "policy/kind.h"
#include "topology/base/path.h"
#include "topology/base/root.h"

namespace coreward {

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
  const KindRow& row(Kind kind) const { return row_of(kind, version_); }
  // Of one of a cgroup's files.
  std::string path(Kind kind, std::string_view cgroup) const {
    return folder(row(kind).controller, cgroup) + "/" + row(kind).file;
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

// Whether cgroup v2 is mounted with memory_recursiveprot, under which a cgroup's memory.min covers its children too.
Result<bool> has_recursive_floors(const Root& root);

// These three take a file or cgroup that is gone for an empty one, and fail on any other error.
// Trimmed, and nothing if it is gone.
Result<std::optional<std::string>> read_cgroup_file(const Root& root, const std::string& path);
Result<std::vector<std::string>> child_folders(const Root& root, const std::string& folder);
// The ids in `file`, such as "tasks", of this folder alone or with all below it.
enum class Reach { kFolder, kSubtree };
Result<std::vector<int>> read_ids(const Root& root, const std::string& folder, const char* file, Reach reach);

bool cgroup_is_gone(const Error& error);

}  // namespace coreward
