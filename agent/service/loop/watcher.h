#pragma once

#include <map>
#include <set>
#include <string>

#include "topology/base/descriptor.h"
#include "topology/base/error.h"

namespace coreward {

// Tells, through inotify, when one of a set of paths appears, goes or is written. The paths need not exist: each
// folder on the way to one is watched for the next name. Pods use up the same inotify limits as we do, so while inotify
// cannot be had, the paths are polled.
class Watcher {
 public:
  enum class Kind {
    kFiles,    // a write counts when the file is closed, and a path that is a folder stands for all in it
    kCgroups,  // a write counts at once, and a path stands only for itself
  };

  static Result<Watcher> create(Kind kind);

  int fd() const { return ready_.get(); }

  // Replaces the watched paths. Returns true if a folder is newly watched, since it may have changed before that.
  // An error says why the paths are polled.
  Result<bool> watch(const std::set<std::string>& paths);
  // Reads the queued events, and returns whether any concerns a watched path.
  bool drain();

 private:
  using Names = std::set<std::string, std::less<>>;

  Result<bool> add_watches(const std::set<std::string>& paths);
  bool read_events();
  void set_polled(const std::set<std::string>& paths);
  bool poll();

  Kind kind_ = Kind::kFiles;
  Descriptor ready_;  // an epoll instance, readable when one of the next two is
  Descriptor inotify_;
  Descriptor poll_timer_;
  std::map<int, Names> names_;                       // by watch; "" stands for any name
  std::map<std::string, std::string> fingerprints_;  // of the polled paths
};

}  // namespace coreward
