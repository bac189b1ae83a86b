#include "agent/commands/migrate/kubelet_restart.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <thread>

#include <fmt/core.h>

#include "agent/inputs/kubelet/cpu_manager_state.h"
#include "agent/inputs/kubelet/kubelet_process.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "agent/service/apply/apply.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/files.h"
#include "cgroupfs/state_file.h"
#include "cgroupfs/systemd.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// systemd gives the old kubelet 90 s to stop.
constexpr auto kKubeletReturnsWithin = 240s;
// kubeadm's unit starts it again after 10 s.
constexpr auto kKubeletStaysAway = 20s;
// One that refuses its flags may be gone before it is seen.
constexpr auto kKubeletNeverCame = 45s;

// Empty if there is no checkpoint that a kubelet would read.
std::string saved_policy(const Migration& migration) {
  const std::optional<CpuManagerState> state =
      read_cpu_manager_state(Root(), migration.cpu_state.path).value_or(std::nullopt);
  return state && !state->damage ? state->policy : "";
}

// The kubelet opens this socket once it has reached the runtime, set up its cgroups and accepted its checkpoints.
bool awaits_device_socket() {
  constexpr const char* kSocket = "/var/lib/kubelet/device-plugins/kubelet.sock";
  return Root().exists(kSocket) && !connect_to(kSocket, "no kubelet");
}

// That socket and the kubelet's checkpoint are the signs of a good start that need neither a port nor credentials.
Result<void> wait_for_kubelet(const Migration& migration, const std::optional<KubeletRun>& old,
                              const std::string& policy) {
  std::optional<KubeletRun> run = old;
  Clock::time_point since = Clock::now();
  int starts = 0;
  bool has_settled = false;
  // RKE2 starts its kubelet only once its runtime is up, and has loaded its images.
  const auto never_came = migration.kubelet_unit.starts_with("rke2") ? kKubeletReturnsWithin : kKubeletNeverCame;
  wait_until(kKubeletReturnsWithin, [&] {
    const std::optional<KubeletRun> now = find_kubelet(Root(), run);
    const bool is_new = now && now != old;
    if (std::exchange(run, now) != now) {
      since = Clock::now();
      starts += is_new ? 1 : 0;
      if (is_new) wake_the_service();
    }
    if (now && (!is_new || saved_policy(migration) != policy || awaits_device_socket())) since = Clock::now();
    has_settled = is_new && Clock::now() - since > kKubeletHasSettled;
    return has_settled || starts > 2 || (!now && Clock::now() - since > (starts > 0 ? kKubeletStaysAway : never_came));
  });
  if (has_settled) return {};
  return system_failure(fmt::format("the kubelet did not return with the CPU policy {}; see `journalctl -u {}`", policy,
                                    shell_word(migration.kubelet_unit)));
}

Result<void> check_is_untouched(const FileChange& change) {
  const std::optional<std::string> actual = TRY(Root().read_if_present(change.path));
  if (actual == change.earlier || actual == change.later) return {};
  return system_failure(printable(change.path) + " was changed by somebody else meanwhile");
}

// Whether a kubelet has started since its files got this content.
bool runs_with(const Migration& migration, Side side) {
  const std::optional<KubeletRun> run = find_kubelet(Root(), std::nullopt);
  const auto has_read = [&](const FileChange* file) {
    const Result<std::optional<std::string>> actual = Root().read_if_present(file->path);
    // A drop-in that is gone does not tell since when.
    return file->*side && actual && *actual == file->*side && !changed_since_start(Root(), *run, {file->path});
  };
  return run && std::ranges::all_of(migration.kubelet_files(), has_read);
}

// The kubelet starts with any part of them, so a power cut between two does no harm.
Result<void> put_kubelet_files(const Migration& migration, Side side) {
  for (const FileChange* file : migration.kubelet_files()) TRY(put(*file, file->*side));
  return migration.unit_file.is_change() || !migration.slice_files.empty() ? reload_units() : Result<void>();
}

Result<void> check_kubelet_files_are_untouched(const Migration& migration) {
  for (const FileChange* file : migration.kubelet_files()) TRY(check_is_untouched(*file));
  return {};
}

// The kubelet is never left stopped by us: a restart is one job, which systemd finishes even if we are killed.
Result<void> restart_with(const Migration& migration, Side side, const std::string& policy,
                          const std::optional<std::string>& checkpoint) {
  const std::string& state_file = migration.cpu_state.path;
  // Another policy's checkpoint goes first. A kubelet starts without one under either file, so a power cut does no
  // harm.
  const bool has_policy = saved_policy(migration) == policy && !migration.discards_checkpoint;
  const bool is_static = policy == cpu_policy_name(/*is_static=*/true);
  if (!has_policy) TRY(replace_lasting_file(state_file, std::nullopt));
  TRY(put_kubelet_files(migration, side));
  if (!has_policy || (!is_static && migration.purpose == Purpose::kMigration))
    TRY(replace_lasting_file(state_file, checkpoint, 0600));
  const std::optional<KubeletRun> old = TRY(search_for_kubelet(Root(), std::nullopt));
  // The static policy cannot hand out CPUs that placement still guards. The service is ordered before the kubelet, so
  // with both restarts queued its first pass comes while no kubelet runs, and ends placement before the next one
  // starts.
  if (is_static && Root().exists(kPlacementFile) && service_is_running()) TRY(restart_unit(kServiceUnit));
  TRY(restart_unit(migration.kubelet_unit));
  return wait_for_kubelet(migration, old, policy);
}

}  // namespace

bool kubelet_is_up() {
  const std::optional<KubeletRun> run = find_kubelet(Root(), std::nullopt);
  if (!run) return false;
  timespec uptime{};
  ::clock_gettime(CLOCK_BOOTTIME, &uptime);
  const auto started = std::chrono::duration<std::int64_t, std::centi>(run->start_ticks);
  const auto wait =
      std::chrono::ceil<std::chrono::seconds>(started + kKubeletHasSettled - std::chrono::seconds(uptime.tv_sec));
  return wait <= 0s || !wait_until(wait, [&] { return find_kubelet(Root(), run) != run; });
}

Result<void> switch_kubelet(const Migration& migration) {
  constexpr Side kLater = &FileChange::later;
  TRY(check_kubelet_files_are_untouched(migration));
  if (!migration.restarts_kubelet) return put_kubelet_files(migration, kLater).map(wake_the_service);
  const std::string policy = cpu_policy_name(migration.to == MigrationTarget::kStatic);
  const auto has_other_policy = [&] { return !is_among(std::array{std::string(), policy}, saved_policy(migration)); };
  const bool may_have_switched = runs_with(migration, kLater) && !has_other_policy() &&
                                 find_kubelet(Root(), migration.kubelet) != migration.kubelet;
  if (may_have_switched && wait_for_kubelet(migration, std::nullopt, policy)) return {};
  Result<void> restarted = restart_with(migration, kLater, policy, std::nullopt);
  // The old kubelet may have saved its checkpoint once more, just before it stopped.
  if (!restarted && has_other_policy()) return restart_with(migration, kLater, policy, std::nullopt);
  return restarted;
}

Result<void> switch_kubelet_back(const Migration& migration) {
  constexpr Side kEarlier = &FileChange::earlier;
  if (!migration.restarts_kubelet) return put_kubelet_files(migration, kEarlier);
  const FileChange& state = migration.cpu_state;
  // A kubelet that was down before cannot be expected to start with what it had then.
  if (migration.kubelet.pid == 0) {
    TRY(put_kubelet_files(migration, kEarlier));
    TRY(replace_lasting_file(state.path, state.earlier, 0600));
    return restart_unit(migration.kubelet_unit);
  }
  if (find_kubelet(Root(), migration.kubelet) == migration.kubelet) {
    Result<void> restored = put_kubelet_files(migration, kEarlier);
    if (!Root().exists(state.path)) TRY(replace_lasting_file(state.path, state.earlier, 0600));
    // A restart that an earlier run has queued may have overtaken us.
    if (!restored || find_kubelet(Root(), migration.kubelet) == migration.kubelet) return restored;
  }
  TRY(check_kubelet_files_are_untouched(migration));
  const std::string policy = cpu_policy_name(migration.was_static);
  if (runs_with(migration, kEarlier) && saved_policy(migration) == policy) return {};
  if (!migration.was_static) return restart_with(migration, kEarlier, policy, std::nullopt);
  // With its own earlier checkpoint, the static policy gives every container the CPUs that it had.
  if (restart_with(migration, kEarlier, policy, state.earlier)) return {};
  TRY(replace_lasting_file(state.path, std::nullopt));
  return restart_with(migration, kEarlier, policy, std::nullopt);
}

Result<Descriptor> lock_migrations() {
  TRY(make_folder(kStateFolder));
  return lock_file(kMigrationLockFile, 1s);
}

Result<void> put(const FileChange& change, const std::optional<std::string>& content) {
  if (TRY(Root().read_if_present(change.path)) == content) return {};
  TRY(check_is_untouched(change));
  return replace_lasting_file(change.path, content);
}

void wake_the_service() {
  // It would notice by itself too, only later.
  if (service_is_running()) (void)reload_or_start_unit(kServiceUnit);
}

bool wait_until(std::chrono::seconds patience, const std::function<bool()>& is_done, std::chrono::milliseconds pause) {
  for (const Clock::time_point deadline = Clock::now() + patience; !is_done(); std::this_thread::sleep_for(pause)) {
    if (Clock::now() > deadline) return false;
  }
  return true;
}

}  // namespace coreward
