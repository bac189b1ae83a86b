#pragma once

#include <functional>
#include <memory>

#include "agent/nri/plugin.h"
#include "agent/service/quiet_keeper.h"
#include "agent/service/reconciler.h"

namespace coreward {

// Does on the service's thread what a reply to the runtime must not wait for: it logs for the plugin, has CPUs made
// quiet, enforces the containers' cgroups (an audit), and saves placement.json.
class PlacementWorker {
 public:
  using Publish = std::function<void(const PlacementState&, bool containers_in_sync)>;

  // `publish` is called when the state or the outcome of the audits has changed.
  static Result<std::unique_ptr<PlacementWorker>> start(EventLoop& loop, const Reconciler& reconciler,
                                                        QuietKeeper& quiet, PlacerSettings settings, Publish publish);
  // Saves all that the runtime has been told, for whoever undoes it.
  ~PlacementWorker();
  Plugin& plugin() { return *plugin_; }

 private:
  PlacementWorker(const Reconciler& reconciler, QuietKeeper& quiet, bool places, Publish publish)
      : reconciler_(reconciler), quiet_(quiet), places_(places), publish_(std::move(publish)) {}

  void receive(bool audit_is_due);
  void audit();
  void save();

  const Reconciler& reconciler_;
  QuietKeeper& quiet_;
  const bool places_;
  Publish publish_;
  std::unique_ptr<Plugin> plugin_;
  std::optional<Watcher> watcher_;
  EventSource report_events_;
  EventSource quota_events_;
  EventSource audit_timer_;
  Reporter reporter_;
  PlacerReport latest_;
  bool audit_was_overtaken_ = false;
  bool containers_in_sync_ = true;
  bool is_ending_ = false;
  bool is_saved_ = false;
  bool is_published_ = false;
  bool save_failed_ = false;
};

}  // namespace coreward
