#include "agent/state/placement_file.h"

#include <algorithm>
#include <array>

#include "cgroupfs/container_files.h"
#include "cgroupfs/state_json.h"
#include "policy/plan/unknown.h"
#include "topology/process.h"

namespace coreward {
namespace {

// Version 2 names the cgroup of each sandbox and container, and leaves what is to be undone to the record.
// Version 3 adds each pod's inheritors, and the stranded CPUs.
constexpr int kPlacementVersion = 3;

constexpr std::array<std::pair<const char*, std::string RefusedContainer::*>, 6> kRefusalKeys{
    {{"uid", &RefusedContainer::uid},
     {"namespace", &RefusedContainer::namespace_name},
     {"pod", &RefusedContainer::pod},
     {"container", &RefusedContainer::container},
     {"reason", &RefusedContainer::reason},
     {"message", &RefusedContainer::message}}};

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json to_json(const Ledger::Pod& pod) {
  Json running = Json::array();
  for (const auto& [id, container] : pod.running) {
    const ContainerFacts& facts = container.facts;
    running.push_back({{"id", id},
                       {"name", facts.name},
                       {"milli", facts.request_milli},
                       {"nodes", facts.locality.memory.str()},
                       {"device_nodes", facts.locality.devices.str()},
                       {"granted", facts.granted.str()},
                       {"isolated", container.isolated.str()},
                       {"cpus", container.exclusive.str()}});
  }
  Json last_runs = Json::array();
  for (const auto& [name, run] : pod.last_runs)
    last_runs.push_back({{"name", name}, {"milli", run.request_milli}, {"cpus", run.exclusive.str()}});
  const PodFacts& facts = pod.facts;
  return {{"uid", facts.uid},
          {"namespace", facts.namespace_name},
          {"name", facts.name},
          {"guaranteed", facts.guaranteed},
          {"infrastructure", facts.infrastructure},
          {"milli", facts.request_milli},
          {"held", pod.held.str()},
          {"peak", pod.peak},
          {"inheritors", pod.inheritors},
          {"running", std::move(running)},
          {"last_runs", std::move(last_runs)}};
}

std::int64_t milli_in(const Json& json) {
  return std::clamp<std::int64_t>(json.at("milli").get<std::int64_t>(), 0, std::numeric_limits<int>::max());
}

Result<Ledger::Pod> pod_from(const Json& json) {
  Ledger::Pod pod;
  PodFacts& facts = pod.facts;
  json.at("uid").get_to(facts.uid);
  json.at("namespace").get_to(facts.namespace_name);
  json.at("name").get_to(facts.name);
  json.at("guaranteed").get_to(facts.guaranteed);
  json.at("infrastructure").get_to(facts.infrastructure);
  facts.request_milli = milli_in(json);
  pod.peak = std::clamp(json.at("peak").get<int>(), 0, kMaxCpus);
  pod.held = TRY(set_in(json, "held"));
  for (const Json& entry : json.at("running")) {
    Ledger::Container& container = pod.running[entry.at("id").get<std::string>()];
    entry.at("id").get_to(container.facts.id);
    entry.at("name").get_to(container.facts.name);
    container.facts.request_milli = milli_in(entry);
    container.facts.locality.memory = TRY(set_in(entry, "nodes"));
    container.facts.locality.devices = TRY(CpuSet::parse(entry.value("device_nodes", "")));
    container.facts.granted = TRY(CpuSet::parse(entry.value("granted", "")));
    container.isolated = TRY(CpuSet::parse(entry.value("isolated", "")));
    container.exclusive = TRY(set_in(entry, "cpus"));
  }
  for (const Json& entry : json.at("last_runs")) {
    Ledger::Run& run = pod.last_runs[entry.at("name").get<std::string>()];
    run.request_milli = milli_in(entry);
    run.exclusive = TRY(set_in(entry, "cpus"));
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

Json to_json(const std::map<std::string, RuntimeCgroup>& cgroups) {
  Json json = Json::object();
  for (const auto& [key, cgroup] : cgroups) {
    json[key]["path"] = cgroup.path;
    if (cgroup.quota_milli) json[key]["milli"] = *cgroup.quota_milli;
    if (!cgroup.has_started) json[key]["started"] = false;
  }
  return json;
}

Result<RuntimeCgroup> cgroup_from(const Json& json) {
  RuntimeCgroup cgroup{.path = json.at("path").get<std::string>(), .has_started = json.value("started", true)};
  if (!is_cgroup_path(cgroup.path)) return system_failure(in_quotes(cgroup.path) + " is no cgroup path");
  if (json.contains("milli")) cgroup.quota_milli = milli_in(json);
  return cgroup;
}

// Version 1 listed the cgroups whose cpuset was ours, and those whose quota was lifted, without saying whose they were.
Result<void> migrate_version1(const Json& json, PlacementState& state) {
  state.shared_pool = TRY(set_in(json, "free")) | state.exclusive();
  std::set<std::string> running;
  for (const auto& [uid, pod] : state.pods) {
    for (const auto& [id, container] : pod.running) running.insert(id);
  }
  Record& record = state.version1_record.emplace();
  for (const Json& entry : json.at("cgroups")) {
    const RuntimeCgroup cgroup = TRY(cgroup_from(entry));
    record.enter({.role = Role::kContainer, .name = workload_cgroup(cgroup.path)}).values[Attribute::kCpus] = {};
    const std::string id = container_id_in(cgroup.path);
    if (running.contains(id) && cgroup.path.find("/crio-conmon-") == std::string::npos) state.containers[id] = cgroup;
  }
  for (const Json& entry : json.value("lifted", Json::array())) {
    const RuntimeCgroup cgroup = TRY(cgroup_from(entry));
    const Role role = record.cgroups.contains(cgroup.path) ? Role::kContainer : Role::kPod;
    record.enter({.role = role, .name = workload_cgroup(cgroup.path)}).values[Attribute::kCpuQuota].earlier =
        std::to_string(milli_in(entry)) + "m";
    if (const std::string id = container_id_in(cgroup.path); state.containers.contains(id))
      state.containers[id] = cgroup;
  }
  for (const auto& [path, named] : record_of(state).cgroups) {
    if (record.cgroups.contains(path)) record.cgroups.at(path).workload = named.workload;
  }
  return {};
}

Result<PlacementState> state_from(const Json& json, int version) {
  PlacementState state;
  json.at("pid").get_to(state.pid);
  state.start_ticks = json.value("start_ticks", std::uint64_t{0});
  json.at("inactive").get_to(state.inactive);
  state.has_other_placer = json.value("other_placer", false);
  json.at("unplaced").get_to(state.unplaced);
  json.at("refused").get_to(state.refused);
  state.reserved = TRY(set_in(json, "reserved"));
  for (const Json& entry : json.at("pods")) {
    Ledger::Pod pod = TRY(pod_from(entry));
    state.pods[entry.at("uid").get<std::string>()] = std::move(pod);
  }
  if (version == 1) return migrate_version1(json, state).map([&] { return state; });
  state.shared_pool = TRY(set_in(json, "shared_pool"));
  for (const auto& entry : json.at("sandboxes").items()) state.sandboxes[entry.key()] = TRY(cgroup_from(entry.value()));
  for (const auto& entry : json.at("containers").items())
    state.containers[entry.key()] = TRY(cgroup_from(entry.value()));
  state.isolated_pool = TRY(CpuSet::parse(json.value("isolated_pool", "")));
  state.withheld = TRY(CpuSet::parse(json.value("withheld", "")));
  state.stranded = TRY(CpuSet::parse(json.value("stranded", "")));
  for (const Json& entry : json.value("marks", Json::array())) {
    PodMarks& marks = state.marks[entry.at("uid").get<std::string>()];
    entry.at("labels").get_to(marks.labels);
    entry.at("management").get_to(marks.management);
  }
  for (const Json& entry : json.value("refusals", Json::array())) {
    RefusedContainer& refused = state.refusals.emplace_back();
    for (const auto& [key, member] : kRefusalKeys) entry.at(key).get_to(refused.*member);
  }
  return state;
}

}  // namespace

std::string RefusedContainer::label() const { return printable(namespace_name + "/" + pod + "/" + container); }

std::string format_placement(const PlacementState& state) {
  Json pods = Json::array();
  for (const auto& [uid, pod] : state.pods) pods.push_back(to_json(pod));
  Json marks = Json::array();
  for (const auto& [uid, pod] : state.marks)
    marks.push_back({{"uid", uid}, {"labels", pod.labels}, {"management", pod.management}});
  Json refusals = Json::array();
  for (const RefusedContainer& refused : state.refusals) {
    Json& entry = refusals.emplace_back();
    for (const auto& [key, member] : kRefusalKeys) entry[key] = refused.*member;
  }
  const std::string data = dump({{"pid", state.pid},
                                 {"start_ticks", state.start_ticks},
                                 {"inactive", state.inactive},
                                 {"other_placer", state.has_other_placer},
                                 {"reserved", state.reserved.str()},
                                 {"shared_pool", state.shared_pool.str()},
                                 {"isolated_pool", state.isolated_pool.str()},
                                 {"withheld", state.withheld.str()},
                                 {"stranded", state.stranded.str()},
                                 {"marks", std::move(marks)},
                                 {"refusals", std::move(refusals)},
                                 {"unplaced", state.unplaced},
                                 {"refused", state.refused},
                                 {"pods", std::move(pods)},
                                 {"sandboxes", to_json(state.sandboxes)},
                                 {"containers", to_json(state.containers)}});
  return R"({"version":)" + std::to_string(kPlacementVersion) + R"(,"checksum":)" + std::to_string(fnv1a(data)) +
         R"(,"state":)" + data + "}\n";
}

Result<PlacementState> parse_placement(std::string_view text) {
  return parse_state(text, kPlacementVersion, [](const Json& json, int version) -> Result<PlacementState> {
    if (json.at("checksum").get<std::uint32_t>() != fnv1a(dump(json.at("state"))))
      return system_failure("its checksum is wrong");
    return state_from(json.at("state"), version);
  });
}

Result<std::optional<PlacementState>> load_placement(const Root& root) {
  return load_state(root, kPlacementFile, parse_placement, kLargestStateFile);
}

std::optional<Placement> placed_containers_in(const std::optional<PlacementState>& state) {
  if (!state || state->has_other_placer || state->reserved.empty()) return std::nullopt;
  return *state;
}

Result<std::optional<Placement>> load_placed_containers(const Root& root) {
  return load_placement(root).map(placed_containers_in);
}

PlacementState placement_status(const Root& root, Diagnostics& warnings) {
  const Result<std::optional<PlacementState>> loaded = load_placement(root);
  if (!loaded) warnings.push_back({"state-unusable", loaded.error().message});
  PlacementState state = loaded.value_or(std::nullopt).value_or(PlacementState());
  const Result<std::optional<Process>> found = find_process(root, state.pid);
  if (!found) warnings.push_back({kNodeUnreadable, "whether the service runs is unknown: " + found.error().message});
  const std::optional<Process> service = found.value_or(std::nullopt);
  const bool runs =
      service && !service->has_exited && (state.start_ticks == 0 || state.start_ticks == service->start_ticks);
  if (loaded && found && !runs) state.inactive = "the service is not running";
  if (!state.inactive.empty()) warnings.push_back({"placement-inactive", "no container is placed: " + state.inactive});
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
