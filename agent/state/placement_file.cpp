#include "agent/state/placement_file.h"

#include <algorithm>
#include <array>

#include "cgroupfs/container_files.h"
#include "cgroupfs/state_json.h"
#include "policy/plan/container_plan.h"
#include "policy/plan/unknown.h"
#include "topology/base/text.h"
#include "topology/process.h"

namespace coreward {

// The other members have keys of other names.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PodFacts, uid, name, guaranteed, infrastructure)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PodMarks, labels, management)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RefusedContainer, uid, pod, container, reason, message)

namespace {

// Version 2 names the cgroup of each sandbox and container, and leaves what is to be undone to the record.
// Version 3 adds each pod's inheritors, the stranded CPUs, and which containers were placed late.
constexpr int kPlacementVersion = 3;

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json json_of(const Ledger::Pod& pod) {
  Json running = Json::array();
  for (const auto& [id, container] : pod.running) {
    const ContainerFacts& facts = container.facts;
    running.push_back({{"id", id},
                       {"name", facts.name},
                       {"milli", facts.request_milli},
                       {"nodes", facts.locality.memory},
                       {"device_nodes", facts.locality.devices},
                       {"granted", facts.granted},
                       {"isolated", container.isolated},
                       {"cpus", container.exclusive}});
  }
  Json last_runs = Json::array();
  for (const auto& [name, run] : pod.last_runs)
    last_runs.push_back({{"name", name}, {"milli", run.request_milli}, {"cpus", run.exclusive}});
  const PodFacts& facts = pod.facts;
  return {{"uid", facts.uid},
          {"namespace", facts.namespace_name},
          {"name", facts.name},
          {"guaranteed", facts.guaranteed},
          {"infrastructure", facts.infrastructure},
          {"milli", facts.request_milli},
          {"held", pod.held},
          {"peak", pod.peak},
          {"inheritors", pod.inheritors},
          {"running", std::move(running)},
          {"last_runs", std::move(last_runs)}};
}

std::int64_t milli_in(const Json& json) {
  return std::clamp<std::int64_t>(json.at("milli").get<std::int64_t>(), 0, std::numeric_limits<int>::max());
}

Ledger::Pod pod_from(const Json& json) {
  Ledger::Pod pod;
  PodFacts& facts = pod.facts;
  json.get_to(facts);
  json.at("namespace").get_to(facts.namespace_name);
  facts.request_milli = milli_in(json);
  pod.peak = std::clamp(json.at("peak").get<int>(), 0, kMaxCpus);
  pod.held = json.at("held").get<CpuSet>();
  for (const Json& entry : json.at("running")) {
    Ledger::Container& container = pod.running[entry.at("id").get<std::string>()];
    entry.at("id").get_to(container.facts.id);
    entry.at("name").get_to(container.facts.name);
    container.facts.request_milli = milli_in(entry);
    container.facts.locality.memory = entry.at("nodes").get<CpuSet>();
    container.facts.locality.devices = entry.value("device_nodes", CpuSet());
    container.facts.granted = entry.value("granted", CpuSet());
    container.isolated = entry.value("isolated", CpuSet());
    container.exclusive = entry.at("cpus").get<CpuSet>();
  }
  for (const Json& entry : json.at("last_runs")) {
    Ledger::Run& run = pod.last_runs[entry.at("name").get<std::string>()];
    run.request_milli = milli_in(entry);
    run.exclusive = entry.at("cpus").get<CpuSet>();
  }
  if (json.contains("inheritors")) {
    json.at("inheritors").get_to(pod.inheritors);
    return pod;
  }
  // Before version 3 an inheritor was recorded with its pod's request, or with none if it had to share.
  for (const auto& [name, run] : pod.last_runs) {
    if (facts.guaranteed && (run.request_milli == 0 || is_whole_request(run.request_milli, facts.request_milli)))
      pod.inheritors.insert(name);
  }
  return pod;
}

Json json_of(const std::map<std::string, RuntimeCgroup>& cgroups) {
  Json json = Json::object();
  for (const auto& [key, cgroup] : cgroups) {
    json[key]["path"] = cgroup.path;
    if (cgroup.quota_milli) json[key]["milli"] = *cgroup.quota_milli;
    if (!cgroup.has_started) json[key]["started"] = false;
    if (!cgroup.created_with.empty()) json[key]["created_with"] = cgroup.created_with;
  }
  return json;
}

RuntimeCgroup cgroup_from(const Json& json) {
  RuntimeCgroup cgroup{.path = cgroup_path_in(json.at("path")),
                       .has_started = json.value("started", true),
                       .created_with = json.value("created_with", CpuSet())};
  if (json.contains("milli")) cgroup.quota_milli = milli_in(json);
  return cgroup;
}

// Version 1 listed the cgroups whose cpuset was ours, and those whose quota was lifted, without saying whose they were.
void migrate_version1(const Json& json, Placement& state) {
  state.shared_pool = json.at("free").get<CpuSet>() | state.exclusive();
  std::set<std::string> running;
  for (const auto& [uid, pod] : state.pods) {
    for (const auto& [id, container] : pod.running) running.insert(id);
  }
  UndoLog log;
  for (const Json& entry : json.at("cgroups")) {
    const RuntimeCgroup cgroup = cgroup_from(entry);
    log.enter({.role = Role::kContainer, .name = workload_cgroup(cgroup.path)});
    log.entries[{Kind::kCpus, cgroup.path}] = {};
    const std::string id = container_id_in(cgroup.path);
    if (running.contains(id) && cgroup.path.find("/crio-conmon-") == std::string::npos) state.containers[id] = cgroup;
  }
  for (const Json& entry : json.value("lifted", Json::array())) {
    const RuntimeCgroup cgroup = cgroup_from(entry);
    log.enter({.role = log.cgroups.contains(cgroup.path) ? Role::kContainer : Role::kPod,
               .name = workload_cgroup(cgroup.path)});
    log.entries[{Kind::kCpuQuota, cgroup.path}].earlier = static_cast<std::uint64_t>(milli_in(entry));
    if (const std::string id = container_id_in(cgroup.path); state.containers.contains(id))
      state.containers[id] = cgroup;
  }
  for (const auto& [path, named] : undo_log_of(state).cgroups) {
    if (log.cgroups.contains(path)) log.cgroups.at(path).workload = named.workload;
  }
  state.version1_undo = std::move(log);
}

Placement state_from(const Json& json, int version) {
  Placement state;
  json.at("pid").get_to(state.pid);
  state.start_ticks = json.value("start_ticks", std::uint64_t{0});
  json.at("inactive").get_to(state.inactive);
  state.has_other_placer = json.value("other_placer", false);
  json.at("unplaced").get_to(state.unplaced);
  json.at("refused").get_to(state.refused);
  state.reserved = json.at("reserved").get<CpuSet>();
  for (const Json& entry : json.at("pods")) state.pods[entry.at("uid").get<std::string>()] = pod_from(entry);
  if (version == 1) {
    migrate_version1(json, state);
    return state;
  }
  state.shared_pool = json.at("shared_pool").get<CpuSet>();
  for (const auto& entry : json.at("sandboxes").items()) state.sandboxes[entry.key()] = cgroup_from(entry.value());
  for (const auto& entry : json.at("containers").items()) state.containers[entry.key()] = cgroup_from(entry.value());
  state.isolated_pool = json.value("isolated_pool", CpuSet());
  state.withheld = json.value("withheld", CpuSet());
  state.stranded = json.value("stranded", CpuSet());
  state.last_unplaced_at = json.value("last_unplaced_at", std::int64_t{0});
  state.placed_late = json.value("placed_late", std::set<std::string>());
  state.is_first_start = json.value("first_start", false);
  for (const Json& entry : json.value("marks", Json::array()))
    entry.get_to(state.marks[entry.at("uid").get<std::string>()]);
  for (const Json& entry : json.value("refusals", Json::array()))
    entry.at("namespace").get_to(state.refusals.emplace_back(entry.get<RefusedContainer>()).namespace_name);
  return state;
}

// By a signal, or with its cgroup as by `systemctl freeze`. The runtime drops a plugin that does not answer.
bool is_frozen(const Root& root, const Process& service) {
  const std::string cgroups = read_process_file(root, service.pid, "cgroup").value_or(std::nullopt).value_or("");
  return service.is_stopped || std::ranges::any_of(split(cgroups, '\n'), [&](std::string_view line) {
           if (!line.starts_with("0::")) return false;
           const std::string events = "/sys/fs/cgroup" + std::string(line.substr(3)) + "/cgroup.events";
           return has_part(root.read(events).value_or(""), "frozen 1");
         });
}

}  // namespace

std::string format_placement(const Placement& state) {
  Json pods = Json::array();
  for (const auto& [uid, pod] : state.pods) pods.push_back(json_of(pod));
  Json marks = Json::array();
  for (const auto& [uid, pod] : state.marks) marks.emplace_back(pod)["uid"] = uid;
  Json refusals = Json::array();
  for (const RefusedContainer& refused : state.refusals)
    refusals.emplace_back(refused)["namespace"] = refused.namespace_name;
  const std::string data = dump({{"pid", state.pid},
                                 {"start_ticks", state.start_ticks},
                                 {"inactive", state.inactive},
                                 {"other_placer", state.has_other_placer},
                                 {"reserved", state.reserved},
                                 {"shared_pool", state.shared_pool},
                                 {"isolated_pool", state.isolated_pool},
                                 {"withheld", state.withheld},
                                 {"stranded", state.stranded},
                                 {"marks", std::move(marks)},
                                 {"refusals", std::move(refusals)},
                                 {"unplaced", state.unplaced},
                                 {"last_unplaced_at", state.last_unplaced_at},
                                 {"placed_late", state.placed_late},
                                 {"first_start", state.is_first_start},
                                 {"refused", state.refused},
                                 {"pods", std::move(pods)},
                                 {"sandboxes", json_of(state.sandboxes)},
                                 {"containers", json_of(state.containers)}});
  return R"({"version":)" + std::to_string(kPlacementVersion) + R"(,"checksum":)" + std::to_string(fnv1a(data)) +
         R"(,"state":)" + data + "}\n";
}

Result<Placement> parse_placement(std::string_view text) {
  return parse_state(text, kPlacementVersion, [](const Json& json, int version) -> Result<Placement> {
    if (json.at("checksum").get<std::uint32_t>() != fnv1a(dump(json.at("state"))))
      return system_failure("its checksum is wrong");
    return state_from(json.at("state"), version);
  });
}

Result<std::optional<Placement>> load_placement(const Root& root) {
  return load_state(root, kPlacementFile, parse_placement, kLargestStateFile);
}

Result<std::optional<Placement>> load_placed_containers(const Root& root) {
  const std::optional<Placement> placement = TRY(load_placement(root));
  return placement && placement->knows_containers() ? placement : std::nullopt;
}

Placement placement_status(const Root& root, Diagnostics& warnings) {
  const Result<std::optional<Placement>> loaded = load_placement(root);
  if (!loaded) warnings.push_back({"state-unusable", loaded.error().message});
  Placement state = loaded.value_or(std::nullopt).value_or(Placement());
  const Result<std::optional<Process>> found = find_process(root, state.pid);
  if (!found) warnings.push_back({kNodeUnreadable, "whether the service runs is unknown: " + found.error().message});
  const std::optional<Process> service = found.value_or(std::nullopt);
  const bool runs =
      service && !service->has_exited && (state.start_ticks == 0 || state.start_ticks == service->start_ticks);
  if (loaded && found && !runs) state.inactive = "the service is not running";
  if (loaded && runs && is_frozen(root, *service)) state.inactive = "the service is frozen";
  if (!state.inactive.empty()) warnings.push_back({"placement-inactive", "no container is placed: " + state.inactive});
  // A service that places writes the file anew, so this does not pass for health. The first warning has the cause.
  if (!loaded) state.inactive = "placement.json cannot be used, so the service is taken to be away";
  if (state.free().empty() && !state.shared_pool.empty() && state.containers_in(Pool::kShared) > 0) {
    warnings.push_back(
        {"shared-pool-empty", "every shared CPU is exclusive now, so the other containers run on the reserved CPUs"});
  }
  for (const auto& [uid, pod] : state.pods) {
    for (const auto& [id, container] : pod.running) {
      if (std::optional<Diagnostic> shortfall = shortfall_of(pod, container)) warnings.push_back(*std::move(shortfall));
    }
  }
  return state;
}

}  // namespace coreward
