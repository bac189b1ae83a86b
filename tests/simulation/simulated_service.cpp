#include "simulation/simulated_service.h"

#include <algorithm>
#include <stdexcept>

namespace coreward {

// Does what agent/nri/plugin.cpp does around a placer, without the thread and the socket.
class SimulatedService::Plugin final : public PluginLink {
 public:
  Plugin(SimulatedService& service, Placer started) : placer(std::move(started)), service_(service) {
    service_.plugin_ = this;
  }
  ~Plugin() override { service_.plugin_ = nullptr; }

  void reconfigure(PlacerSettings settings) override {
    placer.reconfigure(std::move(settings));
    placer.sweep();
    report();
  }
  void stop() override { report(); }
  PlacerReport take_report() override { return std::exchange(waiting_, {}); }
  void confirm_quiet(std::uint64_t /*quiet_starts*/) override {}
  std::uint64_t generation() const override { return placer.generation(); }

  void report() {
    PlacerReport next = placer.take_report();
    if (next.state && (!service_.runtime_is_up || !next.is_synchronized)) next.state->inactive = "no runtime";
    next.needs_audit = next.needs_audit || waiting_.needs_audit;
    next.log.insert(next.log.begin(), waiting_.log.begin(), waiting_.log.end());
    waiting_ = std::move(next);
    service_.waiting_.insert(Event::kReport);
  }

  Placer placer;

 private:
  SimulatedService& service_;
  PlacerReport waiting_;
};

SimulatedService::SimulatedService(FakeKernel& kernel) : kernel_(kernel) {
  kernel_.on_inotify = [this](const std::string& changed) {
    for (const auto& [event, paths] : watched_) {
      const bool has_files = event == Event::kFiles || event == Event::kQuietFiles;
      const auto is_concerned = [&](const std::string& path) {
        return is_within(path, changed) || (has_files && parent_of(changed) == path);
      };
      if (std::ranges::any_of(paths, is_concerned)) waiting_.insert(event);
    }
  };
}

SimulatedService::~SimulatedService() = default;

void SimulatedService::start() {
  watched_.clear();
  waiting_.clear();
  loop_.emplace(kernel_, static_cast<Events&>(*this), ConfigOverrides());
}

void SimulatedService::stop() {
  call([this] { loop_->stop(); });
  loop_.reset();
}

void SimulatedService::call(const std::function<void()>& action) {
  is_busy_ = true;
  try {
    if (loop_) action();
  } catch (const Killed&) {
    loop_.reset();
  }
  is_busy_ = false;
  if (std::exchange(plugin_is_new_, false) && plugin_ != nullptr) on_plugin();
}

void SimulatedService::notice(Event event, const CpuSet& returned) {
  if (loop_ && (event != Event::kDevice || listens_to_devices_)) loop_->notice(event, returned);
}

void SimulatedService::run_for(Instant::duration time) {
  const Instant end = now_ + time;
  for (int passes = 0; loop_; ++passes) {
    for (const Event event : std::exchange(waiting_, {})) loop_->notice(event);
    if (loop_->next_due() > end) break;
    if (passes > 1000) throw std::runtime_error("the loop spins");
    now_ = std::max(now_, loop_->next_due());
    call([this] { loop_->run_due(); });
  }
  now_ = end;
}

Placer* SimulatedService::placer() const { return plugin_ != nullptr ? &plugin_->placer : nullptr; }

void SimulatedService::report() {
  if (plugin_ != nullptr) plugin_->report();
}

std::int64_t SimulatedService::seconds_since_1970() const {
  return std::chrono::duration_cast<std::chrono::seconds>(now_.time_since_epoch()).count();
}

Result<bool> SimulatedService::watch(Event event, const std::set<std::string>& paths) {
  const bool has_grown = !std::ranges::includes(watched_[event], paths);
  watched_[event] = paths;
  return has_grown;
}

Result<std::unique_ptr<PluginLink>> SimulatedService::start_plugin(Placer placer) {
  plugin_is_new_ = true;
  return std::make_unique<Plugin>(*this, std::move(placer));
}

}  // namespace coreward
