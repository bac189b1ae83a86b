#include "agent/service/events/watcher.h"

#include <cerrno>
#include <utility>

#include <fmt/core.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "topology/base/path.h"
#include "topology/base/root.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::uint32_t kCreateOrDelete = IN_CREATE | IN_DELETE | IN_MOVED_TO | IN_MOVED_FROM;
constexpr const char* kAbsent = "absent";
constexpr std::chrono::seconds kPollInterval{1};

struct FolderWatch {
  std::uint32_t events = kCreateOrDelete;
  std::set<std::string, std::less<>> names;
};

std::map<std::string, FolderWatch> by_folder(const std::set<std::string>& paths, Watcher::Paths kind) {
  const std::uint32_t written = kind == Watcher::Paths::kCgroups ? IN_MODIFY : IN_CLOSE_WRITE | IN_ATTRIB;
  std::map<std::string, FolderWatch> folders;
  for (const std::string& path : paths) {
    for (const std::string& level : levels_of(path))
      folders[parent_of(level)].names.insert(level.substr(level.rfind('/') + 1));
    folders[parent_of(path)].events |= written;
    if (kind == Watcher::Paths::kCgroups) continue;
    folders[path].events |= written;
    folders[path].names.insert("");
  }
  return folders;
}

// A text that changes when the path appears, goes, is replaced or is written. It is never empty.
std::string fingerprint(const std::string& path, Watcher::Paths kind) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return kAbsent;
  std::string inode = std::to_string(status.st_ino);
  // The times of a cgroup's folder and files do not follow what is written there.
  if (kind == Watcher::Paths::kCgroups && S_ISDIR(status.st_mode)) return inode;
  if (kind == Watcher::Paths::kCgroups && S_ISREG(status.st_mode)) return inode + " " + Root().read(path).value_or("");
  return fmt::format("{} {} {}.{}", inode, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

std::string fingerprint_with_entries(const std::string& path, Watcher::Paths kind) {
  std::string text = fingerprint(path, kind);
  // A path that ends in a slash stands for the cgroups in it.
  for (const std::string& child : path.ends_with('/') ? Root().subdirectories(path) : std::vector<std::string>())
    text += " " + fingerprint(path + child, kind);
  if (kind == Watcher::Paths::kCgroups || text == kAbsent) return text;
  for (const DirectoryEntry& entry : Root().list(path).value_or(std::vector<DirectoryEntry>()))
    text += " " + fingerprint(path + "/" + entry.name, kind);
  return text;
}

}  // namespace

Result<std::unique_ptr<Watcher>> Watcher::create(EventLoop& loop, Paths kind, std::function<void()> on_change) {
  EventLoop inner = TRY(EventLoop::create(EventLoop::Watchdog::kLeave));
  std::unique_ptr<Watcher> watcher(new Watcher(kind, std::move(inner)));
  Watcher* const self = watcher.get();
  self->inner_events_ = TRY(loop.on_readable(self->inner_.fd(), [self] {
    if (self->drain()) self->on_change_();
  }));
  self->poll_timer_ = TRY(loop.timer([self] {
    if (self->poll()) self->on_change_();
  }));
  self->late_timer_ = TRY(loop.timer(on_change));
  self->on_change_ = std::move(on_change);
  self->set_slow(false);
  return watcher;
}

void Watcher::set_slow(bool is_slow) {
  using namespace std::chrono_literals;
  if (std::exchange(is_slow_, is_slow) != is_slow) inner_events_.limit_rate(is_slow ? 1000ms : 200ms, is_slow ? 1 : 20);
}

// A new polled path has no fingerprint yet, so the first look reports it: it may have changed before it was watched.
Result<bool> Watcher::watch(const std::set<std::string>& paths) {
  const bool was_polling = !fingerprints_.empty();
  const Result<bool> grew = watch_folders(paths);
  std::erase_if(fingerprints_, [&](const auto& entry) { return grew || !paths.contains(entry.first); });
  // sd-event keeps each new folder open until its loop has run.
  if (grew && *grew && drain()) late_timer_.fire_within({});
  if (grew) return *grew || was_polling;
  for (const std::string& path : paths) fingerprints_.try_emplace(path);
  poll_timer_.fire_within(kPollInterval);
  return within("looking for changes by polling", grew.error());
}

// The events are counted, so that a process that writes in a tight loop cannot block the outer loop.
bool Watcher::drain() {
  constexpr int kMostEvents = 64;
  int events = 0;
  while (events < kMostEvents && inner_.run_once()) ++events;
  return std::exchange(is_concerned_, false) || events == kMostEvents;
}

Result<bool> Watcher::watch_folders(const std::set<std::string>& paths) {
  // The kernel keeps a removed cgroup in memory for as long as it is watched, so unused watches end with `earlier`.
  auto earlier = std::exchange(folders_, {});
  std::erase_if(earlier, [](const auto& entry) { return entry.second.is_gone; });
  Result<bool> grew = false;
  for (auto& [path, wanted] : by_folder(paths, kind_)) {
    const std::string folder = path.empty() ? "/" : path;
    struct stat status {};
    if (::stat(folder.c_str(), &status) == 0 ? !S_ISDIR(status.st_mode) : errno == ENOENT || errno == ENOTDIR) continue;
    const std::tuple key(folder, std::uint64_t{status.st_ino}, wanted.events);
    const bool is_new = !folders_.insert(earlier.extract(key)).inserted;
    Folder& watched = folders_[key];
    watched.names = std::move(wanted.names);
    if (!is_new) continue;
    watched.handler = [this, &watched](const inotify_event& event) {
      watched.is_gone = watched.is_gone || (event.mask & IN_IGNORED) != 0;
      // A cgroup's counters, such as memory.events, may change all the time.
      const bool is_any = watched.names.contains("") && (event.mask & IN_MODIFY) == 0;
      is_concerned_ = is_concerned_ || (event.mask & IN_Q_OVERFLOW) != 0 || is_any ||
                      (event.len > 0 && watched.names.contains(std::string_view(event.name)));
    };
    Result<EventSource> source = inner_.on_folder(folder, wanted.events | IN_ONLYDIR, watched.handler);
    watched.is_gone = !source;
    if (source) {
      watched.source = *std::move(source);
    } else if (!is_absent(source.error())) {
      const int error_number = source.error().error_number;
      grew = system_failure(fmt::format("cannot watch {} (is fs.inotify.max_user_{} too low?)", printable(folder),
                                        error_number == EMFILE ? "instances" : "watches"),
                            error_number);
    }
    if (grew) grew = true;
  }
  return grew;
}

bool Watcher::poll() {
  if (!fingerprints_.empty()) poll_timer_.fire_within(kPollInterval);
  bool has_changed = false;
  for (auto& [path, last] : fingerprints_) {
    std::string now = fingerprint_with_entries(path, kind_);
    has_changed = has_changed || now != last;
    last = std::move(now);
  }
  return has_changed;
}

}  // namespace coreward
