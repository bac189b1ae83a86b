#pragma once

#include <string>

#include "agent/inspect/facts.h"

// The lines of which fixes are made. Each ends in a newline, and text from the node stays text in it.
namespace coreward::fixes {

// It is inert even where "#" starts no comment, as in an interactive zsh.
std::string comment(std::string_view text);
std::string restart_kubelet(const Facts& facts);
// The kubelet makes it anew, and picks again for each running container.
std::string discard_cpu_state(const Facts& facts);
std::string discard_memory_state(const Facts& facts);
std::string recreate(const SeenPod& pod);
std::string remove_cgroup(const Facts& facts, const std::string& path);
std::string apply(const Facts& facts);
// Pasting it changes nothing, since a restart before the edit would only do harm.
std::string change_kubelet(const Facts& facts, std::string_view change);
// A drop-in with one key, whose value is TOML, and then `apply`.
std::string set_and_apply(const Facts& facts, std::string_view key, std::string_view value);
// `apply`, after reserving CPUs if none is.
std::string confine_to_pools(const Facts& facts);
// Through systemd if the cgroup is a unit's, so that a reload keeps it. `property` is "Name=value".
std::string set_limit(const Facts& facts, const std::string& cgroup, Controller controller, const char* file,
                      const std::string& value, const std::string& property);

}  // namespace coreward::fixes
