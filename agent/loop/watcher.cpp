#include "agent/loop/watcher.h"

#include <array>
#include <cerrno>
#include <cstring>

#include <sys/inotify.h>

#include "topology/base/path.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::uint32_t kCreateOrDelete = IN_CREATE | IN_DELETE | IN_MOVED_TO | IN_MOVED_FROM;

struct FolderWatch {
  std::uint32_t events = kCreateOrDelete;
  std::set<std::string> names;
};

std::map<std::string, FolderWatch> by_folder(const std::set<std::string>& paths, Watcher::Kind kind) {
  const std::uint32_t written = kind == Watcher::Kind::kCgroups ? IN_MODIFY : IN_CLOSE_WRITE | IN_ATTRIB;
  std::map<std::string, FolderWatch> folders;
  for (const std::string& path : paths) {
    for (const std::string& level : levels_of(path))
      folders[parent_of(level)].names.insert(level.substr(level.rfind('/') + 1));
    folders[parent_of(path)].events |= written;
    if (kind == Watcher::Kind::kCgroups) continue;
    folders[path].events |= written;
    folders[path].names.insert("");
  }
  return folders;
}

}  // namespace

Result<Watcher> Watcher::create(Kind kind) {
  Watcher watcher;
  watcher.kind_ = kind;
  watcher.inotify_ = Descriptor(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (watcher.inotify_) return watcher;
  const int error_number = errno;
  return system_failure("cannot use inotify (is fs.inotify.max_user_instances too low?)", error_number);
}

Result<bool> Watcher::watch(const std::set<std::string>& paths) {
  std::map<int, Names> now;
  Result<bool> grew = false;
  for (const auto& [folder, wanted] : by_folder(paths, kind_)) {
    // A link can make two paths lead to one folder, so IN_MASK_ADD keeps the events that the other path asked for.
    const int watch =
        ::inotify_add_watch(fd(), folder.empty() ? "/" : folder.c_str(), wanted.events | IN_ONLYDIR | IN_MASK_ADD);
    if (watch >= 0) {
      now[watch].insert(wanted.names.begin(), wanted.names.end());
      if (grew && !names_.contains(watch)) grew = true;
    } else if (const int error_number = errno; error_number != ENOENT && error_number != ENOTDIR) {
      grew = system_failure("cannot watch " + printable(folder) + " (is fs.inotify.max_user_watches too low?)",
                            error_number);
    }
  }
  // The kernel keeps a removed cgroup in memory for as long as it is watched, so unused watches must be removed.
  for (const auto& [watch, names] : names_) {
    if (!now.contains(watch)) ::inotify_rm_watch(fd(), watch);
  }
  names_ = std::move(now);
  return grew;
}

bool Watcher::drain() {
  // The reads are limited, so that a process that writes in a tight loop cannot block the event loop.
  constexpr int kMostReads = 16;
  std::array<char, 16384> buffer;
  bool concerned = false;
  for (int reads = 0; reads < kMostReads; ++reads) {
    const ssize_t size = ::read(fd(), buffer.data(), buffer.size());
    if (size <= 0) break;
    for (const char* next = buffer.data(); next < buffer.data() + size;) {
      inotify_event event{};
      std::memcpy(&event, next, sizeof event);
      const std::string_view name = event.len == 0 ? "" : next + sizeof event;
      next += sizeof event + event.len;
      const auto watch = names_.find(event.wd);
      const bool wanted = watch != names_.end() && (watch->second.contains(name) || watch->second.contains(""));
      concerned = concerned || wanted || (event.mask & IN_Q_OVERFLOW) != 0;
    }
  }
  return concerned;
}

}  // namespace coreward
