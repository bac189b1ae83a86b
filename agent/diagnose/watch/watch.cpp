#include "agent/diagnose/watch/watch.h"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

#include "agent/diagnose/facts/facts.h"
#include "agent/diagnose/watch/ranking.h"
#include "cgroupfs/affinity.h"
#include "topology/base/text.h"
#include "topology/process.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

// Takes the first of these sets in which our cpuset has a CPU.
bool move_to_first_of(std::initializer_list<CpuSet> choices) {
  return std::ranges::any_of(choices, [](const CpuSet& cpus) { return !cpus.empty() && set_live_affinity(0, cpus); });
}

}  // namespace

Result<std::chrono::nanoseconds> parse_watch_duration(std::string_view text) {
  const Failure malformed = bad_input(
      fmt::format("--for: {} is no duration; write one with its unit, such as 500ms, 10s or 2m", in_quotes(text)));
  double seconds = 0;
  std::string_view rest = trim(text);
  if (rest.empty()) return malformed;
  while (!rest.empty()) {
    constexpr std::string_view kDigits = "0123456789.";
    const std::string_view digits = rest.substr(0, rest.find_first_not_of(kDigits));
    rest.remove_prefix(digits.size());
    const std::string_view unit = trim(rest.substr(0, rest.find_first_of(kDigits)));
    rest.remove_prefix(std::min(rest.size(), rest.find_first_of(kDigits)));
    double number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    const double scale = unit == "ms"                   ? 0.001
                         : unit == "s"                  ? 1
                         : unit == "m" || unit == "min" ? 60
                         : unit == "h"                  ? 3600
                                                        : 0;
    if (error != std::errc() || end != digits.data() + digits.size() || scale == 0) return malformed;
    seconds += number * scale;
  }
  if (seconds < 0.01 || seconds > 3600)
    return bad_input(fmt::format("--for: {} is out of range; choose from 10ms to 1h", in_quotes(text)));
  return std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
}

Result<int> parse_watched_cpu(std::string_view subject) {
  const std::string lower = lower_case(subject);
  const std::vector<std::string_view> parts =
      words(std::string_view(lower).substr(lower.starts_with("cpu") ? 3 : 0), ":");
  const int cpu = parts.size() == 1 ? parse_integer<int>(parts.front()).value_or(-1) : -1;
  if (lower.starts_with("cpu") && cpu >= 0) return cpu;
  return bad_input(fmt::format("--for watches one CPU, and {} names none; write one such as cpu6", in_quotes(subject)));
}

Result<Explanation> watch_cpu(const ConfigOverrides& overrides, int cpu, std::chrono::nanoseconds duration,
                              const WatchPause& pause) {
  const Root root;
  const Machine machine = TRY(read_machine(root));
  if (!machine.online.contains(cpu)) {
    return bad_input(fmt::format(fmt::runtime(machine.present.contains(cpu) ? "CPU {} is offline; choose from {}"
                                                                            : "there is no CPU {}; choose from {}"),
                                 cpu, machine.online.str()));
  }
  // We leave before the heavy reading, and choose better once that has told which CPUs are pinned.
  const CpuSet given = live_affinity_of(0);
  const CpuSet others = machine.online - CpuSet{cpu};
  if (!move_to_first_of({given & others, others - machine.kernel_isolated, others})) {
    return bad_input(fmt::format("there is no CPU but {} on which this command may run, so it would watch itself; {}",
                                 cpu,
                                 others.empty() ? "it needs a second CPU" : "start it in a cgroup that has another"));
  }
  const Facts before = TRY(gather_facts(root, overrides, Depth::kOnPinnedCpus));
  const CpuSet unpinned = others - before.pinned();
  const CpuSet far = unpinned - machine.whole_cores({cpu});
  move_to_first_of({given & far, given & unpinned, far, unpinned});

  const CpuActivity activity = observe_cpu(before.node.hierarchy, cpu, duration, pause);
  const Facts after = TRY(gather_facts(root, overrides, Depth::kOnPinnedCpus));
  Explanation explanation = TRY(explain(after, fmt::format("cpu{}", cpu)));
  explanation.sections.clear();
  add_ranking(before, after, activity, explanation);
  for (const Error& fault : after.faults) explanation.warnings.push_back({"configuration-broken", fault.message});
  return explanation;
}

}  // namespace coreward
