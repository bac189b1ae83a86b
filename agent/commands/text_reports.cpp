#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "agent/commands/reports.h"
#include "agent/commands/terminal.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

Colour colour_of(const Change& item) {
  if (item.outcome == Outcome::kInPlace || item.outcome == Outcome::kChanged) return Colour::kGreen;
  return item.outcome == Outcome::kFailed || item.outcome == Outcome::kDiffers ? Colour::kRed : Colour::kYellow;
}

// A container's cgroup has a path too long for a table.
std::string label_of(const Change& change) {
  if (change.resource.kind <= Kind::kPartition) return change.file;
  return printable(change.resource.folder() + (row_of(change.resource.kind).via == Via::kFile ? "/" : " ") +
                   change.file);
}

std::string title_of(const Plan& plan, const std::string& path) {
  const Cgroup* cgroup = plan.cgroup(path);
  return cgroup == nullptr ? path : fmt::format("{} ({})", path, name_of(cgroup->role));
}

std::string platform_line(const char* layout, const Decision& decision) {
  return fmt::format("cgroup {}, {} driver ({})", layout, name_of(decision.driver.value), decision.driver.origin);
}

void add_pools(Table& table, const Plan& plan) {
  const auto add = [&table](const char* name, const CpuSet& cpus, const std::string& source) {
    const std::string size = counted(static_cast<std::size_t>(cpus.size()), "CPU");
    table.row({name, cpus.shown(), {cpus.empty() ? "" : size + source, Colour::kDim}});
  };
  table.line("Pools", Colour::kBold);
  add("  reserved", plan.pools.reserved, ", from " + plan.pools.reserved_source);
  add("  shared", plan.pools.shared, "");
  add("  isolated", plan.pools.isolated, ", from isolcpus");
}

void add_cgroup(Table& table, const Plan& plan, const std::string& path) {
  table.line("");
  table.line(title_of(plan, path), Colour::kBold);
  if (plan.values_of(path).empty()) table.line("  created for the kubelet, with no limit of ours");
  for (const Desired* desired : plan.values_of(path))
    table.row({fmt::format("  {}", plan.row(*desired).file), plan.text_of(*desired), {desired->reason, Colour::kDim}});
}

std::string daemons_text(const std::vector<HostDaemon>& daemons) {
  Table table;
  if (!daemons.empty()) table.line("Host daemons that keep their CPUs", Colour::kBold);
  for (const HostDaemon& daemon : daemons)
    table.row({"  " + daemon.name(), daemon.cpus.empty() ? "any" : daemon.cpus.str(), {daemon.reason, Colour::kDim}});
  return table.str();
}

std::string after_a_gap(const std::string& text) { return text.empty() ? "" : "\n" + text; }

// With `shows_drift`, each change that differs gets a line of its own.
std::string quiet_text(const QuietCpus& plan, const Changes& items, bool shows_drift) {
  Table table;
  table.line(plan.headline(), Colour::kBold);
  // A node has thousands of interrupts, so those with the same mask share a line.
  std::map<std::pair<Kind, std::string>, std::vector<const Change*>> groups;
  for (const Change& item : items) {
    if (item.is_quiet() && !(shows_drift && item.is_drift())) groups[{item.resource.kind, item.to}].push_back(&item);
  }
  for (const auto& [key, group] : groups) {
    const std::string more = group.size() > 1 ? fmt::format(" and {} more", group.size() - 1) : "";
    table.row({fmt::format("  {}", row_of(key.first).name),
               key.second.empty() ? "none" : printable(key.second),
               {group.front()->note + more, Colour::kDim}});
  }
  for (const Change& item : items) {
    if (!item.is_quiet() || !shows_drift || !item.is_drift()) continue;
    table.row({fmt::format("  {}", row_of(item.resource.kind).name),
               printable(item.to),
               {printable(fmt::format("drift: {} is {} ({})", label_of(item), item.shown_from(), item.note)),
                colour_of(item)}});
  }
  if (!plan.unmoved.empty()) table.line("What stays there, and is no drift", Colour::kBold);
  for (const Unmoved& unmoved : plan.unmoved) table.line("  " + unmoved.str());
  return table.str();
}

std::size_t count_in(const Changes& items, Outcome state) {
  return static_cast<std::size_t>(
      std::ranges::count_if(items, [state](const Change& item) { return item.outcome == state; }));
}

}  // namespace

std::string as_text(const ConfigReport& report) {
  Table table;
  for (const ConfigEntry& entry : report.entries)
    table.row({entry.key, entry.value.empty() ? "-" : entry.value, {entry.origin, Colour::kDim}});
  return table.str();
}

std::string as_text(const PlanReport& report) {
  const Plan& plan = report.decision.next;
  const Hierarchy& hierarchy = report.node.hierarchy;
  const char* forced = report.decision.next.version == CgroupVersion::kV1 ? "v1" : "v2";
  Table table;
  table.line(platform_line(report.decision.next.version == hierarchy.version() ? hierarchy.layout() : forced,
                           report.decision));
  table.line("");
  add_pools(table, plan);
  std::size_t beside_daemons = 0;
  for (const Cgroup& cgroup : plan.cgroups) {
    if (cgroup.is_beside_daemon && plan.version == CgroupVersion::kV2) {
      ++beside_daemons;
    } else {
      add_cgroup(table, plan, cgroup.name.path);
    }
  }

  const Allocatable& allocatable = plan.allocatable;
  table.line("");
  table.line("Allocatable, as the scheduler will see it", Colour::kBold);
  table.row({"  cpu",
             plan.kubelet_is_unknown ? "unknown" : fmt::format("{}m", allocatable.cpu_milli),
             {allocatable.cpu_why, Colour::kDim}});
  table.row({"  memory",
             allocatable.memory_bytes ? std::to_string(*allocatable.memory_bytes) : "unknown",
             {allocatable.memory_why, Colour::kDim}});
  std::string text = table.str() + after_a_gap(daemons_text(plan.daemons));
  if (plan.version == CgroupVersion::kV1 && plan.pods_cgroup) {
    text +=
        "\ncgroup v1 has no memory floor (memory.min), so only a memory reservation protects the host's daemons.\n"
        "`coreward init` proposes one.\n";
  }
  if (beside_daemons > 0)
    text += fmt::format("The reserved pool is set on {} beside them.\n", counted(beside_daemons, "unit"));
  text += after_a_gap(as_text(report.moves.value_or(Moves()), report.decision.waits_for));
  const Plan& in_force = report.decision.in_force;
  if (in_force.keeps_cpus_quiet()) return text + "\n" + quiet_text(*in_force.quiet, report.quiet_changes, false);
  return text + (plan.cgroups.empty() ? fmt::format("\n{}\n", kNothingConfigured) : "");
}

std::string as_text(const StatusReport& report) {
  const Plan& plan = report.decision.in_force;
  if (report.items.empty() && !plan.keeps_cpus_quiet() && report.is_in_sync())
    return fmt::format("{}\n", kNothingConfigured);
  Table table;
  table.line(platform_line(report.node.hierarchy.layout(), report.decision));
  table.line("");
  table.row({"", {"wanted", Colour::kDim}, {"actual", Colour::kDim}, ""});
  std::string cgroup;
  for (const Change& item : report.items) {
    if (item.is_quiet() && plan.keeps_cpus_quiet()) continue;
    if (std::exchange(cgroup, item.resource.place()) != item.resource.place())
      table.line(item.workload.empty() ? title_of(report.decision.in_force, cgroup) : item.workload, Colour::kBold);
    table.row({fmt::format("  {}", item.file),
               item.to,
               item.shown_from(),
               {std::string(status_word(item.outcome)), colour_of(item)},
               item.note});
  }
  std::string text = table.str() + "\n";
  if (plan.keeps_cpus_quiet()) text += quiet_text(*plan.quiet, report.items, true) + "\n";
  text += report.is_in_sync()      ? "In sync.\n"
          : !in_sync(report.items) ? "Not in sync; `coreward apply` enforces the plan.\n"
          : report.lacks_placement ? "Not in sync: placement is on, but no container is placed.\n"
                                   : "Not in sync: something is unknown, as the warnings say.\n";
  if (report.decision.pending) text += "A change to the kubelet's files is pending until its next start.\n";
  text += after_a_gap(as_text(Moves(), report.decision.waits_for));
  text += after_a_gap(as_text(report.containers));
  return report.placement ? text + "\n" + as_text(*report.placement) : text;
}

std::string as_text(const ChangeReport& report) {
  const std::string moves = as_text(report.moves.value_or(Moves()), report.waits_for);
  if (report.items.empty()) return moves.empty() ? report.if_none + '\n' : moves;
  Table table;
  std::string cgroup;
  for (const Change& item : report.items) {
    const std::string heading = item.is_quiet() && !is_for_partitions(item.resource.kind) ? "Quiet CPUs"
                                : item.workload.empty()                                   ? item.resource.place()
                                                                                          : item.workload;
    if (heading != cgroup) table.line(cgroup = heading, Colour::kBold);
    const bool plain = item.outcome == Outcome::kChanged || item.outcome == Outcome::kDiffers;
    const std::string note = plain ? item.note : fmt::format("{}: {}", outcome_word(item.outcome), item.note);
    table.row({"  " + label_of(item),
               fmt::format("{} -> {}", item.shown_from(), item.to.empty() ? "(empty)" : item.to),
               {note, plain ? Colour::kDim : colour_of(item)}});
  }
  std::string total = report.dry_run ? counted(count_in(report.items, Outcome::kDiffers), "change") + " to make"
                                     : counted(count_in(report.items, Outcome::kChanged), "change") + " made";
  for (const Outcome state : {Outcome::kHeld, Outcome::kPending, Outcome::kUnmovable, Outcome::kFailed}) {
    if (const std::size_t count = count_in(report.items, state))
      total += fmt::format(", {} {}", count, outcome_word(state));
  }
  return fmt::format("{}\n{}{}.\n", table.str() + after_a_gap(daemons_text(report.daemons)) + after_a_gap(moves), total,
                     report.dry_run ? "; nothing was written" : "");
}

}  // namespace coreward
