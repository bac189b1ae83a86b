#pragma once

#include <optional>
#include <string>

#include "cgroupfs/kernel.h"

// How each row of the table in policy/tunable.cpp is read and written.
namespace coreward {

// Nothing if its file, interrupt or process is gone. irqbalance's are empty for as long as it runs.
Result<std::optional<std::string>> read_tunable(const Root& root, const TunableId& id);

// Writes the wanted value, or a fallback where the kernel is out of interrupt vectors. Returns the one that it took.
Result<std::string> write_tunable(Kernel& kernel, const WantedTunable& want);

// Whether this is how the kernel says that such a tunable can never be changed.
bool is_lasting_refusal(Tunable tunable, const Error& error);

}  // namespace coreward
