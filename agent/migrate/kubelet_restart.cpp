#include "agent/migrate/kubelet_restart.h"

#include <thread>

#include <fmt/core.h>

#include "agent/kubelet/cpu_manager_state.h"
#include "agent/kubelet/kubelet_process.h"
#include "agent/kubelet/setting_names.h"
#include "agent/node/apply.h"
#include "cgroupfs/files.h"
#include "cgroupfs/systemd.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// systemd gives the old kubelet 90 s to stop.
constexpr auto kKubeletReturnsWithin = 240s;
// A kubelet that refuses its settings or its cgroups exits within a moment of saving its checkpoint.
constexpr auto kKubeletHasSettled = 15s;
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

// The kubelet's checkpoint is the one sign of a good start that needs neither a port nor credentials.
Result<void> wait_for_kubelet(const Migration& migration, const std::optional<KubeletRun>& old,
                              const std::string& policy) {
  std::optional<KubeletRun> run = old;
  Clock::time_point since = Clock::now();
  int starts = 0;
  bool has_settled = false;
  wait_until(kKubeletReturnsWithin, [&] {
    const std::optional<KubeletRun> now = find_kubelet(Root(), run);
    const bool is_new = now && now != old;
    if (std::exchange(run, now) != now) {
      since = Clock::now();
      starts += is_new ? 1 : 0;
      if (is_new) wake_the_service();
    }
    if (now && (!is_new || saved_policy(migration) != policy)) since = Clock::now();
    has_settled = is_new && Clock::now() - since > kKubeletHasSettled;
    return has_settled || starts > 2 ||
           (!now && Clock::now() - since > (starts > 0 ? kKubeletStaysAway : kKubeletNeverCame));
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

// Whether a kubelet has started since the file got this content.
bool runs_with(const FileChange& file, const std::optional<std::string>& content) {
  const std::optional<KubeletRun> run = find_kubelet(Root(), std::nullopt);
  const Result<std::optional<std::string>> actual = Root().read_if_present(file.path);
  return run && actual && *actual == content && !changed_since_start(Root(), *run, {file.path});
}

// The kubelet is never left stopped by us: a restart is one job, which systemd finishes even if we are killed.
Result<void> restart_with(const Migration& migration, const std::optional<std::string>& content,
                          const std::string& policy, const std::optional<std::string>& checkpoint) {
  const std::string& state_file = migration.cpu_state.path;
  // The checkpoint goes first. A kubelet starts without one under either file, so a power cut does no harm.
  const bool keeps_checkpoint = policy == cpu_policy_name(/*is_static=*/true) && saved_policy(migration) == policy;
  if (!keeps_checkpoint) TRY(replace_lasting_file(state_file, std::nullopt));
  TRY(put(migration.kubelet_file, content));
  if (!keeps_checkpoint) TRY(replace_lasting_file(state_file, checkpoint, 0600));
  const std::optional<KubeletRun> old = find_kubelet(Root(), std::nullopt);
  TRY(restart_unit(migration.kubelet_unit));
  return wait_for_kubelet(migration, old, policy);
}

}  // namespace

Result<void> switch_kubelet(const Migration& migration) {
  const FileChange& file = migration.kubelet_file;
  const std::string policy = cpu_policy_name(migration.to == MigrationTarget::kStatic);
  TRY(check_is_untouched(file));
  if (runs_with(file, file.later) && wait_for_kubelet(migration, std::nullopt, policy)) return {};
  Result<void> restarted = restart_with(migration, file.later, policy, std::nullopt);
  // The old kubelet may have saved its checkpoint once more, just before it stopped.
  if (!restarted && !is_among(std::array{std::string(), policy}, saved_policy(migration)))
    return restart_with(migration, file.later, policy, std::nullopt);
  return restarted;
}

Result<void> switch_kubelet_back(const Migration& migration) {
  const FileChange& file = migration.kubelet_file;
  const FileChange& state = migration.cpu_state;
  if (find_kubelet(Root(), migration.kubelet) == migration.kubelet) {
    Result<void> restored = put(file, file.earlier);
    if (!Root().exists(state.path)) TRY(replace_lasting_file(state.path, state.earlier, 0600));
    // A restart that an earlier run has queued may have overtaken us.
    if (!restored || find_kubelet(Root(), migration.kubelet) == migration.kubelet) return restored;
  }
  TRY(check_is_untouched(file));
  const std::string policy = cpu_policy_name(migration.was_static);
  // A drop-in that is gone does not tell since when.
  if (file.earlier && runs_with(file, file.earlier) && saved_policy(migration) == policy) return {};
  if (!migration.was_static) return restart_with(migration, file.earlier, policy, std::nullopt);
  // With its own earlier checkpoint, the static policy gives every container the CPUs that it had.
  if (restart_with(migration, file.earlier, policy, state.earlier)) return {};
  TRY(replace_lasting_file(state.path, std::nullopt));
  return restart_with(migration, file.earlier, policy, std::nullopt);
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

bool wait_until(std::chrono::seconds patience, const std::function<bool()>& is_done) {
  for (const Clock::time_point deadline = Clock::now() + patience; !is_done(); std::this_thread::sleep_for(250ms)) {
    if (Clock::now() > deadline) return false;
  }
  return true;
}

}  // namespace coreward
