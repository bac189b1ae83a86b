#include "agent/diagnose/facts/kubelet_unit.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace coreward {
namespace {

using namespace std::chrono_literals;
using State = KubeletUnit::State;
using testing::ElementsAre;

constexpr const char* kExited = "kubelet.service: Main process exited, code=exited, status=1/FAILURE";
constexpr const char* kKilled = "kubelet.service: Main process exited, code=killed, status=9/KILL";
constexpr const char* kFailed = "kubelet.service: Failed with result 'exit-code'.";
constexpr const char* kError = "E1231 09:00:00.123456    1234 run.go:72] ";

std::vector<JournalLine> run_of(const std::string& id, const std::vector<std::string>& own,
                                const char* exit = kExited) {
  std::vector<JournalLine> lines{
      {.text = "Started kubelet.service.", .run = id, .is_systemds = true, .is_routine = true}};
  for (const std::string& text : own) lines.push_back({text, id});
  lines.push_back({.text = exit, .run = id, .is_systemds = true});
  lines.push_back({.text = kFailed, .run = id, .is_systemds = true, .ends_run = true});
  return lines;
}

std::string fatal_among(const std::vector<std::string>& own) { return last_words_in(run_of("a", own)).fatal; }

TEST(LastWords, LoseWhatTheLoggerAdded) {
  const std::string error = kError;
  EXPECT_EQ(fatal_among({error + R"("command failed" err="no \"x\" in [a\tb]")"}), R"(no "x" in [a b])");
  EXPECT_EQ(fatal_among({error + R"("Failed to start ContainerManager" err="bad" path="/p")"}),
            R"(Failed to start ContainerManager: bad path="/p")");
  EXPECT_EQ(fatal_among({error + R"("command failed" err=<)", "\tone", "\ttwo", " >", "usage"}), "one two");
  EXPECT_EQ(fatal_among({"F0102 03:04:05.000006       7 server.go:274] too old", "goroutine 1 [running]:"}), "too old");
  EXPECT_EQ(fatal_among({R"(time="2026-01-02T03:04:05Z" level=fatal msg="no \"cpuset\"")"}), R"(no "cpuset")");
}

TEST(LastWords, AreTheFatalLineAndNotWhatFollowsIt) {
  const std::string noise = std::string(kError) + R"("Failed to watch" err="refused")";
  EXPECT_EQ(fatal_among({noise, "panic: nil map", "goroutine 9 [running]:", noise}), "panic: nil map");
  EXPECT_EQ(fatal_among({"Error: unknown flag: --x", "Usage:", "  kubelet [flags]"}), "Error: unknown flag: --x");
  EXPECT_EQ(fatal_among({noise, "something new", " "}), "something new");
}

TEST(LastWords, OfAKilledOrSilentProcessAreSystemds) {
  EXPECT_EQ(last_words_in(run_of("a", {"all is well"}, kKilled)), (LastWords{kKilled, {kFailed}}));
  EXPECT_EQ(last_words_in(run_of("a", {})), (LastWords{kExited, {kFailed}}));
  EXPECT_EQ(last_words_in({}), LastWords{""});
}

TEST(LastWords, AreOfTheRunThatEndedLast) {
  std::vector<JournalLine> lines{{"Error: late line of the first", "a"}};
  std::ranges::copy(run_of("b", {}), std::back_inserter(lines));
  // The journal got this line after systemd's, when the process was gone.
  lines.push_back({"Error: the second", ""});
  lines.push_back({"Error: the third runs still", "c"});
  const LastWords last = last_words_in(lines);
  EXPECT_EQ(last.fatal, "Error: the second");
  EXPECT_THAT(last.ending, ElementsAre(kExited, kFailed));
}

TEST(LastWords, StayShortTextWithoutCredentials) {
  EXPECT_EQ(fatal_among({"Error: \x1b[2J\xff"}), R"(Error: \x1b[2J\xff)");
  EXPECT_EQ(fatal_among({std::string(5000, 'x')}), std::string(600, 'x') + "...");
  EXPECT_EQ(fatal_among({"Error: postgres://k3s:p@ss@db/x --token=abc K10ab::server:cd https://a/b"}),
            "Error: postgres://***@db/x --token=*** *** https://a/b");
}

TEST(LastWords, HoldNothingOfTheEnvironment) {
  EXPECT_EQ(
      fatal_among({"Error: AWS_SECRET_ACCESS_KEY=a HTTP_PROXY=bob:b@proxy \"abcdef.0123456789abcdef\" a@b.service"}),
      "Error: AWS_SECRET_ACCESS_KEY=*** HTTP_PROXY=***@proxy *** a@b.service");
  std::vector<JournalLine> lines = run_of("a", {});
  lines.insert(lines.begin(), {.text = "Ignoring invalid environment assignment 'export A=b c'", .is_systemds = true});
  EXPECT_EQ(last_words_in(lines), (LastWords{kExited, {kFailed}}));
}

std::optional<State> state_among(const std::vector<ServiceStatus>& services) {
  const std::optional<KubeletUnit> unit = kubelet_unit_among(services, 100s);
  return unit ? std::optional(unit->state) : std::nullopt;
}

TEST(KubeletUnit, IsFailingUntilItHasRunForAWhile) {
  EXPECT_EQ(state_among({}), std::nullopt);
  EXPECT_EQ(state_among({{"k", "failed", "failed"}}), State::kFailed);
  EXPECT_EQ(state_among({{"k", "activating", "auto-restart"}}), State::kRestarting);
  EXPECT_EQ(state_among({{"k", "active", "running", 3, 95s}}), State::kRestarted);
  EXPECT_EQ(state_among({{"k", "activating", "start", 3, 5s}}), State::kRestarted);
  EXPECT_EQ(state_among({{"k", "active", "running", 3, 80s}}), State::kRunning);
  EXPECT_EQ(state_among({{"k", "activating", "start", 0, 99s}}), State::kRunning);
  EXPECT_EQ(state_among({{"k", "inactive", "dead", 3, 99s}}), State::kStopped);
}

TEST(KubeletUnit, IsNotOneThatAnInstallerLeftBehind) {
  const ServiceStatus failed{"rke2-server.service", "failed", "failed"};
  EXPECT_EQ(state_among({failed, {"rke2-agent.service", "active", "running"}}), State::kRunning);
  EXPECT_EQ(state_among({{"rke2-agent.service", "inactive", "dead"}, failed}), State::kFailed);
}

}  // namespace
}  // namespace coreward
