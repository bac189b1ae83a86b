#pragma once

#include <map>
#include <set>
#include <string>

#include "topology/base/descriptor.h"
#include "topology/base/error.h"

namespace coreward {

// Tells, through inotify, when one of a set of paths appears, goes or is written. The paths need not exist: each
// folder on the way to one is watched for the next name.
class Watcher {
 public:
  enum class Kind {
    kFiles,    // a write counts when the file is closed, and a path that is a folder stands for all in it
    kCgroups,  // a write counts at once, and a path stands only for itself
  };

  static Result<Watcher> create(Kind kind);

  int fd() const { return inotify_.get(); }

  // Replaces the watched paths. Returns true if a folder is newly watched, since it may have changed before that.
  Result<bool> watch(const std::set<std::string>& paths);
  // Reads the queued events, and returns whether any concerns a watched path.
  bool drain();

 private:
  using Names = std::set<std::string, std::less<>>;

  Kind kind_ = Kind::kFiles;
  Descriptor inotify_;
  std::map<int, Names> names_;  // by watch; "" stands for any name
};

}  // namespace coreward
