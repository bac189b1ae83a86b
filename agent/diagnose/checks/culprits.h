#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "agent/diagnose/facts/facts.h"

// Lines of evidence that name who uses the most memory, process ids or CPU time.
namespace coreward::culprits {

// "512Mi", "95 tasks" or "40 s of CPU time".
std::string amount_text(Kind kind, std::uint64_t amount);

void add_pods(const Facts& facts, Kind kind, std::vector<std::string>& evidence);
// Among the host's cgroups in `top`.
void add_host(const NodeLoad& load, Kind kind, std::vector<std::string>& evidence, const std::string& top = "");

}  // namespace coreward::culprits
