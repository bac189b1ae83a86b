#pragma once

#include <functional>
#include <memory>

#include "agent/nri/placer.h"
#include "agent/service/loop/event_loop.h"
#include "agent/service/loop/kernel_events.h"
#include "agent/service/loop/watcher.h"
#include "agent/service/quiet_probe.h"
#include "agent/service/reconciler.h"

namespace coreward {

// Turns events into passes for quiet CPUs: a change of owners, a new device or kernel thread, a restart of irqbalance.
// While the feature is off it listens to nothing.
class QuietKeeper {
 public:
  using Publish = std::function<void(const QuietMetrics&)>;

  // `publish` is called after each pass.
  static Result<std::unique_ptr<QuietKeeper>> start(EventLoop& loop, const Reconciler& reconciler, Publish publish);

  // Call it after the host's pass whenever the inputs were read again, and once a minute.
  void check(bool inputs_changed);
  // Takes what the plugin knows, and makes a pass if that has changed. The journal hears of it at `report`.
  void take(const PlacerReport& report, bool has_ledger);
  void report();
  // The plugin has ended.
  void forget_plugin();

 private:
  QuietKeeper(EventLoop& loop, const Reconciler& reconciler, Publish publish)
      : loop_(loop), reconciler_(reconciler), publish_(std::move(publish)) {}

  void pass();
  void pass_if(const std::function<bool(const QuietProbe&)>& is_due);
  void watch_irqbalance();
  void listen();

  EventLoop& loop_;
  const Reconciler& reconciler_;
  Publish publish_;
  QuietHints hints_;
  std::optional<Result<AppliedQuiet>> unreported_;
  std::optional<QuietProbe> probe_;  // only after a pass that left all in place
  Instant probe_trusted_until_;
  QuietMetrics metrics_;
  Backoff backoff_;
  Reporter reporter_;
  std::optional<Watcher> watcher_;
  KernelEvents sockets_;
  std::vector<EventSource> sources_;
  EventSource timer_;
  EventSource thread_timer_;
  EventSource irqbalance_timer_;
  Instant irqbalance_has_heard_at_;
};

}  // namespace coreward
