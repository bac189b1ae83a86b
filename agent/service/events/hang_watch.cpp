#include "agent/service/events/hang_watch.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <memory>
#include <thread>
#include <utility>

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "topology/base/text.h"
#include "topology/process.h"

namespace coreward {
namespace {

constexpr int kMostLooksStopped = 3;
// Longer than the 8 s for which a call waits for systemd. A wait for our own lock wakes up all the time.
constexpr int kMostLooksAsleep = 5;
constexpr int kMostLooksSpinning = 10;

// A thread's sign of life, in memory that both processes share.
struct Pulse {
  std::atomic<pid_t> thread = 0;
  std::atomic<std::uint64_t> step = 0;  // odd during a `Waiting`
};
constexpr std::array kRoleNames{"the loop", "the NRI plugin"};
using Pulses = std::array<Pulse, kRoleNames.size()>;

Pulses* shared_pulses = nullptr;
thread_local Pulse* own_pulse = nullptr;

std::optional<ThreadLook> look_at(pid_t process, const Pulse& pulse) {
  const pid_t thread = pulse.thread;
  if (thread == 0) return std::nullopt;
  const std::uint64_t step = pulse.step;
  const auto read = [&](const char* name) {
    return read_process_file(Root(), process, fmt::format("task/{}/{}", thread, name))
        .value_or(std::nullopt)
        .value_or("");
  };
  const std::string stat = read("stat");
  const std::string status = read("status");
  constexpr std::string_view kSleepsKey = "\nvoluntary_ctxt_switches:";
  const std::size_t name_end = stat.rfind(") ");
  const std::size_t key = status.find(kSleepsKey);
  if (name_end == std::string::npos || key == std::string::npos) return std::nullopt;

  // After the name come the state, and as the 12th and 13th the time in the program and in the kernel.
  const std::vector<std::string_view> fields = split(std::string_view(stat).substr(name_end + 2), ' ');
  if (fields.size() < 13 || fields[0].empty()) return std::nullopt;
  const std::string_view rest = std::string_view(status).substr(key + kSleepsKey.size());
  const auto sleeps = parse_integer<std::uint64_t>(trim(rest.substr(0, rest.find('\n'))));
  const auto in_program = parse_integer<std::int64_t>(fields[11]);
  const auto in_kernel = parse_integer<std::int64_t>(fields[12]);
  if (!sleeps || !in_program || !in_kernel) return std::nullopt;
  return ThreadLook{.step = step,
                    .is_waiting = step % 2 == 1,
                    .state = fields[0][0],
                    .sleeps = *sleeps,
                    .cpu_time = std::chrono::milliseconds((*in_program + *in_kernel) * 1000 / ::sysconf(_SC_CLK_TCK))};
}

// `systemctl kill --signal=STOP` stops the watching process too. The timer's signal lets it go on.
void sleep_through_a_stop(timer_t timer, std::chrono::milliseconds interval) {
  const itimerspec once{.it_interval = {},
                        .it_value = {std::chrono::ceil<std::chrono::seconds>(interval).count() + 1, 0}};
  ::timer_settime(timer, 0, &once, nullptr);
  std::this_thread::sleep_for(interval);
}

[[noreturn]] void watch_for_hangs(pid_t process, const Pulses& pulses, std::chrono::milliseconds interval) {
  // A copy of the runtime's connection here would keep that open.
  ::closefrom(STDERR_FILENO + 1);
  ::prctl(PR_SET_NAME, "coreward-watch");
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGHUP, SIG_IGN);
  sigevent resume{};
  resume.sigev_notify = SIGEV_SIGNAL;
  resume.sigev_signo = SIGCONT;
  timer_t timer{};
  ::timer_create(CLOCK_MONOTONIC, &resume, &timer);

  std::array<HangJudge, kRoleNames.size()> judges;
  for (; ::getppid() == process; sleep_through_a_stop(timer, interval)) {
    for (std::size_t role = 0; role < pulses.size(); ++role) {
      // A thread that cannot be seen counts as running.
      const ThreadLook look = look_at(process, pulses.at(role)).value_or(ThreadLook());
      const std::optional<std::string_view> hang = judges.at(role).judge(look, interval);
      if (!hang) continue;
      // The journal takes the first three characters for the priority of an error.
      std::fprintf(stderr, "<3>%s\n",
                   fmt::format("{} hangs: its thread {}; killing the service", kRoleNames.at(role), *hang).c_str());
      ::kill(process, SIGKILL);
      ::_exit(0);
    }
  }
  ::_exit(0);
}

}  // namespace

// A thread that waits for a CPU, or for the disk or the kernel (state D), is slow. A successor would be no faster.
std::optional<std::string_view> HangJudge::judge(const ThreadLook& look, std::chrono::milliseconds interval) {
  const ThreadLook last = std::exchange(last_, look);
  const bool has_not_woken = look.step == last.step && look.state == last.state && look.sleeps == last.sleeps;
  const bool is_at_same_work = look.step == last.step && !look.is_waiting;
  stopped_ = has_not_woken && (look.state == 'T' || look.state == 't') ? stopped_ + 1 : 0;
  asleep_ = has_not_woken && is_at_same_work && look.state == 'S' ? asleep_ + 1 : 0;
  spinning_ = is_at_same_work ? spinning_ + static_cast<int>(look.cpu_time - last.cpu_time > interval / 2) : 0;
  if (stopped_ >= kMostLooksStopped) return "is stopped";
  if (asleep_ >= kMostLooksAsleep) return "is blocked";
  if (spinning_ >= kMostLooksSpinning) return "spins";
  return std::nullopt;
}

Result<void> start_hang_watch(std::chrono::milliseconds interval) {
  void* const memory = ::mmap(nullptr, sizeof(Pulses), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return system_failure("cannot watch for hangs", errno);
  shared_pulses = std::construct_at(static_cast<Pulses*>(memory));
  const pid_t process = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) return system_failure("cannot watch for hangs", errno);
  if (child == 0) watch_for_hangs(process, *shared_pulses, interval);
  return {};
}

WatchedThread::WatchedThread(Role role) {
  if (shared_pulses == nullptr) return;
  own_pulse = &shared_pulses->at(static_cast<std::size_t>(role));
  own_pulse->thread = ::gettid();
}

WatchedThread::~WatchedThread() {
  if (own_pulse != nullptr) std::exchange(own_pulse, nullptr)->thread = 0;
}

Waiting::Waiting() {
  if (own_pulse != nullptr) ++own_pulse->step;
}

Waiting::~Waiting() {
  if (own_pulse != nullptr) ++own_pulse->step;
}

}  // namespace coreward
