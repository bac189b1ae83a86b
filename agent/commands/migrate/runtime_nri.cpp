#include "agent/commands/migrate/runtime_nri.h"

#include <cerrno>

#include <fmt/core.h>

#include "agent/commands/migrate/blockers.h"
#include "agent/commands/migrate/kubelet_restart.h"
#include "agent/commands/migrate/setup_record.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "cgroupfs/files.h"
#include "cgroupfs/systemd.h"

namespace coreward {
namespace {

constexpr const char* kContainerdUnit = "containerd.service";
constexpr const char* kCrioUnit = "crio.service";
// A runtime goes through all its containers before it is ready.
constexpr std::chrono::seconds kRuntimeReturnsWithin{180};
constexpr std::chrono::seconds kNriComesWithin{60};

// Nothing if the runtime would read no file of ours, or if a capture does not show that it needs one.
Result<std::optional<TextFile>> nri_drop_in(const Root& root, const std::string& unit) {
  if (unit == kCrioUnit && root.is_live())
    return TextFile{"/etc/crio/crio.conf.d/zz-coreward.conf",
                    "# From `coreward setup`.\n[crio.nri]\nenable_nri = true\n"};
  if (unit != kContainerdUnit) return std::nullopt;
  ConfigFiles files(root);
  const ContainerdNri nri = TRY(host_containerd_nri(files));
  if (nri.is_enabled.value_or(!root.is_live())) return std::nullopt;
  if (nri.drop_in) {
    ConfigFiles with_ours(root, {{nri.drop_in->path, nri.drop_in->text}});
    if (TRY(host_containerd_nri(with_ours)).is_enabled == true) return nri.drop_in;
  }
  return bad_input(
      "containerd has NRI off, and its configuration imports no file of ours that could turn it on; set "
      "`disable = false` under [plugins.\"io.containerd.nri.v1.nri\"] there, and restart containerd");
}

}  // namespace

std::string find_runtime_unit(const Facts& facts) {
  const Task* task = facts.node.config.may_use_crio ? facts.host_process("crio") : nullptr;
  const bool is_crio = task != nullptr;
  if (!is_crio) task = facts.host_process("containerd");
  const std::string unit = is_crio ? kCrioUnit : kContainerdUnit;
  return task != nullptr && file_name_of(task->cgroups.path) == unit ? unit : "";
}

Result<void> add_runtime_file(const Facts& facts, Migration& migration, MigrationReport& report) {
  const Root& root = facts.node.root;
  if (root.is_live() ? connect_to(kNriSocket, "no runtime").has_value() : root.exists(kNriSocket)) return {};
  // k3s and RKE2 bring a containerd of their own, beside which the host may run another.
  const std::string unit = migration.kubelet_unit == kKubeletUnit ? find_runtime_unit(facts) : "";
  const Result<std::optional<TextFile>> drop_in = nri_drop_in(root, unit);
  if (!drop_in) {
    report.blockers.push_back({"nri-unreachable", drop_in.error().message});
    return {};
  }
  const FileChange change = *drop_in ? TRY(change_to(root, (*drop_in)->path, (*drop_in)->text)) : FileChange();
  if (!change.is_change()) {
    // Before a node has joined its cluster, its runtime need not run.
    if (!root.is_live() || migration.kubelet.pid != 0) check_nri(facts.node, report);
    return {};
  }
  if (root.is_live() && unit == kContainerdUnit && TRY(make_systemd_bus()->text(unit, "KillMode")) != "process") {
    report.blockers.push_back({"nri-unreachable",
                               "containerd has NRI off, and a restart would end its containers, since its unit lacks "
                               "KillMode=process; add that, and reload systemd"});
  }
  migration.runtime_file = change;
  migration.runtime_unit = unit;
  return {};
}

Result<void> switch_runtime(const Migration& migration, Side side) {
  const std::string& unit = migration.runtime_unit;
  const FileChange& file = migration.runtime_file;
  const auto answers = [] { return connect_to(kNriSocket, "no runtime").has_value(); };
  // The time at which its last main process started.
  const auto started = [&] { return make_systemd_bus()->number(unit, "ExecMainStartTimestampMonotonic").value_or(0); };
  const bool is_enabling = (side == &FileChange::later) == (migration.purpose == Purpose::kSetup);
  const bool had_content = TRY(Root().read_if_present(file.path)) == file.*side;
  TRY(put(file, file.*side));
  // Otherwise a run that was cut off has finished this step, or never came to it.
  if (!had_content || answers() != is_enabling) {
    const std::uint64_t earlier = started();
    TRY(restart_unit(unit));
    wait_until(kRuntimeReturnsWithin, [&] { return started() > earlier; });
  }
  // Starting a unit that is up, or on its way up, only waits for it.
  Result<void> is_up;
  wait_until(kRuntimeReturnsWithin, [&] {
    is_up = make_systemd_bus()->start(unit);
    return is_up || is_up.error().error_number != ETIMEDOUT;
  });
  TRY(is_up);
  if (!is_enabling || wait_until(kNriComesWithin, answers)) return {};
  return system_failure(fmt::format("the runtime does not answer at {}; see `journalctl -u {}`", kNriSocket, unit));
}

}  // namespace coreward
