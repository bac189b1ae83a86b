#include <algorithm>

#include <fmt/core.h>

#include "agent/commands/commands.h"
#include "agent/commands/print.h"
#include "agent/commands/terminal.h"

namespace coreward {
namespace {

bool is_over_reservation(const Usage& use, const Measure& measure) {
  const Figure& reserved = use.reserved.*measure.figure;
  return reserved && highest_use(use).*measure.figure > reserved;
}

std::string usage_table(const NodeUsage& usage) {
  Table table;
  const auto add = [&](const Measure& measure, const std::string& name, const Usage& use, const Figure& stalled) {
    table.row({"  " + name, measure.shown(use.reserved), measure.shown(use.used), measure.shown(use.peak),
               stalled ? fmt::format("{:.1f}s", static_cast<double>(*stalled) / 1e6) : ""});
  };
  for (const Measure& measure : kMeasures) {
    table.row(
        {{measure.name, Colour::kBold}, "reserved", "used", "peak", measure.limit == Kind::kPids ? "" : "waited"});
    add(measure, "the host", usage.host, std::nullopt);
    for (const CgroupUsage& cgroup : usage.cgroups) {
      add(measure, cgroup.role == Role::kPods ? "the pods" : "  " + cgroup.path, cgroup,
          cgroup.stalled_microseconds.*measure.figure);
    }
    table.line("");
  }
  return table.str();
}

// The first few by memory, and the one that has the most tasks.
std::string largest_pods(const std::vector<PodUsage>& pods) {
  constexpr std::ptrdiff_t kShown = 5;
  if (pods.empty()) return "";
  const auto most_pids = std::ranges::max_element(pods, {}, [](const PodUsage& pod) { return pod.used.pids; });
  Table table;
  table.row({{"pods that use the most", Colour::kBold}, "memory", "pids"});
  for (auto pod = pods.begin(); pod != pods.end(); ++pod) {
    if (pod - pods.begin() < kShown || pod == most_pids)
      table.row({"  " + pod->label, kMemoryMeasure.shown(pod->used), kPidsMeasure.shown(pod->used)});
  }
  return table.str() + '\n';
}

}  // namespace

std::string as_text(const UsageReport& report) {
  const Usage& host = report.usage.host;
  std::string text = usage_table(report.usage) + largest_pods(report.pods.value_or(std::vector<PodUsage>()));
  Figures exceeded;
  for (const Measure& measure : kMeasures) {
    if (is_over_reservation(host, measure)) exceeded.*measure.figure = highest_use(host).*measure.figure;
  }
  if (exceeded != Figures())
    text += painted(fmt::format("The host has used more than is reserved: {}.", in_prose(exceeded)), Colour::kYellow) +
            '\n';
  if (const std::string enough = in_prose(report.recommended()); !enough.empty())
    text += fmt::format("Enough to reserve: {}.\n", enough);
  return host.peak == Figures() ? text + "This is only the present. The service keeps the peaks.\n" : text;
}

Result<ExitStatus> show_usage(const Invocation& invocation, const Root& root) {
  const Node node = TRY(read_node(root, invocation.overrides));
  const Decision decision = TRY(decide(node));
  UsageReport report;
  report.usage = TRY(measure_usage(node, decision));
  report.pods = measure_pods(node);
  report.warnings = report.usage.warnings;
  if (!report.pods) report.warnings.push_back({"pods-unknown", report.pods.error().message});
  TRY(print(invocation, report));
  return kExitOk;
}

}  // namespace coreward
