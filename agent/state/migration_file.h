#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/migration/carry_over.h"
#include "topology/base/root.h"

// All that `migrate` needs to finish or undo its work. It is saved before the first change, and removed after the last.
namespace coreward {

// Not in /run, since the changed files outlast a reboot.
inline constexpr const char* kMigrationFile = "/var/lib/coreward/migration.json";
inline constexpr const char* kMigrationToml = "/etc/coreward/conf.d/90-placement.toml";
inline constexpr const char* kMigrationLockFile = "/run/coreward/migrate.lock";

// A file that does not exist has no content.
struct FileChange {
  std::string path;
  std::optional<std::string> earlier{};
  std::optional<std::string> later{};

  bool is_change() const { return earlier != later; }
  bool operator==(const FileChange&) const = default;
};

struct Migration {
  struct Container {
    std::string namespace_name;
    std::string pod;
    std::string name;
    std::string id;
    CpuSet cpus;
    bool has_own_cpus = false;
    std::string uid{};  // of the pod; version 1 lacks it

    bool operator==(const Container&) const = default;
  };

  MigrationTarget to = MigrationTarget::kPlacement;
  bool is_undoing = false;
  FileChange toml{};
  FileChange kubelet_file{};   // our drop-in; in version 1 it may be the kubelet's own file
  FileChange unit_file{};      // the drop-in that gives the kubelet's unit --config-dir
  std::string kubelet_keys{};  // what `kubelet_file` sets, for people
  FileChange cpu_state{};      // the kubelet writes the later one
  std::string kubelet_unit{};
  bool restarts_kubelet = false;
  // The rest is how things were before.
  KubeletRun kubelet{};  // its pid is 0 if none was up
  bool was_static = false;
  bool service_ran = true;
  bool had_enforced = true;
  std::vector<Container> containers{};

  bool operator==(const Migration&) const = default;
};

std::string format_migration(const Migration& migration);
// Versions 1 and 2.
Result<Migration> parse_migration(std::string_view text);
// Nothing unless one is under way.
Result<std::optional<Migration>> load_migration(const Root& root);
// For a snapshot: without the files' contents. Empty if the text cannot be used.
std::string redact_migration(std::string_view text);

}  // namespace coreward
