#include "agent/snapshot/snapshot.h"

#include <algorithm>

#include <fmt/core.h>

#include "agent/config/openshift_pinning.h"
#include "agent/config/saved_config.h"
#include "agent/explain/explain.h"
#include "agent/inspect/facts.h"
#include "agent/inspect/unit_limits.h"
#include "topology/read_machine.h"
#include "topology/text.h"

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

// Its lines keep their numbers, which origins name.
std::string without_comments(std::string_view toml) {
  std::string bare;
  char quote = 0;
  bool in_comment = false;
  for (const char c : toml) {
    if (c == '\n') quote = 0;
    in_comment = c != '\n' && (in_comment || (c == '#' && quote == 0));
    if (in_comment) continue;
    if (c == '"' || c == '\'') quote = quote == 0 ? c : quote == c ? '\0' : quote;
    bare += c;
  }
  return bare;
}

// A list of what may be kept, so that a file that we come to read later is left out rather than leaked.
std::optional<std::string> fit_to_share(const std::string& path, const std::string& text) {
  const auto is_among = [&](std::initializer_list<std::string_view> paths) {
    return std::find(paths.begin(), paths.end(), path) != paths.end();
  };
  if (path == "/proc/self/mountinfo")
    return lines_where(text, [](std::string_view line) { return line.find(" - cgroup ") != std::string_view::npos; });
  if (path.starts_with("/proc/") && path.ends_with("/stat")) return bare_stat(text);
  if (path.starts_with("/proc/") && path.ends_with("/status")) {
    return lines_where(text, [](std::string_view line) {
      return line.starts_with("Uid:") || line.starts_with("NSpid:") || line.starts_with("Cpus_allowed_list:");
    });
  }
  if (path.starts_with("/sys/") || path.ends_with("/cpu_manager_state") || path.starts_with("/proc/irq/") ||
      path.starts_with("/proc/sys/kernel/") || (path.starts_with("/proc/") && path.ends_with("/cgroup")) ||
      is_among({"/proc/meminfo", "/proc/cgroups", "/proc/interrupts", kWorkloadPinningFile, kRecordFile, kMemoFile,
                kPlacementFile})) {
    return text;
  }
  if (path.find("/systemd/") != std::string::npos &&
      (path.find(".slice") != std::string::npos || path.find("/slice.d/") != std::string::npos))
    return limit_lines_of(text);
  // These count by their names alone.
  if (path.starts_with("/var/log/containers/") ||
      is_among({kIgnoreIsolcpusFile, kStarlingxFile, "/etc/containerd/config.toml"}))
    return "";
  return std::nullopt;
}

Result<void> add_own_files(const Root& root, const ConfigOverrides& overrides, Recording& snapshot) {
  ConfigFiles reader(root);
  const std::vector<TextFile> files = TRY(read_own_files(reader, overrides.config));
  for (const TextFile& file : files)
    snapshot[overrides.config ? "/etc/coreward/coreward.toml" : file.path] = without_comments(file.text);
  return {};
}

Result<Config> neighbours_config(const Facts& facts) {
  if (!facts.kubelet_is_known) return Failure(facts.faults.back());
  Config config = facts.node.config;
  const std::optional<KubeletRun> kubelet = facts.decision ? facts.decision->memo.kubelet : std::nullopt;
  if (kubelet && !config.is_saved)
    config.saved_change = changed_since_start(facts.node.root, *kubelet, config.kubelet_files);
  return config;
}

}  // namespace

Result<Recording> take_snapshot(const Root& root, const ConfigOverrides& overrides) {
  Recording seen;
  const Facts facts = TRY(gather_facts(root.recorded_in(seen), overrides, Depth::kAll));
  read_all_levels(facts);
  Recording snapshot;
  const Result<void> has_own_files = add_own_files(root, overrides, snapshot);
  snapshot[kSnapshotFile] =
      format_saved_config(has_own_files ? neighbours_config(facts)
                                        : Failure(facts.faults.empty() ? has_own_files.error() : facts.faults.front()));
  // A folder in its place cannot be read either, so that no check passes for want of the file.
  if (!facts.cpu_state) snapshot[path_from("/", facts.node.config.cpu_state_file())] = std::nullopt;

  const std::string self = root.is_live() ? fmt::format("/proc/{}", ::getpid()) : "/proc/self/smaps";
  for (const auto& [path, content] : seen) {
    // A capture's files can name any path, and whoever unpacks the archive must be safe.
    if (path != path_from("/", path) || path == "/" || is_within(path, self) || path == "/proc/stat") continue;
    if (content) {
      if (std::optional<std::string> text = fit_to_share(path, *content)) snapshot.emplace(path, std::move(text));
    } else if (path.starts_with("/sys/") || path.starts_with("/var/log/pods/") || path == "/run/systemd/transient") {
      snapshot.emplace(path, std::nullopt);
    }
  }
  // A live node tells these through system calls.
  snapshot["/proc/self/smaps"] = fmt::format("KernelPageSize: {} kB\n", facts.node.machine.page_bytes / 1024);
  snapshot["/proc/1/comm"] = facts.naming.systemd_is_init ? "systemd\n" : "init\n";
  return snapshot;
}

}  // namespace coreward
