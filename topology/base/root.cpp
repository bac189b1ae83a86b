#include "topology/base/root.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
constexpr int kReadFlags = O_RDONLY | O_NONBLOCK | O_NOCTTY;

// glibc has no wrapper for this system call.
Descriptor open_at(int directory, const std::string& path, int flags, std::uint64_t resolve) {
  open_how how{.flags = static_cast<unsigned>(flags | O_CLOEXEC), .mode = 0, .resolve = resolve};
  // The kernel answers EAGAIN, and asks for a retry, if anything on the machine is renamed while it resolves a "..".
  for (int retries = 1000;; --retries) {
    const auto fd = static_cast<int>(::syscall(SYS_openat2, directory, path.c_str(), &how, sizeof how));
    if (fd >= 0 || errno != EAGAIN || retries == 0) return Descriptor(fd);
  }
}

bool is_directory(int folder, const dirent& entry) {
  if (entry.d_type != DT_UNKNOWN) return entry.d_type == DT_DIR;
  struct stat status {};
  return ::fstatat(folder, entry.d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
}

}  // namespace

bool is_absent(const Error& error) { return error.error_number == ENOENT || error.error_number == ENOTDIR; }

tl::expected<std::string, int> read_to_end(const Descriptor& file, std::size_t limit, ssize_t last_read_below) {
  std::string content;
  std::array<char, 16384> buffer;
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(file.get(), buffer.data(), buffer.size()));
    if (count < 0) return tl::unexpected(errno);
    content.append(buffer.data(), static_cast<std::size_t>(count));
    if (content.size() > limit) return tl::unexpected(EFBIG);
    if (count < last_read_below) return content;
  }
}

Result<Root> Root::open(const std::string& directory) {
  Descriptor descriptor = open_at(AT_FDCWD, directory, O_PATH | O_DIRECTORY, 0);
  // Some seccomp filters answer EPERM to a system call that they do not know.
  if (!descriptor && (errno == ENOSYS || errno == EPERM))
    return system_failure("reading a capture needs openat2; use Linux 5.6 or later, and allow it in any sandbox");
  if (!descriptor) return system_failure("cannot open the folder " + in_quotes(directory), errno);
  Root root;
  root.name_ = directory.substr(0, directory.find_last_not_of('/') + 1);
  root.directory_ = std::make_shared<const Descriptor>(std::move(descriptor));
  return root;
}

std::string Root::display(std::string_view path) const { return printable(name_ + std::string(path)); }

Result<Descriptor> Root::open_path(const std::string& path, int flags) const {
  if (path.find('\0') != std::string::npos) return system_failure("cannot read " + display(path), EINVAL);
  if (tree_ != nullptr) return system_failure("cannot open " + display(path), ENOENT);
  // The kernel needs no "." here, but qemu-user makes up its own content for an absolute path such as /proc/self/smaps.
  Descriptor file = is_live()
                        ? Descriptor(::open(path.c_str(), flags | O_CLOEXEC))
                        : open_at(directory_->get(), path.starts_with('/') ? "." + path : path, flags, RESOLVE_IN_ROOT);
  if (file) return file;
  const int error_number = errno;
  return system_failure("cannot read " + display(path), error_number);
}

Root Root::recorded_in(Recording& recording) const {
  Root root = *this;
  root.recording_ = &recording;
  return root;
}

Result<std::string> Root::read(const std::string& path, std::size_t limit, bool* is_read_only) const {
  if (tree_ != nullptr) return tree_->read(path);
  if (recording_ == nullptr) return read_uncached(path, limit, is_read_only);
  // A file that was only seen is recorded as empty.
  if (const auto known = recording_->find(path); known != recording_->end() && !known->second.value_or("").empty()) {
    if (is_read_only != nullptr) (void)read_uncached(path, limit, is_read_only);
    return *known->second;
  }
  std::string content = TRY(read_uncached(path, limit, is_read_only));
  (*recording_)[path] = content;
  return content;
}

Result<std::string> Root::read_uncached(const std::string& path, std::size_t limit, bool* is_read_only) const {
  const Descriptor file = TRY(open_path(path, kReadFlags));
  // One pass reads hundreds of attributes and masks, so it skips the fstat and the final empty read for them.
  // None is a pipe or a device, and the kernel returns them a page at a time, so a much shorter read is the last.
  constexpr ssize_t kWholeAttribute = 1024;
  const bool is_attribute =
      is_live() && (path.starts_with("/sys/") || path.starts_with("/proc/sys/") || path.starts_with("/proc/irq/"));
  struct stat status {};
  if ((!is_attribute || is_read_only != nullptr) && (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode))) {
    return system_failure(fmt::format("cannot read {}: it is not a regular file", display(path)));
  }
  if (is_read_only != nullptr) *is_read_only = (status.st_mode & S_IWUSR) == 0;
  // The same holds for a small file that tells its size, which those in /proc do not.
  const bool is_small = is_capture() && status.st_size > 0 && status.st_size < kWholeAttribute;
  tl::expected<std::string, int> content = read_to_end(file, limit, is_attribute || is_small ? kWholeAttribute : 1);
  if (content) return *std::move(content);
  const std::string excess = content.error() == EFBIG ? fmt::format(" past its limit of {}B", human_bytes(limit)) : "";
  return system_failure("cannot read " + display(path) + excess, content.error());
}

Result<std::optional<std::string>> Root::read_if_present(const std::string& path, std::size_t limit) const {
  return if_present(read(path, limit));
}

std::optional<std::string> Root::attribute(const std::string& path) const {
  const Result<std::string> content = read(path);
  if (!content) return std::nullopt;
  return std::string(trim(*content));
}

Result<std::vector<DirectoryEntry>> Root::list(const std::string& path) const {
  if (tree_ != nullptr) return tree_->list(path);
  Descriptor directory = TRY(open_path(path, O_RDONLY | O_DIRECTORY));
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::fdopendir(directory.get()), ::closedir);
  if (!stream) return system_failure("cannot list " + display(path), ENOMEM);
  const int folder = directory.release();
  std::vector<DirectoryEntry> entries;
  while (const dirent* entry = ::readdir(stream.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") entries.push_back({std::string(name), is_directory(folder, *entry)});
  }
  std::ranges::sort(entries, {}, &DirectoryEntry::name);
  if (recording_ == nullptr) return entries;
  recording_->try_emplace(path);
  // Files in /proc and /sys are recorded only when read: there are many, and their mere existence tells us nothing.
  const bool is_kernel_folder = path.starts_with("/proc") || path.starts_with("/sys");
  for (const DirectoryEntry& entry : entries) {
    if (entry.is_directory || !is_kernel_folder)
      recording_->try_emplace(path + "/" + entry.name,
                              entry.is_directory ? std::nullopt : std::optional<std::string>(""));
  }
  return entries;
}

Result<std::vector<DirectoryEntry>> Root::list_if_present(const std::string& path) const {
  return TRY(if_present(list(path))).value_or(std::vector<DirectoryEntry>());
}

Result<std::vector<std::string>> Root::list_folders(const std::string& path) const {
  std::vector<std::string> names;
  // Most cgroups have dozens of files and no child, which their link count tells without a listing.
  struct stat status {};
  if (is_live() && recording_ == nullptr && path.starts_with("/sys/fs/cgroup/") && ::stat(path.c_str(), &status) == 0 &&
      status.st_nlink == 2)
    return names;
  for (DirectoryEntry& entry : TRY(list(path))) {
    if (entry.is_directory) names.push_back(std::move(entry.name));
  }
  return names;
}

Result<std::chrono::system_clock::time_point> Root::modified(const std::string& path) const {
  if (tree_ != nullptr && tree_->exists(path)) return std::chrono::system_clock::time_point();
  const Descriptor file = TRY(open_path(path, O_PATH));
  struct stat status {};
  if (::fstat(file.get(), &status) != 0) return system_failure("cannot examine " + display(path), errno);
  if (recording_ != nullptr)
    recording_->try_emplace(path, S_ISDIR(status.st_mode) ? std::nullopt : std::optional<std::string>(""));
  // A live node uses ctime, because `cp -p`, `mv` and package managers leave an old mtime. A capture keeps only mtime.
  const timespec& time = is_live() ? status.st_ctim : status.st_mtim;
  return std::chrono::system_clock::time_point(std::chrono::seconds(time.tv_sec) +
                                               std::chrono::nanoseconds(time.tv_nsec));
}

bool Root::exists(const std::string& path) const {
  if (tree_ != nullptr) return tree_->exists(path);
  if (!is_live() || recording_ != nullptr) return modified(path).has_value();
  // access() is one system call where modified() makes three, and each pass calls this often.
  return path.find('\0') == std::string::npos && ::access(path.c_str(), F_OK) == 0;
}

}  // namespace coreward
