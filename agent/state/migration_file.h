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

    bool operator==(const Container&) const = default;
  };

  MigrationTarget to = MigrationTarget::kPlacement;
  bool is_undoing = false;
  FileChange toml{};
  FileChange kubelet_file{};
  std::string kubelet_keys{};  // what changes in that file, for people
  FileChange cpu_state{};      // the kubelet writes the later one
  std::string kubelet_unit{};
  // The rest is how things were before.
  KubeletRun kubelet{};
  bool was_static = false;
  bool service_ran = true;
  bool had_enforced = true;
  std::vector<Container> containers{};

  bool operator==(const Migration&) const = default;
};

std::string format_migration(const Migration& migration);
Result<Migration> parse_migration(std::string_view text);
// Nothing unless one is under way.
Result<std::optional<Migration>> load_migration(const Root& root);
// For a snapshot: without the files' contents. Empty if the text cannot be used.
std::string bare_migration(std::string_view text);

}  // namespace coreward
