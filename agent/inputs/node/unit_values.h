#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "topology/cpu_set.h"

// Values as systemd reads them in a unit's file. Each gives nothing for text that it does not take.
namespace coreward::systemd_values {

// "4096", "1.5G" or "1G 512M", to the base 1024. See
// https://github.com/systemd/systemd/blob/main/src/basic/parse-util.c.
std::optional<std::uint64_t> bytes(std::string_view text);
// "12.5%" as 0.125. The signs for per mille and per ten thousand work too.
std::optional<double> share(std::string_view text);
// Numbers and ranges, with commas or spaces between them.
std::optional<CpuSet> cpus(std::string_view text);

}  // namespace coreward::systemd_values
