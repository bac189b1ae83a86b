#include "agent/service/succession.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "cgroupfs/state_file.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// The names in the store. The unit's FileDescriptorStoreMax= has room for these three.
constexpr const char* kSocketName = "nri-socket";
constexpr const char* kStateName = "nri-state";
constexpr const char* kCrashesName = "crashes";
// That file has three numbers: this version, and the members of `CrashCount`.
constexpr std::string_view kCrashesVersion = "1";

constexpr std::chrono::seconds kHealthyRun{60};

Result<void> store(const char* name, const Descriptor& descriptor) {
  const int fd = descriptor.get();
  const int result = sd_pid_notify_with_fds(0, 0, fmt::format("FDSTORE=1\nFDNAME={}", name).c_str(), &fd, 1);
  if (result < 0) return system_failure("cannot give systemd a descriptor", -result);
  return {};
}

void remove_from_store(const char* name) { sd_notifyf(0, "FDSTOREREMOVE=1\nFDNAME=%s", name); }

// Files in memory need no room in /run.
Descriptor make_memory_file(const char* name) { return Descriptor(::memfd_create(name, MFD_CLOEXEC)); }

Result<void> set_content(const Descriptor& file, std::string_view content) {
  const auto size = static_cast<ssize_t>(content.size());
  if (::pwrite(file.get(), content.data(), content.size(), 0) != size || ::ftruncate(file.get(), size) != 0)
    return system_failure("cannot write a file in memory", errno);
  return {};
}

// Empty if it cannot be read.
std::string content_of(const Descriptor& file) {
  struct stat status {};
  if (::fstat(file.get(), &status) != 0 || std::cmp_greater(status.st_size, kLargestStateFile)) return "";
  std::string content(static_cast<std::size_t>(status.st_size), '\0');
  return ::pread(file.get(), content.data(), content.size(), 0) == status.st_size ? content : "";
}

std::optional<CrashCount> parse_crash_count(std::string_view text) {
  const std::vector<std::string_view> fields = split(text, ' ');
  if (fields.size() != 3 || fields[0] != kCrashesVersion) return std::nullopt;
  const std::optional<std::uint16_t> crashes = parse_integer<std::uint16_t>(fields[1]);
  const std::optional<std::uint32_t> started = parse_integer<std::uint32_t>(fields[2]);
  if (!crashes || !started) return std::nullopt;
  return CrashCount{*crashes, std::chrono::seconds(*started)};
}

}  // namespace

CrashCount CrashCount::after_crash(std::chrono::seconds now) const {
  constexpr int kMostCounted = 9999;
  return {now - started < kHealthyRun ? std::min(crashes + 1, kMostCounted) : 1, now};
}

// The longest pause leaves most of the unit's TimeoutStartSec= to the first pass.
std::chrono::seconds CrashCount::pause() const {
  return std::chrono::seconds(crashes < 3 ? 0 : 1 << std::min(crashes - 3, 3));
}

Succession::Succession() {
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(/*unset_environment=*/1, &names);
  for (int index = 0; index < count; ++index) {
    inherited_[names[index]] = Descriptor(SD_LISTEN_FDS_START + index);
    std::free(names[index]);
  }
  std::free(static_cast<void*>(names));

  crash_file_ = std::move(inherited_[kCrashesName]);
  if (!crash_file_) {
    crash_file_ = make_memory_file(kCrashesName);
    (void)store(kCrashesName, crash_file_);
  }
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::steady_clock::now().time_since_epoch());
  const std::optional<CrashCount> earlier = parse_crash_count(content_of(crash_file_));
  count_ = earlier ? earlier->after_crash(now) : CrashCount{0, now};
  (void)set_content(crash_file_, fmt::format("{} {} {}", kCrashesVersion, count_.crashes, count_.started.count()));
}

void Succession::end_in_order() { (void)set_content(crash_file_, ""); }

Handover Succession::take_connection() {
  Descriptor socket = std::move(inherited_[kSocketName]);
  const Descriptor file = std::move(inherited_[kStateName]);
  if (!socket && !file) return {};
  std::string state = content_of(file);
  // The state is true only until the first request, so it must serve once, even if systemd misses the next two lines.
  if (!set_content(file, "")) state.clear();
  remove_from_store(kSocketName);
  remove_from_store(kStateName);
  return {std::move(socket), std::move(state)};
}

Result<void> Succession::leave_connection(const Handover& handover) {
  const Descriptor file = make_memory_file(kStateName);
  TRY(set_content(file, handover.state));
  TRY(store(kStateName, file));
  return store(kSocketName, handover.socket);
}

}  // namespace coreward
