#pragma once

#include "agent/nri/placer.h"

namespace coreward {

// The NRI plugin as the service's loop sees it. The real one is a thread, and the simulation's is none.
class PluginLink {
 public:
  virtual ~PluginLink() = default;

  // It also makes the plugin look for containers that have vanished, and then ask for an audit.
  virtual void reconfigure(PlacerSettings settings) = 0;
  // Returns once no more replies can go out, and the last report waits.
  virtual void stop() = 0;
  // It has no state if nothing has happened since the last one.
  virtual PlacerReport take_report() = 0;
  // Lets the containers start that a report had counted in its `quiet_starts`.
  virtual void confirm_quiet(std::uint64_t quiet_starts) = 0;
  // A report with a lower one has been overtaken by a reply.
  virtual std::uint64_t generation() const = 0;
};

}  // namespace coreward
