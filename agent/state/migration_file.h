#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/migration/carry_over.h"
#include "topology/base/root.h"

// All that `setup` and `migrate` need to finish or undo their work. It is saved before the first change, and removed
// after the last.
namespace coreward {

// Not in /run, since the changed files outlast a reboot.
inline constexpr const char* kMigrationFile = "/var/lib/coreward/migration.json";
// The sum of all setups so far, in the same format, for `setup --undo`.
inline constexpr const char* kSetupFile = "/var/lib/coreward/setup.json";
// `setup` keeps the kernel's arguments in the first where there is update-grub, and in the second where there is
// grubby.
inline constexpr const char* kGrubDropIn = "/etc/default/grub.d/90-coreward.cfg";
inline constexpr const char* kGrubbyFile = "/etc/coreward/kernel-args";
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

// Which content of each file is meant.
using Side = std::optional<std::string> FileChange::*;

// `migrate`, `setup` and `setup --undo`.
enum class Purpose { kMigration, kSetup, kUndo };

constexpr std::string_view name_of(Purpose purpose) {
  return purpose == Purpose::kMigration ? "migration" : purpose == Purpose::kSetup ? "setup" : "undo";
}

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

  Purpose purpose = Purpose::kMigration;
  MigrationTarget to = MigrationTarget::kPlacement;
  bool is_undoing = false;
  FileChange toml{};           // what is carried over from the other CPU policy
  FileChange kubelet_file{};   // our drop-in; in version 1 it may be the kubelet's own file
  FileChange unit_file{};      // the drop-in that gives the kubelet's unit --config-dir
  std::string kubelet_keys{};  // what `kubelet_file` sets, for people
  FileChange cpu_state{};      // the kubelet writes the later one
  std::string kubelet_unit{};
  bool restarts_kubelet = false;
  // These are only for a setup and its undo.
  std::vector<FileChange> own_files{};    // our other TOML files
  std::vector<FileChange> slice_files{};  // those that put the kubelet and the runtime into their slice
  FileChange runtime_file{};              // the drop-in that enables NRI
  std::string runtime_unit{};
  FileChange boot_file{};              // the kernel's arguments
  std::vector<std::string> folders{};  // those that exist only for the setup's files
  bool discards_checkpoint = false;    // the static policy stays, and would refuse it beside its new reserved CPUs
  bool way_back_ends_placement = false;
  // The rest is how things were before. For an undo, the service's state is the one before the setup.
  KubeletRun kubelet{};  // its pid is 0 if none was up
  bool was_static = false;
  bool service_ran = true;
  bool had_enforced = true;
  bool service_was_enabled = true;
  std::vector<Container> containers{};

  // Those that change: the ones that a kubelet's start goes by, and all but `cpu_state`.
  std::vector<const FileChange*> kubelet_files() const;
  std::vector<const FileChange*> files() const;
  // "a migration to static", and the command that began it.
  std::string title() const;
  std::string command() const;

  bool operator==(const Migration&) const = default;
};

std::string format_migration(const Migration& migration);
// Versions 1 to 3.
Result<Migration> parse_migration(std::string_view text);
// Nothing unless one is under way.
Result<std::optional<Migration>> load_migration(const Root& root);
// Nothing unless the node is set up.
Result<std::optional<Migration>> load_setup(const Root& root);
// For a snapshot: without the files' contents. Empty if the text cannot be used.
std::string redact_migration(std::string_view text);

}  // namespace coreward
