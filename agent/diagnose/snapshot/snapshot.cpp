#include "agent/diagnose/snapshot/snapshot.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "agent/diagnose/explain/declarations.h"
#include "agent/diagnose/explain/explain.h"
#include "agent/diagnose/facts/facts.h"
#include "agent/diagnose/facts/host_partitions.h"
#include "agent/diagnose/facts/pod_requests.h"
#include "agent/diagnose/facts/unit_limits.h"
#include "agent/diagnose/usage/usage.h"
#include "agent/inputs/formats/read_toml.h"
#include "agent/inputs/kubelet/distributions.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "agent/inputs/node/host_units.h"
#include "agent/inputs/node/saved_config.h"
#include "agent/state/annotations_file.h"
#include "agent/state/baseline_file.h"
#include "agent/state/daemons_file.h"
#include "agent/state/migration_file.h"
#include "agent/state/peaks_file.h"
#include "agent/state/tuning_file.h"
#include "cgroupfs/undo_file.h"
#include "topology/base/text.h"
#include "topology/devices.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

template <class Keep>
std::string lines_where(std::string_view text, Keep keep) {
  std::string kept;
  for (const std::string_view line : split(text, '\n')) {
    if (keep(line)) kept.append(line).append("\n");
  }
  return kept;
}

// Keeps only the kernel arguments about CPUs and cgroups. The others may name disks, addresses and passwords.
std::string cpu_and_cgroup_arguments(std::string_view command_line) {
  constexpr std::array kNames{"rcu_nocb_poll",
                              "kthread_cpus",
                              "nosmt",
                              "maxcpus",
                              "nr_cpus",
                              "possible_cpus",
                              "swapaccount",
                              "workqueue.unbound_cpus",
                              "systemd.cpu_affinity",
                              "tuned.non_isolcpus",
                              "systemd.unified_cgroup_hierarchy",
                              "systemd.legacy_systemd_cgroup_controller",
                              "SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE",
                              "cgroup"};
  const std::vector<BootArgument> about_cpus = cpu_arguments_in(command_line);
  auto next = about_cpus.begin();
  std::string kept;
  bool is_for_init = false;
  for (const BootArgument& argument : parse_kernel_command_line(command_line)) {
    const bool is_about_cpus = next != about_cpus.end() && next->name == argument.name;
    if (!is_about_cpus && !argument.name.starts_with("cgroup_") && !is_among(kNames, argument.name)) continue;
    const std::string& text = is_about_cpus ? (next++)->text : argument.text;
    if (!std::exchange(is_for_init, argument.is_for_init) && is_for_init) kept += "-- ";
    kept += has_part(argument.text, ' ') ? fmt::format("\"{}\" ", text) : text + ' ';
  }
  return std::string(trim(kept)) + '\n';
}

bool only_existence_matters(const std::string& path) {
  return path.starts_with("/var/log/containers/") || path == kIgnoreIsolcpusFile || path == kTunedPidFile ||
         path == kTunedEnabledFile || path == kNriPolicyFolder || path == "/etc/containerd/config.toml" ||
         path == kKubeVirtFolder || path == kNvidiaHookFile ||
         (is_within(path, kDevicePluginFolder) && path.ends_with(".sock"));
}

bool is_unreadable(const Root& root, const std::string& path) {
  const Result<std::string> text = root.read(path);
  return !text && !is_absent(text.error());
}

// What a snapshot may keep of a file. This is an allow list, so a file that we start to read later is not leaked.
std::optional<std::string> shareable_content(const std::string& path, const std::string& text) {
  constexpr std::array kSharedWhole{"/proc/meminfo",
                                    "/proc/loadavg",
                                    "/proc/cgroups",
                                    "/proc/interrupts",
                                    kWorkloadPinningFile,
                                    kRecordFile,
                                    kBaselineFile,
                                    kPlacementFile,
                                    kTuningFile,
                                    kAnnotationsFile,
                                    kPeaksFile,
                                    kTunedProfileFile,
                                    kTunedLastProfileFile,
                                    "/proc/sys/vm/stat_interval",
                                    "/proc/2/task/2/children"};
  if (path == "/proc/self/mountinfo")
    return lines_where(text, [](std::string_view line) { return has_part(line, " - cgroup"); });
  if (path == "/proc/cmdline") return cpu_and_cgroup_arguments(text);
  if (path.starts_with("/proc/") && path.ends_with("/stat")) return redact_stat(text);
  if (path.starts_with("/proc/") && path.ends_with("/status")) {
    return lines_where(text, [](std::string_view line) {
      return line.starts_with("Uid:") || line.starts_with("NSpid:") || line.starts_with("RssFile:") ||
             line.starts_with("Cpus_allowed_list:");
    });
  }
  if (path.starts_with("/sys/") || path.ends_with("/cpu_manager_state") || path.ends_with("/memory_manager_state") ||
      path.starts_with("/proc/irq/") || path.starts_with("/proc/sys/kernel/") ||
      path.ends_with("/neigh/default/interval_probe_time_ms") ||
      (path.starts_with("/proc/") && (path.ends_with("/cgroup") || path.ends_with("/oom_score_adj"))) ||
      is_among(kSharedWhole, path)) {
    return text;
  }
  if (path.find("/systemd/") != std::string::npos &&
      (path.find(".slice") != std::string::npos || path.find("/slice.d/") != std::string::npos))
    return limit_lines_of(text);
  if (std::optional<std::string> redacted = redact_neighbour_file(path, text)) return redacted;
  if (std::optional<std::string> redacted = redact_boot_file(path, text)) return redacted;
  if (path == kDeviceCheckpointFile) return redact_device_checkpoint(text);
  if (path == kNvidiaConfigFile) return redact_nvidia_config(text);
  if (path == kMigrationFile) return redact_migration(text);
  if (path.ends_with(kOvnPinningName)) return text.empty() ? "" : "1\n";
  if (is_crio_config(path)) return redact_crio_config(text);
  if (only_existence_matters(path)) return "";
  return std::nullopt;
}

Result<void> add_own_files(const Root& root, const ConfigOverrides& overrides, Recording& snapshot) {
  ConfigFiles reader(root);
  const std::vector<TextFile> files = TRY(read_own_files(reader, overrides.config));
  for (const TextFile& file : files) {
    const bool is_drop_in = folder_of(file.path).ends_with("/conf.d") && file.path.ends_with(".toml");
    snapshot[is_drop_in ? "/etc/coreward/conf.d/" + file_name_of(file.path) : "/etc/coreward/coreward.toml"] =
        toml_without_comments(file.text);
  }
  return {};
}

// A recording omits failed reads, and stores a file that was only seen as empty. An unreadable file is stored as a
// folder instead, so that reading it fails in the snapshot too, and no check passes by mistake.
void mark_unreadable(const Root& root, const Config& config, Recording& seen) {
  for (const std::string& path :
       std::initializer_list<std::string>{path_from("/", config.cpu_state_file()),
                                          path_from("/", config.kubelet_folder + "/memory_manager_state"),
                                          kRecordFile,
                                          kBaselineFile,
                                          kPlacementFile,
                                          kTuningFile,
                                          kAnnotationsFile,
                                          kTunedProfileFile,
                                          kTunedLastProfileFile,
                                          kWorkloadPinningFile,
                                          kDeviceCheckpointFile,
                                          kNvidiaConfigFile,
                                          kMigrationFile,
                                          "/proc/cmdline",
                                          "/etc/default/grub",
                                          "/etc/kernel/cmdline",
                                          "/proc/cgroups",
                                          "/proc/interrupts",
                                          "/proc/meminfo",
                                          "/sys/fs/cgroup/cgroup.controllers"}) {
    if (const auto known = seen.find(path); known != seen.end() && known->second && !known->second->empty()) continue;
    const Result<std::optional<std::string>> text = root.read_if_present(path);
    if (!text || *text) seen[path] = text ? *text : std::nullopt;
  }
  for (auto& [path, content] : seen) {
    if (content == "" && !only_existence_matters(path) && shareable_content(path, "") && is_unreadable(root, path))
      content.reset();
  }
}

// A live node shows an unmovable interrupt by a file's mode. A snapshot keeps no modes, so it gets debugfs's flag.
void add_unmovable_interrupts(const Facts& facts, Recording& snapshot) {
  if (!facts.interrupts) return;
  for (const Interrupt& interrupt : *facts.interrupts) {
    if (!interrupt.is_movable && !interrupt.is_per_cpu)
      snapshot.emplace(interrupt_flags_file(interrupt.number), kUnmovableInterruptFlag);
  }
}

void mark_new_boot_files(const Facts& facts, Recording& snapshot) {
  for (const WrittenArgument& argument : facts.boot.written.value_or(std::vector<WrittenArgument>())) {
    std::optional<std::string>& text = snapshot[argument.file];
    if (argument.is_from_this_setup && text && !text->starts_with(kWrittenSinceBoot))
      text->insert(0, kWrittenSinceBoot);
  }
}

// Reads what quiet CPUs go by even where they are off, so that they can be tried on the snapshot.
void read_for_quiet_cpus(const Facts& facts) {
  Node node = facts.node;
  // With interrupts among the items, irqbalance would be asked.
  QuietSettings& quiet = node.config.settings.own.quiet;
  quiet.enable = {true};
  quiet.move = {{QuietItem::kRps}};
  quiet.housekeeping = {Housekeeping::kReserved};
  read_inputs(node, {Part::kQuiet});
  for (const Interrupt& interrupt : facts.interrupts.value_or(std::vector<Interrupt>())) {
    read_node_of(node.root, interrupt);
    (void)read_effective_affinity(node.root, interrupt);
  }
}

Result<Config> neighbours_config(const Facts& facts) {
  if (!facts.kubelet_is_known && !facts.node.config.settings.unknown_kubelet) return Failure(facts.faults.back());
  Config config = facts.node.config;
  const std::optional<KubeletRun> kubelet = facts.decision ? facts.decision->kubelet_baseline.kubelet : std::nullopt;
  if (kubelet && !config.is_saved)
    config.saved_change = changed_since_start(facts.node.root, *kubelet, config.kubelet_files);
  return config;
}

}  // namespace

Result<Recording> take_snapshot(const Root& root, const ConfigOverrides& overrides) {
  Recording seen;
  const Facts facts = TRY(gather_facts(root.recorded_in(seen), overrides, Depth::kAll));
  read_all_levels(facts);
  (void)read_host_partitions(facts);
  read_for_quiet_cpus(facts);
  if (facts.decision) (void)read_usage(facts.node, *facts.decision);
  (void)measure_pods(facts.node);
  (void)load_peaks(facts.node.root);
  (void)read_pod_requests(facts.node);
  (void)read_pci_devices(facts.node.root);
  for (const NumaNode& node : facts.node.machine.nodes)
    (void)read_huge_pages_of(facts.node.root, facts.node.machine, node);
  mark_unreadable(root, facts.node.config, seen);
  Recording snapshot;
  const Result<void> has_own_files = add_own_files(root, overrides, snapshot);
  snapshot[kSnapshotFile] =
      format_saved_config(has_own_files ? neighbours_config(facts)
                                        : Failure(facts.faults.empty() ? has_own_files.error() : facts.faults.front()));
  if (root.is_live() || root.exists(kKubeletUnitFile))
    snapshot[kKubeletUnitFile] = format_kubelet_unit(facts.kubelet_unit);
  if (!facts.cpu_state) snapshot[path_from("/", facts.node.config.cpu_state_file())] = std::nullopt;
  if (!facts.memory_state) snapshot[path_from("/", facts.memory_state_file())] = std::nullopt;
  add_unmovable_interrupts(facts, snapshot);
  if (const std::vector<PodDeclaration> pods = read_declarations(facts); !pods.empty())
    snapshot[kDeclarationsFile] = format_declarations(pods);
  // The units' files may hold secrets, so the snapshot has only the affinities, in the file that remembers such.
  if (const Result<HostUnits> units = read_host_units(facts.node, {.undo = load_undo_log(root)});
      !units || !units->affinities.empty())
    snapshot[kDaemonsFile] = units ? std::optional(format_daemons(units->affinities)) : std::nullopt;

  const std::string self = root.is_live() ? fmt::format("/proc/{}", ::getpid()) : "/proc/self/smaps";
  for (const auto& [path, content] : seen) {
    // A capture's configuration can name any path. Keep only normalised ones, so that unpacking stays in its folder.
    if (path != path_from("/", path) || path == "/" || is_within(path, self) || path == "/proc/stat") continue;
    if (content) {
      if (std::optional<std::string> text = shareable_content(path, *content)) snapshot.emplace(path, std::move(text));
    } else if (shareable_content(path, "") || path.starts_with("/var/log/pods/") || path == "/run/systemd/transient" ||
               path == "/run/systemd/system") {
      snapshot.emplace(path, std::nullopt);
    }
  }
  mark_new_boot_files(facts, snapshot);
  // The folder says that the socket was looked for.
  if (root.is_live()) snapshot[folder_of(kNriSocket)] = std::nullopt;
  if (root.exists(kNriSocket)) snapshot[kNriSocket] = "";
  // On a live node these two facts come from system calls, so the snapshot needs files in their place.
  snapshot["/proc/self/smaps"] = fmt::format("KernelPageSize: {} kB\n", facts.node.machine.page_bytes / 1024);
  snapshot["/proc/1/comm"] = facts.naming.systemd_is_init ? "systemd\n" : "init\n";
  return snapshot;
}

}  // namespace coreward
