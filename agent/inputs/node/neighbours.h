#pragma once

#include <string>

#include "agent/inputs/node/config.h"
#include "policy/quiet/quiet_plan.h"

// Finds the other programs that move the kernel's work or tune CPUs. None of them takes a lock, so only their files
// tell.
namespace coreward {

inline constexpr const char* kStarlingxFile = "/etc/platform/platform.conf";
inline constexpr const char* kTunedProfileFile = "/etc/tuned/active_profile";
inline constexpr const char* kTunedLastProfileFile = "/etc/tuned/post_loaded_profile";
inline constexpr const char* kTunedPidFile = "/run/tuned/tuned.pid";
inline constexpr const char* kTunedEnabledFile = "/etc/systemd/system/multi-user.target.wants/tuned.service";
inline constexpr const char* kNriPolicyFolder = "/var/lib/nri-resource-policy";
// How `find_neighbours` begins its description of CRI-O.
inline constexpr const char* kCrioHook = "CRI-O, whose irq-load-balancing annotation ";

Result<Neighbours> find_neighbours(const Root& root, const Config& config);

// Reduces a file of TuneD or StarlingX to what `find_neighbours` reads, for a snapshot. Nothing for any other file.
std::optional<std::string> redact_neighbour_file(const std::string& path, std::string_view text);

}  // namespace coreward
