#include "agent/node/node.h"

#include "agent/kubelet/cpu_manager_state.h"
#include "agent/node/platform.h"
#include "agent/node/release.h"
#include "cgroupfs/observe.h"
#include "policy/plan/make_plan.h"
#include "policy/plan/plan_in_force.h"
#include "topology/base/text.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

// Where its books cannot be read it may, and that is the answer that leaves the cpusets alone.
bool may_run_static_policy(const Node& node) {
  const Result<std::optional<CpuManagerState>> state = read_cpu_manager_state(node.root, node.config.cpu_state_file());
  return !state || (*state && ((*state)->policy == "static" || (*state)->policy.empty()));
}

// A file's first value is the record's once we have written it.
void yield_to_administrator(const Node& node, NodePlan& plan) {
  const Result<Record> loaded = load_record(node.root);
  const Record record = loaded.value_or(Record());
  for (CgroupPlan& cgroup : plan.cgroups) {
    std::erase_if(cgroup.wants, [&](const WantedValue& want) {
      const AttributeFile& file = file_for(node.hierarchy.version(), want.attribute);
      if (!want.yields || !node.hierarchy.has(file.controller)) return false;
      const auto recorded = record.find(cgroup.name.path);
      const bool known = recorded != record.end() && recorded->second.limits.contains(want.attribute);
      const std::optional<std::string> first = known ? recorded->second.limits.at(want.attribute).earlier
                                                     : node.root.attribute(file.path(node.hierarchy, cgroup.name.path));
      if (!first || file.parse(*first) == AttributeValue(file.initial)) return false;
      // Without the record, the planned value is taken for ours.
      return loaded || file.parse(*first) != file.in_kernel_units(want.value, node.machine.page_bytes);
    });
  }
}

// Its pods still run, so a kubelet that only its process describes has not gone while that process is away.
Settings while_kubelet_restarts(Settings settings, const KubeletBaseline& last) {
  settings.kubelet = last.last_seen;
  settings.unknown_kubelet.reset();
  if (!last.last_seen) settings.unknown_kubelet = "the kubelet is not running, and no file tells its settings";
  return settings;
}

// Why there must be a kubelet although none was found: somebody else has built the pods' tree and limited its memory.
std::optional<std::string> trace_of_a_kubelet(const Node& node) {
  const AttributeFile& file = file_for(node.hierarchy.version(), Attribute::kMemory);
  if (!node.hierarchy.has(file.controller)) return std::nullopt;
  for (const CgroupDriver driver : {CgroupDriver::kSystemd, CgroupDriver::kCgroupfs}) {
    const Result<CgroupName> pods = pods_cgroup(node.config.settings.cgroup_root(), driver);
    if (!pods || !has_qos_children(node.root, node.hierarchy, *pods)) continue;
    const std::optional<AttributeValue> limit =
        file.parse(node.root.attribute(file.path(node.hierarchy, pods->path)).value_or(""));
    if (!limit || *limit == AttributeValue(kUnlimited)) continue;
    const Record record = load_record(node.root).value_or(Record());
    const auto recorded = record.find(pods->path);
    if (recorded == record.end() || !recorded->second.limits.contains(Attribute::kMemory))
      return "a kubelet has set up " + printable(pods->path) + ", and neither its process nor its files were found";
  }
  return std::nullopt;
}

struct Planned {
  Setting<CgroupDriver> driver;
  NodePlan plan;
};

Result<Planned> plan_for(const Node& node, const Settings& settings, CgroupVersion version, const Baseline& baseline) {
  Warnings warnings;
  const Setting<CgroupDriver> driver =
      choose_driver(node.root, node.hierarchy, settings, node.config.runtime_driver, warnings);
  NodePlan plan =
      TRY(make_plan(node.machine, settings, {version, {driver.value, systemd_is_init(node.root)}}, baseline));
  plan.warnings.insert(plan.warnings.end(), warnings.begin(), warnings.end());
  if (plan.places_containers) yield_to_administrator(node, plan);
  return Planned{driver, std::move(plan)};
}

}  // namespace

Node bare_node(const Root& root) {
  Node node;
  node.root = root;
  node.hierarchy = Hierarchy::detect(root);
  return node;
}

Result<Node> read_node(const Root& root, const ConfigOverrides& overrides) {
  Node node = bare_node(root);
  node.config = TRY(load_config(root, overrides));
  node.machine = TRY(read_machine(root));
  return node;
}

Warnings Decision::all_warnings(const NodePlan& plan) const {
  Warnings all = warnings;
  all.insert(all.end(), plan.warnings.begin(), plan.warnings.end());
  return all;
}

Result<Decision> decide(const Node& node, CgroupVersion version) {
  const Config& config = node.config;
  Decision decision;
  decision.warnings = config.warnings;
  const Result<std::optional<KubeletBaseline>> loaded = load_baseline(node.root);
  if (!loaded) decision.warnings.push_back({"state-unusable", loaded.error().message});
  const std::optional<KubeletBaseline> last = loaded.value_or(std::nullopt);
  const std::optional<KubeletRun>& kubelet = config.kubelet_run;
  const KubeletSince since = !kubelet                           ? KubeletSince::kNone
                             : last && last->kubelet == kubelet ? KubeletSince::kSame
                                                                : KubeletSince::kNew;
  const Baseline baseline = last ? next_baseline(node.machine, last->capacity, since) : Baseline::of(node.machine);

  const bool is_restarting =
      !kubelet && last && last->is_from_process && driver_in_use(node.root, node.hierarchy, config.settings);
  decision.settings = is_restarting ? while_kubelet_restarts(config.settings, *last) : config.settings;
  if (!decision.settings.kubelet && !decision.settings.unknown_kubelet)
    decision.settings.unknown_kubelet = trace_of_a_kubelet(node);
  Planned next = TRY(plan_for(node, decision.settings, version, baseline));
  decision.driver = next.driver;
  decision.in_force = decision.next = std::move(next.plan);
  decision.kubelet_baseline = {{},
                               kubelet,
                               kubelet ? config.settings.kubelet : std::nullopt,
                               kubelet ? config.kubelet_files : std::vector<std::string>()};
  decision.kubelet_baseline.is_from_process = config.is_from_process || is_restarting;
  if (decision.kubelet_baseline.is_from_process) decision.kubelet_baseline.last_seen = decision.settings.kubelet;

  const std::optional<std::string> changed = !kubelet ? std::nullopt
                                             : config.is_saved
                                                 ? config.saved_change
                                                 : changed_since_start(node.root, *kubelet, config.kubelet_files);
  if (since == KubeletSince::kSame && last->started_with) {
    // Settings that differ while no file does are those that k3s generates for itself after it starts.
    decision.pending =
        last->started_with != config.settings.kubelet && (changed || last->kubelet_files != config.kubelet_files);
    if (decision.pending) {
      decision.kubelet_baseline = *last;
      // Our TOML may have been changed to go with the new files, and no longer fit the old.
      decision.settings.kubelet = last->started_with;
      const Result<Planned> running = plan_for(node, decision.settings, version, baseline);
      decision.in_force = running ? until_kubelet_restarts(running->plan, decision.next)
                                  : hold_kubelet_values(decision.next, last->started_with->static_policy.value);
    }
  } else if (changed) {
    decision.pending = true;
    decision.kubelet_baseline.started_with.reset();
    decision.in_force = hold_kubelet_values(decision.next, may_run_static_policy(node));
  }
  if (decision.pending) {
    decision.warnings.push_back(
        {"kubelet-pending",
         (changed ? printable(*changed) : "the kubelet's configuration") +
             " changed after the kubelet started; the change is pending until the kubelet's next start"});
  }
  if (node.essentials_only) decision.in_force = essentials_of(decision.next);
  decision.kubelet_baseline.capacity = decision.in_force.baseline;
  decision.kubelet_baseline_changed = decision.kubelet_baseline != last;
  return decision;
}

RebuiltRecord record_or_rebuilt(const Node& node, const NodePlan& plan, Warnings& warnings) {
  Result<Record> record = load_record(node.root);
  if (record) return {*std::move(record), {}, false};
  warnings.push_back({"state-unusable", record.error().message +
                                            "; earlier values are unknown, so a limit that holds its planned "
                                            "value counts as coreward's, and reverts to none"});
  return rebuild_record(node.root, plan, node.machine, node.hierarchy);
}

Result<std::vector<Difference>> compare(const Node& node, const Decision& decision, bool force, Warnings& warnings) {
  const NodePlan& plan = decision.in_force;
  const Record record = record_or_rebuilt(node, plan, warnings).record;
  std::vector<Difference> items =
      TRY(survey(node.root, node.hierarchy, targets_of(plan, record, node.machine, node.hierarchy.version()), force));
  if (!plan.ends_placement()) return items;
  for (Difference& item :
       containers_to_release(node.root, node.machine, node.hierarchy, decision.settings, plan, warnings))
    items.push_back(std::move(item));
  return items;
}

}  // namespace coreward
