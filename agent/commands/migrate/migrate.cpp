#include "agent/commands/migrate/migrate.h"

#include <algorithm>
#include <csignal>

#include <fmt/core.h>
#include <unistd.h>

#include "agent/commands/migrate/kubelet_restart.h"
#include "agent/commands/migrate/preflight.h"
#include "agent/commands/migrate/running_pods.h"
#include "agent/commands/migrate/setup_record.h"
#include "agent/commands/migrate/steps.h"
#include "agent/inputs/kubelet/kubelet_config.h"
#include "agent/log.h"
#include "cgroupfs/files.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// The static policy sets the cpusets of running containers every 10 s.
constexpr std::chrono::seconds kContainersFollowWithin{60};

Result<void> forget_migration() {
  TRY(replace_lasting_file(kMigrationFile, std::nullopt));
  // A package leaves no such folder behind.
  (void)remove_path(folder_of(kMigrationFile));
  wake_the_service();
  return {};
}

void list(const std::vector<Step>& steps, const char* prefix, MigrationReport& report) {
  for (const Step& step : steps) report.steps.push_back(prefix + step.description);
}

Result<void> take(const std::vector<Step>& steps, const char* prefix, MigrationReport& report) {
  std::size_t number = 0;
  for (const Step& step : steps) {
    const std::string& text = report.steps.emplace_back(prefix + step.description);
    log(Severity::kInfo,
        is_among(report.announced, text) ? fmt::format("step {} of {}", ++number, steps.size()) : text);
    // It is logged first, so that the journal names the step in which a run was cut off.
    log_action({.message = text, .severity = Severity::kInfo, .fields = {{"OUTCOME", "step"}}});
    Result<void> taken = step.take();
    if (taken) continue;
    log_action({.message = taken.error().message, .severity = Severity::kError, .fields = {{"OUTCOME", "failed"}}});
    return taken;
  }
  return {};
}

Result<void> undo(Migration migration, MigrationReport& report) {
  migration.is_undoing = true;
  // A full disk may be the very reason for undoing.
  (void)save_migration(kMigrationFile, migration);
  const Result<void> undone = take(steps_to_undo(migration), "undo: ", report).and_then([&] {
    if (migration.purpose == Purpose::kSetup) remove_folders_of(migration);
    return forget_migration();
  });
  if (undone) {
    log_action({.message = migration.title() + " was undone",
                .severity = Severity::kWarning,
                .fields = {{"OUTCOME", "undone"}}});
    return {};
  }
  return system_failure(
      fmt::format("not everything could be put back: {}. Run `{}` again, or mend the node and remove {}",
                  undone.error().message, migration.command(), kMigrationFile));
}

// Whether each container that should have CPUs of its own runs on just those.
bool containers_are_pinned(const Facts& facts) {
  if (!facts.pods || !facts.owners) return false;
  for (const SeenPod& pod : *facts.pods) {
    for (const SeenContainer& container : pod.containers) {
      const auto own = facts.owners->containers.find({pod.uid, container.name});
      const bool is_right = own != facts.owners->containers.end()
                                ? container.effective == own->second
                                : container.name.empty() || !container.effective.intersects(facts.owners->exclusive);
      if (!is_right) return false;
    }
  }
  return true;
}

// Lists what has really moved.
Result<void> compare_with_before(const Migration& migration, MigrationReport& report) {
  if (migration.purpose != Purpose::kMigration && migration.containers.empty()) return {};
  Result<Facts> facts;
  const bool are_pinned = wait_until(kContainersFollowWithin, [&] {
    facts = gather_facts(Root(), {}, Depth::kOnPinnedCpus);
    return facts && containers_are_pinned(*facts);
  });
  if (!facts) return Failure(facts.error());
  if (!are_pinned)
    report.warnings.push_back({"drift", "not every container is on its CPUs yet; see `coreward doctor`"});
  std::map<std::string, RunningContainer> by_id;
  for (const RunningPod& pod : running_pods(*facts)) {
    for (const RunningContainer& container : pod.containers) by_id.emplace(container.id, container);
  }
  report.moves.clear();
  for (const Migration::Container& before : migration.containers) {
    const auto now = by_id.find(before.id);
    Move move{before.namespace_name, before.pod, before.name, before.cpus, std::nullopt, before.has_own_cpus};
    if (now == by_id.end()) {
      report.warnings.push_back({"container-ended", fmt::format("{} has ended or restarted during the {}", move.label(),
                                                                name_of(migration.purpose))});
    } else if (is_a_move(before.cpus, now->second.cpus, before.has_own_cpus || now->second.has_own_cpus)) {
      move.to = now->second.cpus;
      report.moves.push_back(std::move(move));
    }
  }
  std::ranges::sort(report.moves, {}, &Move::label);
  return {};
}

void carry_out(const Migration& migration, MigrationReport& report) {
  const Result<void> done = take(steps_of(migration), "", report).and_then([&] {
    // The containers' earlier CPUs stay quiet for as long as the migration is on file, so it outlasts their moves.
    const Result<void> compared = compare_with_before(migration, report);
    if (!compared) report.warnings.push_back({"not-checked", compared.error().message});
    return record_for_undo(migration).and_then(forget_migration);
  });
  if (done)
    return log_action(
        {.message = migration.title() + " is done", .severity = Severity::kInfo, .fields = {{"OUTCOME", "done"}}});
  report.moves.clear();
  const Result<void> undone = undo(migration, report);
  report.failure = done.error().message + "; " + (undone ? "everything was put back" : undone.error().message);
}

Result<Descriptor> become_the_migration(const ConfigOverrides& overrides, Purpose purpose) {
  if (overrides.config || overrides.kubelet_config)
    return bad_input(
        "the service and the kubelet read their own files; use --config and --kubelet-config only with --dry-run");
  if (::geteuid() != 0)
    return system_failure(purpose == Purpose::kMigration
                              ? "a migration needs root; `coreward migrate --dry-run` only checks"
                              : "a setup needs root; `coreward setup --dry-run` only checks");
  // A connection that drops must not end the migration.
  std::signal(SIGHUP, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  return lock_migrations();
}

// Until the kubelet has left its earlier files, undoing costs nothing, and lets the checks see the pods of today.
bool should_finish(const Root& root, const Migration& cut_off, bool kubelet_is_unchanged,
                   const MigrationOptions& options) {
  const auto is_written = [&](const FileChange* file) {
    return root.read_if_present(file->path).value_or(file->earlier) == file->later;
  };
  const bool has_switched =
      cut_off.restarts_kubelet
          ? !kubelet_is_unchanged && std::ranges::all_of(cut_off.kubelet_files(), is_written)
          : cut_off.purpose != Purpose::kMigration && std::ranges::all_of(cut_off.files(), is_written);
  const bool is_opposed =
      (cut_off.purpose == Purpose::kSetup && options.purpose == Purpose::kUndo) ||
      (cut_off.purpose == Purpose::kMigration && options.purpose == Purpose::kMigration && cut_off.to != options.to);
  return has_switched && !is_opposed && !cut_off.is_undoing;
}

Result<std::optional<Preflight>> check_node(const Root& root, ConfigOverrides overrides, bool kubelet_is_unchanged,
                                            MigrationReport& report) {
  const Purpose purpose = report.options.purpose;
  const bool is_up = TRY(search_for_kubelet(root, std::nullopt)) && (!root.is_live() || kubelet_is_up());
  Facts facts = TRY(gather_facts(root, overrides, Depth::kOnPinnedCpus));
  if (purpose != Purpose::kMigration && !facts.faults.empty()) {
    // Our TOML may fit only the kubelet that comes next, or be about to go.
    overrides.own = OwnSettings();
    facts = TRY(gather_facts(root, overrides, Depth::kOnPinnedCpus));
    overrides.own.reset();
  }
  if (!facts.faults.empty()) return Failure(facts.faults.front());
  if (!facts.decision) return Failure(facts.items.error());
  // The file that was put back is newer than the kubelet, but is the one that it started with.
  if (kubelet_is_unchanged && !facts.decision->checkpoint_overrules) facts.decision->pending = false;
  const auto look = purpose == Purpose::kMigration ? preflight
                    : purpose == Purpose::kSetup   ? preflight_setup
                                                   : preflight_undo;
  return look(facts, overrides, is_up, report);
}

}  // namespace

Result<MigrationReport> migrate(const Root& root, const ConfigOverrides& overrides, const MigrationOptions& options) {
  MigrationReport report{.options = options};
  const Descriptor lock = options.dry_run ? Descriptor() : TRY(become_the_migration(overrides, options.purpose));
  bool kubelet_is_unchanged = false;
  if (const std::optional<Migration> earlier = TRY(load_migration(root))) {
    kubelet_is_unchanged = TRY(search_for_kubelet(root, std::nullopt)) == earlier->kubelet;
    const bool finishes = should_finish(root, *earlier, kubelet_is_unchanged, options);
    report.warnings.push_back({"migration-unfinished", fmt::format("{} was cut off, and is {}", earlier->title(),
                                                                   finishes ? "finished now" : "undone first")});
    if (options.dry_run) {
      list(finishes ? steps_of(*earlier) : steps_to_undo(*earlier), finishes ? "" : "undo: ", report);
      if (!finishes) report.warnings.push_back({"not-checked", "the checks can run only once that is undone"});
      // Whoever tries settings before writing them must not take this for a yes.
      if (overrides.config)
        report.blockers.push_back(
            {"migration-unfinished",
             fmt::format("other settings can be checked only after `{}` has run again", earlier->command())});
      return report;
    }
    if (finishes) {
      carry_out(*earlier, report);
      // One that an earlier release began has edited the kubelet's own file, and goes on to get our drop-ins.
      const bool was_asked_for = options.purpose == Purpose::kMigration && earlier->purpose == options.purpose &&
                                 file_name_of(earlier->kubelet_file.path) == kDropInName;
      if (report.failure || was_asked_for) return report;
    } else {
      TRY(undo(*earlier, report));
    }
  }
  const std::optional<Preflight> checked = TRY(check_node(root, overrides, kubelet_is_unchanged, report));
  if (!checked) return report;
  const Migration& migration = checked->migration;
  const std::vector<Step> steps = checked->is_there ? kubelet_steps_of(migration) : steps_of(migration);
  if (options.dry_run || !report.blockers.empty()) {
    list(steps, "", report);
  } else if (checked->is_there) {
    TRY(take(steps, "", report));
    if (!steps.empty()) TRY(record_for_undo(migration));
    const Result<void> synced = options.purpose == Purpose::kSetup ? wait_until_in_sync() : Result<void>();
    if (!synced) report.failure = synced.error().message + "; see `coreward doctor`";
  } else {
    TRY(save_migration(kMigrationFile, migration));
    if (options.announce && !steps.empty()) {
      for (const Step& step : steps) report.announced.push_back(step.description);
      options.announce(report.announced);
    }
    carry_out(migration, report);
  }
  return report;
}

}  // namespace coreward
