#pragma once

#include <string>

#include "agent/diagnose/facts/facts.h"

// Builds the shell text of fixes. Each piece ends in a newline, and quotes whatever it takes from the node.
namespace coreward::fixes {

// The comment runs nothing even in a shell where "#" starts no comment, such as an interactive zsh.
std::string comment(std::string_view text);
// A comment that ends by pointing at `coreward config`, and that command.
std::string show_config(std::string_view advice = "");
// A comment that points at `coreward usage`, and that command.
std::string show_usage();
// Only describes how to make the pods use less memory or fewer pids, because each way ends a pod.
std::string restrain_pods(Kind kind);
// Its name, as a word for the shell.
std::string kubelet_unit(const Facts& facts);
// Where the kubelet would refuse its checkpoint's policy, it mends that first.
std::string restart_kubelet(const Facts& facts);
// These move a checkpoint aside. The kubelet then writes a new one, and allocates again for each running container.
std::string discard_cpu_state(const Facts& facts);
std::string discard_memory_state(const Facts& facts);
// For a kubelet whose files and checkpoint name different policies.
std::string reconcile_cpu_policy(const Facts& facts);
// Runs `migrate` towards the policy that our TOML goes with.
std::string migrate_again(const Facts& facts);
std::string recreate(const SeenPod& pod);
std::string remove_cgroup(const Facts& facts, const std::string& path);
std::string apply(const Facts& facts);
// Only describes the change, because restarting the kubelet before its file is edited would do harm.
std::string change_kubelet(const Facts& facts, std::string_view change);
// Only describes the change. `argument` is the one to change, by which it finds the file; it may be empty.
std::string change_boot_argument(const Facts& facts, std::string_view argument, std::string_view change);
// Only describes it, because it ends every pod.
std::string reboot();
// Writes a drop-in that sets one key to a TOML value, and runs `apply`.
std::string set_and_apply(const Facts& facts, std::string_view key, std::string_view value);
// Turns quiet CPUs on, or applies them. Nothing where that would not move the item off every pinned CPU.
std::optional<std::string> make_quiet(const Facts& facts, QuietItem item);
// Runs `apply`, and first reserves CPUs if none is reserved.
std::string confine_to_pools(const Facts& facts);
// Sets the limit through systemd if the cgroup is a unit's, so that a reload keeps it. `property` is "Name=value".
std::string set_limit(const Facts& facts, const std::string& cgroup, Controller controller, const char* file,
                      const std::string& value, const std::string& property);

}  // namespace coreward::fixes
