#include "cgroupfs/files.h"

#include <cerrno>
#include <cstdio>
#include <thread>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "policy/cgroup_name.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

Failure failed_to(std::string_view action, const std::string& path) {
  const int error_number = errno;
  return system_failure(fmt::format("cannot {} {}", action, printable(path)), error_number);
}

}  // namespace

Result<void> write_attribute(const std::string& path, std::string_view value) {
  const std::string action = fmt::format("write {} to", in_quotes(value));
  // The newline makes an empty value a write at all.
  const std::string line = std::string(value) + '\n';
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file || TEMP_FAILURE_RETRY(::write(file.get(), line.data(), line.size())) < 0) return failed_to(action, path);
  return {};
}

Result<void> make_folder(const std::string& path) {
  if (path.empty() || ::mkdir(path.c_str(), 0755) == 0 || errno == EEXIST) return {};
  if (errno != ENOENT) return failed_to("create", path);
  TRY(make_folder(parent_of(path)));
  if (::mkdir(path.c_str(), 0755) != 0 && errno != EEXIST) return failed_to("create", path);
  return {};
}

Result<void> remove_path(const std::string& path) {
  if (std::remove(path.c_str()) != 0 && errno != ENOENT) return failed_to("remove", path);
  return {};
}

Result<void> replace_file(const std::string& path, std::string_view content) {
  // A fixed name, so that kills leave one stray file at most, and one that is plainly ours, since the folder may be a
  // user's. Each file has one writer at a time.
  const std::size_t name_at = path.rfind('/') + 1;
  const std::string draft =
      fmt::format("{}.coreward-draft-{:08x}", path.substr(0, name_at), fnv1a(path.substr(name_at)));
  ::unlink(draft.c_str());
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (!file) return failed_to("create", path);
  const auto give_up = [&](std::string_view action) {
    Failure failure = failed_to(action, path);
    ::unlink(draft.c_str());
    return failure;
  };
  while (!content.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(file.get(), content.data(), content.size()));
    if (count < 0) return give_up("write");
    content.remove_prefix(static_cast<std::size_t>(count));
  }
  if (::rename(draft.c_str(), path.c_str()) != 0) return give_up("replace");
  return {};
}

Result<Descriptor> lock_file(const std::string& path, std::chrono::milliseconds patience) {
  // Whoever can open the file can hold the lock, so only its owner may.
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) return failed_to("open", path);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return failed_to("lock", path);
    if (std::chrono::steady_clock::now() >= deadline) {
      return Failure(Error{Fault::kSystem, "another coreward holds " + printable(path) + "; try again when it is done",
                           EWOULDBLOCK});
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return file;
}

}  // namespace coreward
