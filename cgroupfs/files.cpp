#include "cgroupfs/files.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <thread>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

Failure failed_to(std::string_view action, const std::string& path, int error_number = errno) {
  return system_failure(fmt::format("cannot {} {}", action, printable(path)), error_number);
}

Result<void> replace_by_draft(const std::string& path, std::string_view content, bool lasts, mode_t mode) {
  // The draft's name is fixed, so repeated kills leave at most one stray file, and it says "coreward" because the
  // folder may be a user's. No two writers share a draft, since each file has one writer at a time.
  const std::filesystem::path target(path);
  const std::filesystem::path draft =
      target.parent_path() / fmt::format(".coreward-draft-{:08x}", fnv1a(target.filename().native()));
  ::unlink(draft.c_str());
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file) return failed_to("create", path);
  const auto give_up = [&](std::string_view action) {
    Failure failure = failed_to(action, path);
    ::unlink(draft.c_str());
    return failure;
  };
  struct stat earlier {};
  if (lasts && ::stat(path.c_str(), &earlier) == 0 &&
      (::fchown(file.get(), earlier.st_uid, earlier.st_gid) != 0 || ::fchmod(file.get(), earlier.st_mode & 07777) != 0))
    return give_up("keep the mode of");
  while (!content.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(file.get(), content.data(), content.size()));
    if (count < 0) return give_up("write");
    content.remove_prefix(static_cast<std::size_t>(count));
  }
  if (lasts && ::fsync(file.get()) != 0) return give_up("save");
  if (::rename(draft.c_str(), path.c_str()) != 0) return give_up("replace");
  return {};
}

}  // namespace

Result<void> write_attribute(const std::string& path, std::string_view value) {
  const std::string action = fmt::format("write {} to", in_quotes(value));
  // The kernel ignores a write of zero bytes, so an empty value needs the newline.
  const std::string line = std::string(value) + '\n';
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file || TEMP_FAILURE_RETRY(::write(file.get(), line.data(), line.size())) < 0) return failed_to(action, path);
  return {};
}

Result<void> make_folder(const std::string& path) {
  // The mode is 0777 less the umask, so each program's main() masks out writing by the group and by others.
  std::error_code error;
  if (!path.empty()) std::filesystem::create_directories(path, error);
  if (error) return failed_to("create", path, error.value());
  return {};
}

Result<void> remove_path(const std::string& path) {
  std::error_code error;
  std::filesystem::remove(path, error);
  if (error) return failed_to("remove", path, error.value());
  return {};
}

Result<void> replace_file(const std::string& path, std::string_view content) {
  return replace_by_draft(path, content, /*lasts=*/false, 0644);
}

Result<void> replace_lasting_file(const std::string& path, const std::optional<std::string>& content, mode_t mode) {
  std::error_code error;
  const std::filesystem::path target =
      content ? std::filesystem::weakly_canonical(path, error) : std::filesystem::path(path);
  if (error) return failed_to("find", path, error.value());
  if (content) TRY(make_folder(target.parent_path()));
  TRY(content ? replace_by_draft(target, *content, /*lasts=*/true, mode) : remove_path(target));
  const Descriptor folder(::open(target.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder && ::fsync(folder.get()) != 0) return failed_to("save", path);
  return {};
}

// A hard link needs no room, so this works on a full disk too.
Result<void> keep_damaged(const std::string& file) {
  constexpr int kMostKept = 100;
  std::error_code error;
  for (int number = 1; number <= kMostKept; ++number) {
    const std::string name = number == 1 ? file + ".damaged" : fmt::format("{}.damaged-{}", file, number);
    if (std::filesystem::equivalent(file, name, error)) return {};
    std::filesystem::create_hard_link(file, name, error);
    if (error != std::errc::file_exists) break;
  }
  return error ? system_failure("cannot keep the damaged " + file, error.value()) : Result<void>();
}

Result<Descriptor> connect_to(const std::string& path, const std::string& nobody) {
  sockaddr_un address{AF_UNIX, {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (socket && ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
    return socket;
  const int error_number = errno;
  return system_failure(nobody + " answers at " + path, error_number);
}

Result<Descriptor> lock_file(const std::string& path, std::chrono::milliseconds patience) {
  // Mode 0600, because any user who can open the file can take the lock and block us.
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) return failed_to("open", path);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return failed_to("lock", path);
    if (std::chrono::steady_clock::now() >= deadline) {
      return Failure(Error{.fault = Fault::kSystem,
                           .message = "another coreward holds " + printable(path) + "; try again when it is done",
                           .error_number = EWOULDBLOCK});
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return file;
}

}  // namespace coreward
