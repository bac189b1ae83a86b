#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "agent/service/loop.h"
#include "support/fake_kernel.h"

namespace coreward {

// Thrown at a write, it ends the service as SIGKILL would.
struct Killed {};

// The real loop and the real placer on the fake kernel, with a clock that moves only when it is told to.
class SimulatedService final : private Events {
 public:
  explicit SimulatedService(FakeKernel& kernel);
  ~SimulatedService() override;

  void start();
  void stop();
  bool runs() const { return loop_.has_value(); }
  // Whether the call that is under way is the service's own, and so may meet a fault.
  bool is_busy() const { return is_busy_; }

  void notice(Event event, const CpuSet& returned = {});
  // Lets that much time pass. A service that is killed meanwhile stays down.
  void run_for(Instant::duration time);

  // Null while no plugin runs.
  Placer* placer() const;
  // The plugin leaves a report for the loop. Call it after each use of the placer.
  void report();
  // Called when a plugin has started, so that the runtime can send its list.
  std::function<void()> on_plugin = [] {};
  bool runtime_is_up = true;
  Diagnostics journal;
  std::string status;

 private:
  class Plugin;

  Instant now() const override { return now_; }
  std::int64_t seconds_since_1970() const override;
  Result<bool> watch(Event event, const std::set<std::string>& paths) override;
  void set_fighting(bool /*is_fighting*/) override {}
  void listen_to_devices(bool is_wanted) override { listens_to_devices_ = is_wanted; }
  Result<std::unique_ptr<PluginLink>> start_plugin(Placer placer) override;
  void log(const Diagnostic& entry) override { journal.push_back(entry); }
  void show_status(const std::string& line) override { status = line; }

  void call(const std::function<void()>& action);

  FakeKernel& kernel_;
  Instant now_{std::chrono::hours(1)};
  std::map<Event, std::set<std::string>> watched_;
  std::set<Event> waiting_;
  bool listens_to_devices_ = false;
  bool is_busy_ = false;
  bool plugin_is_new_ = false;
  Plugin* plugin_ = nullptr;
  std::optional<Loop> loop_;
};

}  // namespace coreward
