#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>

#include "agent/service/events/event_loop.h"

namespace coreward {

// Calls a handler when one of a set of paths appears, goes or is written. The paths need not exist: each folder on the
// way to one is watched for the next name. Pods use up the same inotify limits as we do, so while inotify cannot be
// had, the paths are polled.
class Watcher {
 public:
  enum class Paths {
    kFiles,    // a write counts when the file is closed, and a path that is a folder stands for all in it
    kCgroups,  // a write counts at once, and a path stands only for itself
  };

  static Result<std::unique_ptr<Watcher>> create(EventLoop& loop, Paths kind, std::function<void()> on_change);

  // Replaces the watched paths. Returns true if a folder is newly watched, since it may have changed before that.
  // An error says why the paths are polled.
  Result<bool> watch(const std::set<std::string>& paths);
  // Takes the queued events now, and returns whether any concerns a watched path.
  bool drain();
  // While it is slow, it looks at its events only once a second.
  void set_slow(bool is_slow);

 private:
  struct Folder {
    std::set<std::string, std::less<>> names;  // "" stands for any
    bool is_gone = false;
    EventLoop::FolderHandler handler;
    EventSource source;
  };

  Watcher(Paths kind, EventLoop folders) : kind_(kind), inner_(std::move(folders)) {}
  Result<bool> watch_folders(const std::set<std::string>& paths);
  bool poll();

  const Paths kind_;
  // sd-event drops the events of an inotify source that is over its rate. So these have a loop of their own, and the
  // outer loop limits the rate at which it looks at that one.
  EventLoop inner_;
  std::map<std::tuple<std::string, std::uint64_t, std::uint32_t>, Folder> folders_;  // by path, inode and mask
  EventSource inner_events_;
  EventSource poll_timer_;
  EventSource late_timer_;  // tells of the events that `watch` has taken
  std::function<void()> on_change_;
  std::map<std::string, std::string> fingerprints_;  // of the polled paths
  bool is_concerned_ = false;
  bool is_slow_ = true;
};

}  // namespace coreward
