#include "agent/diagnose/watch/switch_recorder.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

namespace coreward {
namespace {

// A switch takes 96 bytes, so this holds over 20,000.
constexpr std::size_t kRingBytes = std::size_t{2} << 20;

template <class T>
T field_at(std::string_view record, std::size_t offset) {
  T value{};
  if (offset + sizeof value <= record.size()) std::memcpy(&value, record.data() + offset, sizeof value);
  return value;
}

ThreadId thread_at(std::string_view record, std::size_t pid_offset, std::size_t tid_offset) {
  return {field_at<std::int32_t>(record, pid_offset), field_at<std::int32_t>(record, tid_offset)};
}

// The layouts are those of perf_event_open(2). Each record but a sample ends with the running thread and the time.
std::optional<CpuEvent> event_in(const perf_event_header& header, std::string_view body) {
  using Type = CpuEvent::Type;
  constexpr std::size_t kTrailer = 16;
  if (body.size() < kTrailer) return std::nullopt;
  const std::size_t trailer = body.size() - kTrailer;
  const auto time = field_at<std::uint64_t>(body, trailer + 8);
  switch (header.type) {
    case PERF_RECORD_SWITCH_CPU_WIDE:
      // Each switch is recorded from both sides.
      if ((header.misc & PERF_RECORD_MISC_SWITCH_OUT) == 0) return std::nullopt;
      return CpuEvent{.time_ns = time, .thread = thread_at(body, trailer, trailer + 4), .other = thread_at(body, 0, 4)};
    case PERF_RECORD_SAMPLE:
      return CpuEvent{.type = Type::kCgroup,
                      .time_ns = field_at<std::uint64_t>(body, 8),
                      .thread = thread_at(body, 0, 4),
                      .cgroup_id = field_at<std::uint64_t>(body, 16)};
    case PERF_RECORD_COMM:
      return CpuEvent{.type = Type::kName,
                      .time_ns = time,
                      .thread = thread_at(body, 0, 4),
                      .name = std::string(body.substr(8, body.find('\0', 8) - 8))};
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
      return CpuEvent{.type = header.type == PERF_RECORD_FORK ? Type::kFork : Type::kExit,
                      .time_ns = time,
                      .thread = thread_at(body, 0, 8),
                      .other = thread_at(body, 4, 12)};
    case PERF_RECORD_LOST:
      return CpuEvent{.type = Type::kLost, .time_ns = time};
    default:
      return std::nullopt;
  }
}

// The kernel gives its first PID namespace this inode number.
bool sees_all_tasks() {
  constexpr ino_t kFirstPidNamespace = 0xEFFFFFFC;
  struct stat status {};
  return ::stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == kFirstPidNamespace;
}

}  // namespace

void SwitchRecorder::Unmap::operator()(void* address) const { ::munmap(address, bytes); }

Result<SwitchRecorder> SwitchRecorder::open(int cpu, bool with_cgroups) {
  // Tasks outside the namespace would have the id 0, and look like the idle task.
  if (!sees_all_tasks()) return system_failure("this PID namespace hides the node's tasks; run it on the host");
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = PERF_TYPE_SOFTWARE;
  // A sample at each switch tells the cgroup even of a task that is gone before /proc can be read.
  attributes.config = with_cgroups ? PERF_COUNT_SW_CONTEXT_SWITCHES : PERF_COUNT_SW_DUMMY;
  attributes.sample_period = 1;
  attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  if (with_cgroups) attributes.sample_type |= PERF_SAMPLE_CGROUP;
  attributes.sample_id_all = 1;
  attributes.context_switch = 1;
  attributes.comm = 1;
  attributes.task = 1;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  // The kernel wakes a reader through an interrupt on the watched CPU, so we poll, and ask for as few as it allows.
  attributes.watermark = 1;
  attributes.wakeup_watermark = kRingBytes;
  Descriptor event(static_cast<int>(::syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC)));
  // Only Linux 5.7 and later, with CONFIG_CGROUP_PERF, can tell the cgroup.
  if (!event && errno == EINVAL && with_cgroups) return open(cpu, false);
  if (!event) return system_failure("perf_event_open, which needs root or CAP_PERFMON, was refused", errno);
  const std::size_t bytes = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)) + kRingBytes;
  void* const address = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0);
  if (address == MAP_FAILED) return system_failure("cannot map the buffer of perf_event_open", errno);
  return SwitchRecorder(std::move(event), address, bytes);
}

std::vector<CpuEvent> SwitchRecorder::take() {
  auto* const control = static_cast<perf_event_mmap_page*>(mapping_.get());
  const std::string_view ring(static_cast<const char*>(mapping_.get()) + control->data_offset, kRingBytes);
  const auto head = std::atomic_ref(control->data_head).load(std::memory_order_acquire);
  const std::size_t length = std::min<std::size_t>(head - control->data_tail, kRingBytes);
  std::string bytes(ring.substr(control->data_tail % kRingBytes, length));
  bytes += ring.substr(0, length - bytes.size());
  std::atomic_ref(control->data_tail).store(head, std::memory_order_release);

  std::vector<CpuEvent> events;
  for (std::string_view rest = bytes; !rest.empty();) {
    const auto header = field_at<perf_event_header>(rest, 0);
    if (header.size < sizeof header || header.size > rest.size()) break;
    if (std::optional<CpuEvent> event = event_in(header, rest.substr(sizeof header, header.size - sizeof header)))
      events.push_back(*std::move(event));
    rest.remove_prefix(header.size);
  }
  return events;
}

}  // namespace coreward
