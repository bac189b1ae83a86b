#pragma once

#include "cgroupfs/kernel.h"

namespace coreward {

// Makes the metrics of a service that has ended say so, since one that was killed could not.
Result<void> mark_metrics_stopped(Kernel& kernel);
// For the unit's ExecStopPost=: the same on this machine, and for the unit's status line. It changes nothing while a
// service runs.
Result<void> report_stop();

}  // namespace coreward
