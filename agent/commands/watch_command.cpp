#include <algorithm>
#include <csignal>

#include <fmt/core.h>
#include <unistd.h>

#include "agent/commands/commands.h"
#include "agent/commands/print.h"
#include "agent/commands/terminal.h"
#include "agent/diagnose/watch/watch.h"

namespace coreward {
namespace {

// Waits between two looks at the CPU, shows how far the watch is, and ends it at SIGINT or SIGTERM.
class WatchProgress {
 public:
  // The signals stay blocked, so that a second Ctrl-C does not cut the report short.
  WatchProgress(int cpu, std::chrono::nanoseconds duration) : cpu_(cpu), duration_(duration) {
    ::sigemptyset(&stops_);
    ::sigaddset(&stops_, SIGINT);
    ::sigaddset(&stops_, SIGTERM);
    ::sigprocmask(SIG_BLOCK, &stops_, nullptr);
  }

  bool pause(std::chrono::nanoseconds time, std::chrono::nanoseconds so_far) {
    if (const auto seconds = std::chrono::floor<std::chrono::seconds>(so_far).count(); seconds != shown_seconds_) {
      shown_seconds_ = seconds;
      show(fmt::format("Watching CPU {}: {} of {:g} s. Ctrl-C shows the result so far.", cpu_, seconds,
                       std::chrono::duration<double>(duration_).count()));
    }
    const timespec timeout{.tv_sec = 0, .tv_nsec = time.count()};
    return ::sigtimedwait(&stops_, nullptr, &timeout) < 0;
  }

  void erase() {
    if (width_ == 0) return;
    // The terminal has echoed "^C" after the line.
    width_ += 2;
    show("");
    (void)write_to(stderr, "\r");
  }

 private:
  void show(const std::string& line) {
    if (::isatty(STDERR_FILENO) == 0) return;
    width_ = std::max(width_, line.size());
    (void)write_to(stderr, fmt::format("\r{:<{}}", line, width_));
  }

  int cpu_;
  std::chrono::nanoseconds duration_;
  sigset_t stops_{};
  std::int64_t shown_seconds_ = -1;
  std::size_t width_ = 0;
};

// Fixes are too long for a column, and rows share them, so each row has the number of one in a list below.
std::string watch_as_text(Explanation explanation) {
  constexpr std::size_t kMostRows = 20;
  std::vector<std::string> fixes;
  Table below;
  for (Explanation::Section& section : explanation.sections) {
    if (section.rows.size() > kMostRows) {
      below.line("");
      below.line(fmt::format("{}: -o json has {} more.", section.title, section.rows.size() - kMostRows));
      section.rows.resize(kMostRows);
    }
    for (Explanation::Row& row : section.rows) {
      if (row.back().key != std::string_view("fix")) continue;
      const std::string fix = std::get<std::string>(row.back().value);
      if (!is_among(fixes, fix)) fixes.push_back(fix);
      row.back().value = std::ranges::find(fixes, fix) - fixes.begin() + 1;
    }
  }
  if (!fixes.empty()) {
    below.line("");
    below.line("What would move them", Colour::kBold);
  }
  for (std::size_t i = 0; i < fixes.size(); ++i) {
    below.line(fmt::format("  Fix {}:", i + 1));
    for (const std::string_view line : split(fixes[i], '\n'))
      below.line(fmt::format("    {}", line), line.starts_with('#') ? Colour::kDim : Colour::kGreen);
  }
  return as_text(explanation) + below.str();
}

}  // namespace

Result<ExitStatus> show_watch(const Invocation& invocation, const Root& root) {
  const std::chrono::nanoseconds duration = TRY(parse_watch_duration(*invocation.watch_for));
  const int cpu = TRY(parse_watched_cpu(invocation.operand));
  if (!root.is_live())
    return bad_input("--for watches a running node, and --root reads a capture; run it on the node, without --root");
  WatchProgress progress(cpu, duration);
  const Result<Explanation> explanation = watch_cpu(
      invocation.overrides, cpu, duration, [&](auto time, auto so_far) { return progress.pause(time, so_far); });
  progress.erase();
  if (!explanation) return Failure(explanation.error());
  TRY(write_to(stdout, invocation.json ? as_json(*explanation) : watch_as_text(*explanation)));
  for (const Diagnostic& warning : explanation->warnings) log_with_id(warning);
  return kExitOk;
}

}  // namespace coreward
