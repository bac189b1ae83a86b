#include "agent/service/loop/watcher.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include <fmt/core.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include "topology/base/path.h"
#include "topology/base/root.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::uint32_t kCreateOrDelete = IN_CREATE | IN_DELETE | IN_MOVED_TO | IN_MOVED_FROM;
constexpr const char* kAbsent = "absent";
constexpr timespec kPollInterval{.tv_sec = 1, .tv_nsec = 0};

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

// A text that changes when the path appears, goes, is replaced or is written. It is never empty.
std::string fingerprint(const std::string& path, Watcher::Kind kind) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return kAbsent;
  std::string inode = std::to_string(status.st_ino);
  // The times of a cgroup's folder and files do not follow what is written there.
  if (kind == Watcher::Kind::kCgroups && S_ISDIR(status.st_mode)) return inode;
  if (kind == Watcher::Kind::kCgroups && S_ISREG(status.st_mode)) return inode + " " + Root().read(path).value_or("");
  return fmt::format("{} {} {}.{}", inode, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

std::string fingerprint_with_entries(const std::string& path, Watcher::Kind kind) {
  std::string text = fingerprint(path, kind);
  // A path that ends in a slash stands for the cgroups in it.
  for (const std::string& child : path.ends_with('/') ? Root().subdirectories(path) : std::vector<std::string>())
    text += " " + fingerprint(path + child, kind);
  if (kind == Watcher::Kind::kCgroups || text == kAbsent) return text;
  for (const DirectoryEntry& entry : Root().list(path).value_or(std::vector<DirectoryEntry>()))
    text += " " + fingerprint(path + "/" + entry.name, kind);
  return text;
}

bool add_to_epoll(const Descriptor& epoll, const Descriptor& source) {
  epoll_event event{.events = EPOLLIN, .data = {}};
  return source && ::epoll_ctl(epoll.get(), EPOLL_CTL_ADD, source.get(), &event) == 0;
}

}  // namespace

Result<Watcher> Watcher::create(Kind kind) {
  Watcher watcher;
  watcher.kind_ = kind;
  watcher.ready_ = Descriptor(::epoll_create1(EPOLL_CLOEXEC));
  watcher.poll_timer_ = Descriptor(::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
  if (add_to_epoll(watcher.ready_, watcher.poll_timer_)) return watcher;
  const int error_number = errno;
  return system_failure("cannot watch files", error_number);
}

Result<bool> Watcher::watch(const std::set<std::string>& paths) {
  const bool was_polling = !fingerprints_.empty();
  const Result<bool> grew = add_watches(paths);
  set_polled(grew ? std::set<std::string>() : paths);
  if (!grew) return within("looking for changes by polling", grew.error());
  return *grew || was_polling;
}

bool Watcher::drain() {
  const bool has_event = read_events();
  return poll() || has_event;
}

Result<bool> Watcher::add_watches(const std::set<std::string>& paths) {
  if (!inotify_) {
    Descriptor inotify(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    if (!add_to_epoll(ready_, inotify)) {
      const int error_number = errno;
      return system_failure("cannot use inotify (is fs.inotify.max_user_instances too low?)", error_number);
    }
    inotify_ = std::move(inotify);
  }
  std::map<int, Names> now;
  Result<bool> grew = false;
  for (const auto& [folder, wanted] : by_folder(paths, kind_)) {
    // A link can make two paths lead to one folder, so IN_MASK_ADD keeps the events that the other path asked for.
    const int watch = ::inotify_add_watch(inotify_.get(), folder.empty() ? "/" : folder.c_str(),
                                          wanted.events | IN_ONLYDIR | IN_MASK_ADD);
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
    if (!now.contains(watch)) ::inotify_rm_watch(inotify_.get(), watch);
  }
  names_ = std::move(now);
  return grew;
}

bool Watcher::read_events() {
  // The reads are limited, so that a process that writes in a tight loop cannot block the event loop.
  constexpr int kMostReads = 16;
  std::array<char, 16384> buffer;
  bool concerned = false;
  for (int reads = 0; inotify_ && reads < kMostReads; ++reads) {
    const ssize_t size = ::read(inotify_.get(), buffer.data(), buffer.size());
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

// A new path has no fingerprint yet, so the first look reports it: it may have changed before it was watched.
void Watcher::set_polled(const std::set<std::string>& paths) {
  if (paths.empty() != fingerprints_.empty()) {
    const itimerspec ticks = paths.empty() ? itimerspec{} : itimerspec{kPollInterval, kPollInterval};
    ::timerfd_settime(poll_timer_.get(), 0, &ticks, nullptr);
  }
  std::erase_if(fingerprints_, [&](const auto& entry) { return !paths.contains(entry.first); });
  for (const std::string& path : paths) fingerprints_.try_emplace(path);
}

bool Watcher::poll() {
  if (fingerprints_.empty()) return false;
  std::uint64_t ticks = 0;
  [[maybe_unused]] const ssize_t size = ::read(poll_timer_.get(), &ticks, sizeof ticks);
  bool has_changed = false;
  for (auto& [path, last] : fingerprints_) {
    std::string now = fingerprint_with_entries(path, kind_);
    has_changed = has_changed || now != last;
    last = std::move(now);
  }
  return has_changed;
}

}  // namespace coreward
