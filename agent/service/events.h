#pragma once

#include <chrono>
#include <memory>
#include <set>
#include <string>

#include "agent/nri/plugin_link.h"
#include "agent/service/events/event_loop.h"

namespace coreward {

enum class Event {
  // A watched path has changed.
  kFiles,       // our TOML, or a file of the kubelet, the runtime or systemd
  kCgroups,     // of the host
  kQuotas,      // a pod's quota that we have lifted
  kPartitions,  // a partition, or a cgroup that may become one or keep another from it
  kQuietFiles,  // cpu_manager_state, or a neighbour's socket or profile
  // The others.
  kReload,
  kHotplug,
  kDevice,
  kKernelThread,
  kReport,  // of the plugin
};

// All that the loop has beside its kernel: its clock, where its events come from, and who hears from it. The seeded
// simulation has its own.
class Events {
 public:
  virtual ~Events() = default;

  virtual Instant now() const = 0;
  virtual std::int64_t seconds_since_1970() const = 0;

  // As `Watcher::watch`, for one of the first five events.
  virtual Result<bool> watch(Event event, const std::set<std::string>& paths) = 0;
  // Each of our repairs is an event too, so in a fight they are taken slowly.
  virtual void set_fighting(bool is_fighting) = 0;
  // Whether kDevice and kKernelThread are wanted.
  virtual void listen_to_devices(bool is_wanted) = 0;
  virtual Result<std::unique_ptr<PluginLink>> start_plugin(Placer placer) = 0;
  // Whether the last service has left us its connection, on which the runtime may be waiting. A plugin takes it over.
  virtual bool has_inherited_connection() const { return false; }
  virtual void close_inherited_connection() {}

  virtual void log(const Diagnostic& entry) = 0;
  virtual void show_status(const std::string& line) = 0;
};

}  // namespace coreward
