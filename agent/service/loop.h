#pragma once

#include <map>
#include <optional>

#include "agent/inputs/node/usable_node.h"
#include "agent/service/backoff.h"
#include "agent/service/events.h"
#include "agent/service/plugin_keeper.h"
#include "agent/service/quiet_probe.h"
#include "agent/service/reporter.h"

namespace coreward {

// The service. Every event marks something stale, and a pass reads, plans and enforces the parts that are.
class Loop {
 public:
  Loop(Kernel& kernel, Events& events, ConfigOverrides overrides);

  // `returned` are the CPUs that a hotplug has brought online.
  void notice(Event event, const CpuSet& returned = {});
  Instant next_due() const;
  void run_due();
  // Saves all that the runtime has been told, for whoever undoes it. The limits stay.
  void stop();

 private:
  enum class Stale {
    kFiles,         // with the machine; also due once a minute, for what sends no event
    kAfterHotplug,  // the same once more
    kHost,
    kContainers,
    kQuiet,
    kKernelThreads,  // these two lead to a pass only if the probe sees something
    kInterrupts,
    kReport,
  };

  static Stale stale_of(Part part);
  // An earlier time stays.
  void mark(Stale what, Instant::duration delay);
  bool take(Stale what);
  void files_change(Instant settled_at);

  Parts serve_waiting_start();
  void take_report(Parts& stale);
  void take_host(Parts& stale);
  void take_quiet(Parts& stale);

  void pass(const Parts& parts);
  void start_plugin_early();
  Result<void> plan_and_enforce(const Parts& parts);
  Result<Decision> plan(const Node& node, const Parts& parts);
  std::optional<Decision> reread(const Parts& parts);
  bool could_not_read() const;
  void save_good_settings();
  void take_in(const Decision& decision, const Enforced& enforced);
  void follow_host(const Decision& decision, const Enforced& enforced);
  void follow_quiet(const Decision& decision, const Changes& changes);

  Kernel& kernel_;
  Events& events_;
  const ConfigOverrides overrides_;
  Reporter reporter_;
  PluginKeeper plugin_;
  std::map<Stale, Instant> due_;
  std::map<Part, Backoff> backoff_;

  UsableNode usable_;
  InputReader reader_;
  std::optional<std::vector<TextFile>> unsaved_settings_;
  bool must_reread_ = true;
  bool inputs_changed_ = true;  // since the host's last pass
  bool host_failed_ = false;
  std::optional<Instant> changing_since_;
  Instant files_trusted_until_;
  CpuSet returned_;
  std::optional<KubeletRun> kubelet_;
  bool waits_for_containers_ = false;
  bool was_overtaken_ = false;  // the containers' last pass, by a reply

  std::optional<QuietProbe> probe_;     // only after a pass that left all in place
  std::optional<CpuOwners> quiet_for_;  // the owners in the last pass for quiet CPUs, if they were known
  Instant probe_trusted_until_;
  Instant irqbalance_has_heard_at_;
};

}  // namespace coreward
