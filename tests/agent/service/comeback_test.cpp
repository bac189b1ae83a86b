// How soon the service is back: after crashes, and after a hang.
#include <algorithm>
#include <csignal>
#include <thread>

#include <gmock/gmock.h>
#include <unistd.h>

#include "agent/service/events/hang_watch.h"
#include "agent/service/succession.h"
#include "support/support.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;

TEST(Crashes, OnlyThoseInQuickSuccessionLengthenThePause) {
  CrashCount count;
  std::vector<std::int64_t> pauses;
  for (int crash = 0; crash < 8; ++crash) {
    count = count.after_crash(count.started + count.pause() + 1s);
    pauses.push_back(count.pause().count());
  }
  EXPECT_THAT(pauses, testing::ElementsAre(0, 0, 1, 2, 4, 8, 8, 8));
  EXPECT_EQ(count.after_crash(count.started + 59s).pause(), 8s);
  EXPECT_EQ(count.after_crash(count.started + 60s).pause(), 0s);
}

// How many looks after the first it takes to call it a hang, if `change` comes before each.
std::optional<int> looks_until_hang(ThreadLook look, const std::function<void(ThreadLook&)>& change = {}) {
  HangJudge judge;
  look.step += 100;
  for (int looks = 0; looks < 1000; ++looks) {
    if (judge.judge(look, kLookInterval)) return looks;
    if (change) change(look);
  }
  return std::nullopt;
}

TEST(Hang, IsAThreadThatIsStoppedOrBlockedOrSpins) {
  EXPECT_EQ(looks_until_hang({.is_waiting = true, .state = 'T'}), 3);
  EXPECT_EQ(looks_until_hang({.state = 't'}), 3);
  EXPECT_EQ(looks_until_hang({.state = 'S'}), 5);
  EXPECT_EQ(looks_until_hang({.state = 'R'}, [](ThreadLook& look) { look.cpu_time += kLookInterval; }), 10);
}

TEST(Hang, IsNoThreadThatIsIdleOrSlowOrBusy) {
  EXPECT_EQ(looks_until_hang({.is_waiting = true, .state = 'S'}), std::nullopt);
  EXPECT_EQ(looks_until_hang({.state = 'D'}), std::nullopt);
  EXPECT_EQ(looks_until_hang({.state = 'R'}, [](ThreadLook& look) { look.cpu_time += 10ms; }), std::nullopt);
  const auto polls = [](ThreadLook& look) { ++look.sleeps; };
  EXPECT_EQ(looks_until_hang({.state = 'S'}, polls), std::nullopt);
  EXPECT_EQ(looks_until_hang({.state = 't'}, polls), std::nullopt) << "as under strace";
  const auto serves = [](ThreadLook& look) {
    look.step += 2;
    look.cpu_time += kLookInterval;
  };
  EXPECT_EQ(looks_until_hang({.state = 'R'}, serves), std::nullopt);
}

TEST(Hang, IsNoSeriesOfCallsThatEachWaitForSystemdInVain) {
  auto elapsed = 0ms;
  const auto calls = [&](ThreadLook& look) {
    look.sleeps = static_cast<std::uint64_t>((elapsed += kLookInterval) / 8s);
  };
  EXPECT_EQ(looks_until_hang({.state = 'S'}, calls), std::nullopt);
}

void run_watched(WatchedThread::Role role, const std::function<void()>& work) {
  must(start_hang_watch(20ms));
  std::thread([&] {
    const WatchedThread watched(role);
    work();
  }).join();
  ::_exit(0);
}

TEST(HangDeathTest, KillsAProcessThatHangsAndSaysWhy) {
  const auto killed = testing::KilledBySignal(SIGKILL);
  EXPECT_EXIT(run_watched(WatchedThread::Role::kPlugin, [] { ::pause(); }), killed, "NRI plugin hangs.*is blocked");
  EXPECT_EXIT(run_watched(WatchedThread::Role::kLoop, [] { std::raise(SIGSTOP); }), killed, "loop hangs.*is stopped");
}

TEST(HangDeathTest, SparesAProcessThatWaits) {
  const auto wait = [] {
    const Waiting waiting;
    std::this_thread::sleep_for(500ms);
  };
  EXPECT_EXIT(run_watched(WatchedThread::Role::kLoop, wait), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace coreward
