#include "agent/service/metrics.h"

#include <fmt/core.h>

namespace coreward {
namespace {

std::string label(std::string_view name, std::string_view value) {
  std::string escaped;
  for (const char letter : value) {
    if (letter == '\\' || letter == '"' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return fmt::format("{}=\"{}\"", name, escaped);
}

class Exposition {
 public:
  void begin(std::string_view name, std::string_view help) {
    name_ = fmt::format("coreward_{}", name);
    text_ +=
        fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, name.ends_with("_total") ? "counter" : "gauge");
  }
  void single(std::string_view name, std::string_view help, std::int64_t value) {
    begin(name, help);
    text_ += fmt::format("{} {}\n", name_, value);
  }
  template <class Number>
  void sample(const std::string& labels, Number value) {
    text_ += fmt::format("{}{{{}}} {}\n", name_, labels, value);
  }
  void sample(const DifferenceKey& key, std::uint64_t value) {
    sample(label("cgroup", key.first) + "," + label("file", key.second), value);
  }

  const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

void add_placement(Exposition& out, const PlacementState& state) {
  out.single("placement_active", "Whether new containers are being placed.", state.inactive.empty() ? 1 : 0);
  out.begin("containers", "Running containers in each pool.");
  for (const Pool pool : {Pool::kReserved, Pool::kShared, Pool::kExclusive, Pool::kIsolated})
    out.sample(label("pool", name_of(pool)), state.containers_in(pool));
  out.single("infrastructure_request_millicores", "What the containers on the reserved CPUs request.",
             state.infrastructure_milli());
  out.single("unplaced_starts_total", "Containers that started while coreward was away, since the boot.",
             static_cast<std::int64_t>(state.unplaced));
  out.single("refusals_total", "Creations and resizes that were refused, since the boot.",
             static_cast<std::int64_t>(state.refused));
}

// By kind, since a label for each interrupt would make thousands of series.
void add_quiet(Exposition& out, const QuietMetrics& quiet) {
  out.single("quiet_cpus", "CPUs from which the kernel's work is kept.", quiet.cpus.size());
  out.begin("quiet_changes_total", "Changes made for quiet CPUs since the service started.");
  for (const auto& [tunable, count] : quiet.changes) out.sample(label("setting", file_for(tunable).name), count);
  out.begin("quiet_errors_total", "Changes for quiet CPUs that failed since the service started.");
  for (const auto& [tunable, count] : quiet.errors) out.sample(label("setting", file_for(tunable).name), count);
}

}  // namespace

std::string format_metrics(const Metrics& metrics) {
  Exposition out;
  out.begin("pool_cpus", "CPUs in each pool.");
  out.sample(label("pool", "reserved"), metrics.pools.reserved.size());
  const CpuSet exclusive = metrics.placement ? metrics.placement->exclusive() : CpuSet();
  out.sample(label("pool", "shared"), (metrics.pools.shared - exclusive).size());
  out.sample(label("pool", "exclusive"), exclusive.size());
  out.sample(label("pool", "isolated"), (metrics.pools.isolated - exclusive).size());
  out.single("in_sync", "Whether the node matched the plan after the last pass.",
             metrics.in_sync && metrics.quiet.in_sync ? 1 : 0);
  out.single("config_valid", "Whether the configuration files as they are now could be used.",
             metrics.config_valid ? 1 : 0);
  out.single("last_success_timestamp_seconds", "When a pass last left the cgroups matching the plan.",
             metrics.last_success);
  out.begin("repairs_total", "Changes made since the service started.");
  for (const auto& [key, count] : metrics.repairs) out.sample(key, count);
  out.begin("errors_total", "Changes that failed since the service started.");
  for (const auto& [key, count] : metrics.errors) out.sample(key, count);
  out.begin("contested", "Files that another writer keeps changing back.");
  for (const DifferenceKey& key : metrics.contested) out.sample(key, 1);
  if (metrics.placement) add_placement(out, *metrics.placement);
  if (metrics.quiet.is_enabled) add_quiet(out, metrics.quiet);
  return out.text();
}

}  // namespace coreward
