#pragma once

namespace coreward {

enum ExitStatus : int {
  kExitOk = 0,
  kExitDrift = 1,
  kExitBadInput = 2,
  kExitFailure = 3,
};

}  // namespace coreward
