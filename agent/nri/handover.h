#pragma once

#include <string>

#include "topology/base/descriptor.h"

namespace coreward {

// An NRI connection on its way from one service to the next. Closing it makes the runtime drop the plugin.
struct Handover {
  Descriptor socket{};  // none if there is nothing to hand over
  std::string state{};  // see `Session::hand_over`
};

}  // namespace coreward
