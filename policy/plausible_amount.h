#pragma once

#include "policy/quantity.h"

namespace coreward {

// The id of the warning about an amount that is valid, and cannot be what its author meant.
inline constexpr const char* kImplausibleAmount = "implausible-amount";

// True for "512" and "512m", where "512Mi" was meant.
inline bool lacks_its_unit(Quantity bytes) { return bytes > Quantity() && bytes < Quantity::whole(1 << 20); }

}  // namespace coreward
