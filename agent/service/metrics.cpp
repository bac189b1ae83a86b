#include "agent/service/metrics.h"

#include <array>

#include "agent/inputs/formats/exposition.h"

namespace coreward {
namespace {

void add_pinned_containers(Exposition& out, const Placement& state, const std::vector<NumaNode>& numa) {
  // An old pod and a new one may have the same name, and a repeated sample would void the file.
  std::map<std::array<std::string, 3>, CpuSet> pinned;
  for (const auto& [uid, pod] : state.pods) {
    for (const auto& [id, container] : pod.running) {
      if (!container.own().empty())
        pinned[{pod.facts.namespace_name, pod.facts.name, container.facts.name}] |= container.own();
    }
  }
  out.begin("container_cpus", "The CPUs that a container has for itself.");
  for (const auto& [name, cpus] : pinned) {
    CpuSet nodes;
    for (const NumaNode& node : numa) {
      if (node.cpus.intersects(cpus)) nodes.insert(node.id);
    }
    out.sample({{"namespace", name[0]},
                {"pod", name[1]},
                {"container", name[2]},
                {"cpus", cpus.str()},
                {"nodes", nodes.str()}},
               cpus.size());
  }
}

void add_placement(Exposition& out, const Placement& state) {
  out.begin("containers", "Running containers in each pool.");
  for (const Pool pool : {Pool::kReserved, Pool::kShared, Pool::kExclusive, Pool::kIsolated})
    out.sample({{"pool", name_of(pool)}}, state.containers_in(pool));
  out.single("infrastructure_request_millicores", "What the containers on the reserved CPUs request.",
             state.infrastructure_milli());
  out.single("refused_containers", "Containers that are refused now.", state.refusals.size());
  out.single("refusals_total", "Creations and resizes that were refused, since the boot.", state.refused);
}

// A counter alone would not do: Prometheus sees no increase in a series that begins at 1, or that starts over at its
// old value.
void add_unplaced_starts(Exposition& out, const UnplacedStarts& unplaced) {
  out.single("unplaced_starts_total", "Containers that started while coreward was away, since the boot.",
             unplaced.count);
  out.single("last_unplaced_start_timestamp_seconds", "When the last of those was found, or 0.",
             unplaced.last_found_at);
}

// By kind, since a label for each interrupt would make thousands of series.
void add_quiet(Exposition& out, const QuietMetrics& quiet) {
  out.single("quiet_cpus", "CPUs from which the kernel's work is kept.", quiet.cpus.size());
  out.begin("quiet_unmoved", "What coreward status lists as staying on quiet CPUs, by the reason.");
  for (const auto& [reason, count] : quiet.unmoved) out.sample({{"reason", reason}}, count);
  out.begin("quiet_changes_total", "Changes made for quiet CPUs since the service started.");
  for (const auto& [kind, count] : quiet.changes) out.sample({{"setting", row_of(kind).name}}, count);
  out.begin("quiet_errors_total", "Changes for quiet CPUs that failed since the service started.");
  for (const auto& [kind, count] : quiet.errors) out.sample({{"setting", row_of(kind).name}}, count);
}

// The host is one sum, and only the daemons' cgroups have a label, since anybody may make others.
void add_usage(Exposition& out, const NodeUsage& usage) {
  const auto add = [&](const char* name, const char* help, const Figures& figures) {
    out.begin(name, help);
    for (const Measure& measure : kMeasures) {
      if (const Figure& figure = figures.*measure.figure) out.sample({{"resource", measure.name}}, *figure);
    }
  };
  add("host_reserved", "What is kept from pods, in bytes, millicores and process ids.", usage.host.reserved);
  add("host_used", "What all cgroups but those of pods use, without plain cache.", usage.host.used);
  add("host_peak", "The highest such use that was seen since the boot.", usage.host.peak);
  out.begin("host_stalled_seconds_total", "How long the daemons in a cgroup have waited for memory or a CPU.");
  for (const CgroupUsage& cgroup : usage.cgroups) {
    const bool has_daemons = cgroup.role || cgroup.path == kSystemSlice || cgroup.path == kInitScope;
    if (!has_daemons || cgroup.role == Role::kPods) continue;
    for (const Measure& measure : kMeasures) {
      if (const Figure& stalled = cgroup.stalled_microseconds.*measure.figure)
        out.sample({{"cgroup", cgroup.path}, {"resource", measure.name}}, static_cast<double>(*stalled) / 1e6);
    }
  }
}

}  // namespace

std::string format_metrics(const Metrics& metrics) {
  Exposition out;
  out.begin("build_info", "The version of the service.");
  out.sample({{"version", COREWARD_VERSION}}, 1);
  out.begin("pool_cpus", "CPUs in each pool.");
  out.sample({{"pool", "reserved"}}, metrics.pools.reserved.size());
  const CpuSet exclusive = metrics.placement ? metrics.placement->exclusive() : CpuSet();
  out.sample({{"pool", "shared"}}, (metrics.pools.shared - exclusive).size());
  out.sample({{"pool", "exclusive"}}, exclusive.size());
  out.sample({{"pool", "isolated"}}, (metrics.pools.isolated - exclusive).size());
  out.single("in_sync", "Whether the node matched the plan after the last pass.",
             metrics.in_sync && metrics.quiet.in_sync && metrics.placement_in_sync() ? 1 : 0);
  out.single("config_valid", "Whether the configuration files as they are now could be used.",
             metrics.config_valid ? 1 : 0);
  out.single("last_success_timestamp_seconds", "When a pass last left the cgroups matching the plan.",
             metrics.last_success);
  out.single("last_pass_timestamp_seconds", "When the service last looked at the node, whatever it found.",
             metrics.last_pass);
  out.begin("repairs_total", "Changes made since the service started.");
  for (const auto& [key, count] : metrics.repairs) out.sample({{"cgroup", key.first}, {"file", key.second}}, count);
  out.begin("errors_total", "Changes that failed since the service started.");
  for (const auto& [key, count] : metrics.errors) out.sample({{"cgroup", key.first}, {"file", key.second}}, count);
  out.begin("contested", "Files that another writer keeps changing back.");
  for (const CgroupFile& key : metrics.contested) out.sample({{"cgroup", key.first}, {"file", key.second}}, 1);
  add_usage(out, metrics.usage);
  if (metrics.wants_placement || metrics.placement)
    out.single("placement_active", "Whether new containers are being placed.", metrics.is_placing() ? 1 : 0);
  if (metrics.wants_placement && metrics.unplaced) add_unplaced_starts(out, *metrics.unplaced);
  if (metrics.placement) {
    add_placement(out, *metrics.placement);
    if (!metrics.placement->has_other_placer) add_pinned_containers(out, *metrics.placement, metrics.nodes);
  }
  if (metrics.quiet.is_enabled) add_quiet(out, metrics.quiet);
  return out.text();
}

std::string as_stopped(std::string_view metrics_text) {
  std::string text(metrics_text);
  for (const std::string_view healthy : {"\ncoreward_in_sync 1", "\ncoreward_placement_active 1"}) {
    if (const std::size_t found = text.find(healthy); found != std::string::npos)
      text[found + healthy.size() - 1] = '0';
  }
  return text;
}

}  // namespace coreward
