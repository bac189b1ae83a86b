#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "agent/inputs/node/usable_node.h"
#include "agent/service/events.h"
#include "agent/service/metrics.h"
#include "agent/service/usage_keeper.h"
#include "cgroupfs/enforcer.h"

namespace coreward {

// Whether it is a change to one of the units beside a pinned daemon, which come and go under ever new names.
bool is_passing(const Plan& plan, const Change& change);

// What the service tells: the journal, the metrics and its status line. It logs each change, and each lasting condition
// once: when it begins, and not at every pass. Nothing goes out before `publish`, since the journal can make us wait.
class Reporter {
 public:
  Reporter(Kernel& kernel, Events& events) : kernel_(kernel), events_(events) {}

  void tell(Diagnostic entry) { unsent_.push_back(std::move(entry)); }
  void condition(Part part, Diagnostic entry);

  // A pass gives either `take`, and then `take_host` if it had that part, or `fail`.
  void take(const Node& node, const Decision& decision, const Enforced& enforced);
  void take_host(const Node& node, const Decision& decision, const Enforced& enforced, const Changes& contested,
                 bool could_not_read);
  void fail(const Parts& parts, const Error& error);
  void take_configuration(const UsableNode& usable);
  // A condition of these parts that the pass did not name is over, and is news if it returns.
  void end_pass(const Parts& parts);

  void publish();
  // Only the journal's part of `publish`.
  void send_log();
  // In place of `publish`, when the service ends.
  void publish_stop();

  Metrics metrics;

 private:
  void take_change(const Plan& plan, const Change& change);
  void take_quiet(const Node& node, const Plan& plan, const Changes& changes);
  void write_metrics(std::string text);
  std::string status() const;

  Kernel& kernel_;
  Events& events_;
  UsageKeeper usage_;
  Diagnostics unsent_;
  std::map<std::string, Part> conditions_;  // by message
  std::set<std::string> still_true_;
  std::optional<std::string> trouble_ = "Nothing is enforced";  // in place of "In sync"
  std::string details_;
  std::string shown_status_;
  std::string metrics_file_ = kDefaultMetricsFile;
  std::string written_file_;
  std::string written_metrics_;
  bool metrics_failed_ = false;
};

}  // namespace coreward
