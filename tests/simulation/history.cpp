#include "simulation/history.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "agent/inputs/config/keys.h"
#include "agent/inputs/config/own_config.h"
#include "agent/service/apply/apply.h"
#include "agent/state/placement_file.h"
#include "cgroupfs/container_files.h"
#include "cgroupfs/observe.h"
#include "cgroupfs/undo_file.h"
#include "support/support.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;

constexpr const char* kToml = "/etc/coreward/coreward.toml";
constexpr int kSteps = 10;

bool is_state(const std::string& path) { return has_part(path, "/coreward"); }

}  // namespace

std::vector<std::string> names_to_reach() {
  std::vector<std::string> names{"a pod starts",
                                 "a pod gets CPUs",
                                 "a pod is refused",
                                 "a pod stops",
                                 "a pod is resized",
                                 "a pod changes while we are away",
                                 "a CPU goes",
                                 "a CPU returns",
                                 "a new TOML",
                                 "a broken TOML",
                                 "a change waits",
                                 "a neighbour writes",
                                 "a new device",
                                 "systemd reloads",
                                 "the runtime restarts",
                                 "we restart",
                                 "a write fails",
                                 "a read fails",
                                 "the disk is full",
                                 "we are killed",
                                 "out of sync",
                                 "the host's need changes",
                                 "a partition keeps off an unplaced pod",
                                 "a QoS cgroup keeps off an unplaced pod"};
  for (const KindRow& row : all_rows()) {
    if (row.via == Via::kCgroupFile) names.push_back(std::string("we write ") + row.file);
  }
  for (const Kind kind :
       {Kind::kTasks, Kind::kExclusiveCpus, Kind::kPartition, Kind::kInterruptAffinity, Kind::kWorkqueueCpus})
    names.push_back(std::string("we write ") + row_of(kind).file);
  return names;
}

History::History(unsigned seed, Tally& tally, std::optional<int> kill_at)
    : random_(seed),
      tally_(tally),
      kill_at_(kill_at),
      driver_(seed / 2 % 2 == 0 ? CgroupDriver::kSystemd : CgroupDriver::kCgroupfs),
      release_(seed % 2 == 0 ? Linux::k6_1 : std::array{Linux::k7_2, Linux::k6_12, Linux::k6_1}.at(seed % 3)),
      kernel_(seed % 2 == 0 ? CgroupVersion::kV1 : CgroupVersion::kV2, release_) {
  kernel_.before_change = [this](const std::string& path) { return before_change(path); };
  kernel_.on_property = [this](std::string_view name) {
    for (const KindRow& row : all_rows()) {
      if (service_.is_busy() && row.property != nullptr && row.property == name &&
          row.is_for(kernel_.hierarchy().version()))
        count(std::string("we write ") + row.file);
    }
  };
  kernel_.before_read = [this](const std::string& path) { return before_read(path); };
}

void History::count(const std::string& name) {
  ++tally_[name];
  if (!name.starts_with("we write") && !story_.ends_with(name + "\n")) story_ += name + "\n";
}

void History::run() {
  boot();
  for (int number = 0; number < kSteps && !testing::Test::HasFailure(); ++number) step();
  if (!testing::Test::HasFailure()) check_revert();
  for (const Diagnostic& entry : testing::Test::HasFailure() ? std::exchange(service_.journal, {}) : Diagnostics())
    story_ += "  " + entry.message + "\n";
  EXPECT_FALSE(testing::Test::HasFailure()) << story_;
}

// The administrator may have set limits of their own, which `revert` has to bring back.
void History::boot() {
  kernel_.put_file("/proc/meminfo", "MemTotal: 16777216 kB\nMemAvailable: 8000000 kB\n");
  kernel_.put_file("/proc/sys/kernel/pid_max", "30000");
  kernel_.put_file("/proc/sys/kernel/threads-max", "60000");
  for (const char* unit : {"/init.scope", "/system.slice", "/system.slice/a.service", "/user.slice"})
    kernel_.add_unit(unit);
  for (const char* unit : {"/init.scope", "/system.slice/a.service"}) {
    host_tasks_.push_back(kernel_.spawn());
    must(kernel_.write_attribute(kernel_.hierarchy().folder(Controller::kSystemd, unit) + "/cgroup.procs",
                                 std::to_string(host_tasks_.back())));
  }
  kernel_.put_file(fmt::format("/proc/{}/stat", host_tasks_.back()),
                   "1 (sshd) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 1");
  std::vector<Property> properties{{"MemoryAccounting", true}, {"TasksAccounting", true}};
  if (chance(2)) properties.emplace_back(kernel_.hierarchy().row(Kind::kCpuWeight).property, std::uint64_t{300});
  if (chance(2)) properties.emplace_back("TasksMax", std::uint64_t{4000});
  if (!kernel_.hierarchy().is_v1() && chance(3)) properties.emplace_back("MemoryMin", std::uint64_t{700} << 20);
  if (!kernel_.hierarchy().is_v1() && chance(2)) properties.emplace_back("AllowedCPUs", cpus("0-4"));
  must(kernel_.systemd().set_properties("system.slice", properties));
  kernel_.set_memory_use("/system.slice", 600 << 20);
  first_masks_ = {{{Kind::kDefaultAffinity}, cpus("0-7")}, {{Kind::kWorkqueueCpus}, cpus("0-7")}};
  for (const char* mask : {"0-7", "3-4"}) add_device(cpus(mask));
  first_host_ = describe_host();
}

// Something happens while a trouble lasts. The service must then be right or say that it is not, and be right once the
// trouble is over.
void History::step() {
  const auto drawn = static_cast<Trouble>(chance(2) ? 0 : 1 + random_() % 4);
  const int kill_in = static_cast<int>(random_() % 12);
  salt_ = random_();
  trouble_ = kill_at_ ? Trouble::kNone : drawn;
  next_kill_ = kill_at_.value_or(trouble_ == Trouble::kKill ? writes_ + kill_in : -1);
  story_ += "--\n";
  act();
  check_nobody_intrudes();
  service_.run_for(4s);
  if (!service_.runs()) {
    service_.start();
    service_.run_for(4s);
  }
  const Trouble trouble = std::exchange(trouble_, Trouble::kNone);
  if (service_.runs() && trouble != Trouble::kNone && !broken_promises().empty()) {
    count("out of sync");
    EXPECT_FALSE(says_it_is_in_sync()) << broken_promises().front();
  }
  if (!kill_at_) next_kill_ = -1;
  for (int minutes = 0; minutes == 0 || !service_.runs(); ++minutes) {
    if (!service_.runs()) service_.start();
    service_.run_for(65s);
  }
  for (const Diagnostic& entry : std::exchange(service_.journal, {})) story_ += "  " + entry.message + "\n";
  check_has_converged();
}

void History::act() {
  if (toml_.empty()) return write_settings();
  // An absence tells most while there are CPUs to guard.
  constexpr unsigned kRestart = 8;
  switch (!guarded_.empty() && chance(5) ? kRestart : random_() % 14) {
    case 0:
    case 1:
      return write_settings();
    case 2:
      return break_settings();
    case 3: {
      const int cpu = 5 + static_cast<int>(random_() % 3);
      return set_online(cpu, !kernel_.online().contains(cpu));
    }
    case 4:
      return write_as_a_neighbour();
    case 5:
      count("systemd reloads");
      return kernel_.daemon_reload();
    case 6:
      change_need();
      count("a new device");
      return add_device(std::nullopt);
    case 7:
      count("the runtime restarts");
      runtime_.set_up(false);
      service_.run_for(1s);
      return runtime_.set_up(true);
    case kRestart:
      count("we restart");
      service_.stop();
      if (chance(4)) return;
      count("a pod changes while we are away");
      [[fallthrough]];
    default:
      // The second comes before the service has made a pass for the first.
      if (chance(3)) change_pods();
      return change_pods();
  }
}

// A real cgroup cannot grow past its limit.
void History::change_need() {
  const std::uint64_t need = (3 + random_() % 4) * (100 << 20);
  const Value limit = must(read_value(kernel_.root(), kernel_.hierarchy(), {Kind::kMemory, "/system.slice"})).value();
  if (need > std::get<std::uint64_t>(limit)) return;
  count("the host's need changes");
  kernel_.set_memory_use("/system.slice", need);
}

void History::write_settings() {
  count("a new TOML");
  reserved_ = {static_cast<int>(random_() % 3)};
  for (unsigned more = 1 + random_() % 2; more > 0; --more) reserved_.insert(static_cast<int>(random_() % 6));
  places_ = !chance(4);
  is_quiet_ = chance(2);
  toml_ = fmt::format("cpus.reserved = '{}'\ncgroups.driver = '{}'\npods.placement = {}\nquiet.enable = {}\n",
                      reserved_.str(), name_of(driver_), places_, is_quiet_);
  const bool wants_partitions = !chance(6);
  if (!kernel_.hierarchy().is_v1() && chance(6)) toml_ += "cgroups.leave_alone = ['ovs.service']\n";
  if (!wants_partitions) toml_ += "pods.partition = false\n";
  // One guard takes the place of the other, which is done within a pass and not at one stroke.
  const bool had_partitions = std::exchange(has_partitions_, wants_partitions && release_ != Linux::k6_1);
  if (!places_ || had_partitions != has_partitions_) guarded_.clear();
  for (const std::string table : {"kube_reserved", "system_reserved"}) {
    if (table == "kube_reserved" && chance(2)) continue;
    std::vector<std::string> enforced;
    for (const char* name : {"'cpuset'", "'cpu'", "'memory'", "'pids'"}) {
      if (!chance(3)) enforced.emplace_back(name);
    }
    confines_host_ = is_among(enforced, "'cpuset'");
    const bool is_small = chance(2);
    std::map<std::string, std::string> values{
        {"cgroup", table == "kube_reserved" ? "'/kube.slice'" : "'/system.slice'"},
        {"cpu", is_small ? "'200m'" : "'500m'"},
        {"memory", is_small ? "'512Mi'" : "'1Gi'"},
        {"pids", is_small ? "500" : "900"},
        {"enforce", fmt::format("[{}]", fmt::join(enforced, ", "))}};
    // Any other key of a reservation comes with its example, so a new one is simulated without a word here.
    OwnSettings unused;
    for (const Key& key : keys_of(unused)) {
      if (key.name.starts_with(table + ".") && chance(2))
        values.emplace(key.name.substr(table.size() + 1), key.help.example);
    }
    for (const auto& [key, value] : values) toml_ += fmt::format("{}.{} = {}\n", table, key, value);
  }
  story_ += toml_;
  if (!places_) must_stay_.clear();
  kernel_.put_file(kToml, toml_);
}

// The last good settings stay in force, also through a restart.
void History::break_settings() {
  count("a broken TOML");
  kernel_.put_file(kToml, toml_ + "cpus.reserved = [");
  if (chance(2)) service_.stop();
}

void History::change_pods() {
  const std::int64_t milli = chance(3) ? 500 : 1000 * (1 + static_cast<std::int64_t>(random_() % 2));
  const auto choice = runtime_.pods.empty() ? 0 : random_() % 5;
  if (choice < 3) {
    const auto shape = static_cast<SimulatedRuntime::Shape>(random_() % 3);
    count(runtime_.start_pod(milli, shape) ? "a pod starts" : "a pod is refused");
    if (!service_.runs() && !guarded_.empty() && (has_partitions_ || shape == SimulatedRuntime::Shape::kBurstable))
      count(has_partitions_ ? "a partition keeps off an unplaced pod" : "a QoS cgroup keeps off an unplaced pod");
    return;
  }
  auto& [uid, pod] = one_of(runtime_.pods);
  must_stay_.erase(uid);
  guarded_.erase(uid);
  story_ += fmt::format("{}, {}m: ", uid, milli);
  if (choice == 4)
    return count(milli != pod.app().milli() && runtime_.resize(pod, milli) ? "a pod is resized"
                                                                           : "a pod keeps its size");
  count("a pod stops");
  runtime_.stop_pod(std::string(uid));
}

void History::set_online(int cpu, bool online) {
  if (kernel_.online().contains(cpu) == online) return;
  kernel_.set_online(cpu, online);
  if (kernel_.online().contains(cpu) != online) return;
  count(online ? "a CPU returns" : "a CPU goes");
  story_ += fmt::format("CPU {}\n", cpu);
  guarded_.clear();
  were_offline_.insert(cpu);
  must_stay_.clear();
  service_.notice(Event::kHotplug, online ? CpuSet{cpu} : CpuSet());
}

// Only to a value of the host that we set, since what a neighbour writes elsewhere is no business of `revert`.
void History::write_as_a_neighbour() {
  const Plan plan = must(decide(must(read_node(
                             kernel_.root(),
                             {.config = {}, .kubelet_config = {}, .own = must(parse_own_settings({{kToml, toml_}}))}))))
                        .in_force;
  const Desired& desired = one_of(plan.desired);
  const KindRow& row = plan.row(desired);
  // A limit that is being held back was never ours.
  if (row.via != Via::kCgroupFile || desired.kind() == Kind::kMemory || desired.kind() == Kind::kMems) return;
  const std::string value = row.holds_cpus() ? "0-4" : row.notation == Notation::kBytes ? "7777777" : "777";
  const std::string path = kernel_.hierarchy().path(desired.kind(), desired.resource.subject);
  if (!kernel_.write_attribute(path, value)) return;
  count("a neighbour writes");
  story_ += path + "\n";
}

void History::add_device(const std::optional<CpuSet>& mask) {
  const int number = static_cast<int>(first_masks_.size());
  kernel_.add_interrupt(number, "device", mask);
  const Resource added = Resource::numbered(Kind::kInterruptAffinity, number);
  first_masks_[added] = mask.value_or(cpus("0-7"));
  if (!mask) inherited_masks_.insert(added);
  service_.notice(Event::kDevice);
}

// A trouble meets the same quarter of the files' names for as long as it lasts.
bool History::is_picked(const std::string& path) const { return (fnv1a(file_name_of(path)) / 7 + salt_) % 4 == 0; }

Result<void> History::before_change(const std::string& path) {
  if (!service_.is_busy()) return {};
  check_nobody_intrudes();
  if (writes_++ == next_kill_) {
    count("we are killed");
    throw Killed();
  }
  if (trouble_ == Trouble::kFullDisk && is_state(path) && !path.ends_with(".prom")) {
    count("the disk is full");
    return system_failure("cannot change " + path, ENOSPC);
  }
  if (trouble_ == Trouble::kFailedWrites && !is_state(path) && is_picked(path)) {
    count("a write fails");
    return system_failure("cannot change " + path, EROFS);
  }
  count("we write " + file_name_of(path));
  return {};
}

Result<void> History::before_read(const std::string& path) {
  if (!service_.is_busy() || trouble_ != Trouble::kFailedReads || !is_picked(path)) return {};
  count("a read fails");
  return system_failure("cannot read " + path, EIO);
}

// By uid, as the plugin knows them.
std::map<std::string, CpuSet> History::exclusive_cpus() const {
  std::map<std::string, CpuSet> owned;
  const Placer* const placer = service_.placer();
  for (const auto& [uid, pod] : placer != nullptr ? placer->state().pods : Ledger::Pods()) {
    for (const auto& [id, container] : pod.running) {
      if (!container.own().empty()) owned[uid] = container.own();
    }
  }
  return owned;
}

// Judged by where the processes and the interrupts run, and not by what the service says.
std::vector<std::string> History::broken_promises() const {
  std::vector<std::string> broken;
  CpuSet exclusive;
  for (const auto& [uid, own] : exclusive_cpus()) {
    exclusive |= own;
    for (const auto& [other, pod] : runtime_.pods) {
      for (const SimulatedRuntime::Container& container : pod.containers) {
        const CpuSet runs_on = kernel_.cpus_of(container.task);
        if (container.listed.id == uid ? runs_on != own : runs_on.intersects(own))
          broken.push_back(
              fmt::format("{} runs on {}, and {} owns {}", container.listed.id, runs_on.str(), uid, own.str()));
      }
    }
    const std::string closed =
        has_partitions_ ? runtime_.pods_cgroup() : burstable_path(workload_cgroup(runtime_.pods_cgroup()));
    if (kernel_.cpus_of_cgroup(closed).intersects(own))
      broken.push_back(fmt::format("{} has the CPUs of {}", closed, uid));
    const SimulatedRuntime::Pod& pod = runtime_.pods.at(uid);
    for (const std::string& cgroup : {pod.cgroup, pod.app().cgroup}) {
      if (CgroupFiles{kernel_.root(), kernel_.hierarchy(), cgroup}.quota()) broken.push_back(cgroup + " is throttled");
    }
  }
  // The line about a broken file takes the place of the one about a change that waits.
  const bool change_waits =
      has_part(service_.status, "a change waits") || (!exclusive.empty() && has_part(service_.status, "Broken"));
  for (const int task : confines_host_ ? host_tasks_ : std::vector<int>()) {
    const CpuSet runs_on = kernel_.cpus_of(task);
    if (change_waits ? runs_on.intersects(exclusive) : runs_on != (reserved_ & kernel_.online()))
      broken.push_back("the host runs on " + runs_on.str());
  }
  for (const auto& [mask, first] : first_masks_) {
    if (is_quiet_ && cpus_in(must(read_value(kernel_.root(), mask)).value()).intersects(exclusive))
      broken.push_back(mask.path() + " has an exclusive CPU");
  }
  return broken;
}

// It holds between any two writes, and while the service is away. Without partitions, a Guaranteed pod that starts
// unplaced is the one that nothing keeps off.
void History::check_nobody_intrudes() {
  for (const auto& [uid, own] : guarded_) {
    const auto keeps_off = [&, &uid = uid, &own = own](int task, const std::string& who) {
      EXPECT_FALSE(kernel_.cpus_of(task).intersects(own)) << who << " can run on the CPUs of " << uid;
    };
    for (const int task : has_partitions_ ? host_tasks_ : std::vector<int>()) keeps_off(task, "the host");
    for (const auto& [other, pod] : runtime_.pods) {
      if (!has_partitions_ && pod.shape != SimulatedRuntime::Shape::kBurstable) continue;
      keeps_off(pod.pause, "the sandbox of " + other);
      for (const SimulatedRuntime::Container& container : pod.containers) {
        if (container.listed.id != uid) keeps_off(container.task, container.listed.id);
      }
    }
  }
}

bool History::says_it_is_in_sync() const {
  const std::string metrics = kernel_.root().read(kDefaultMetricsFile).value_or("");
  return has_part(metrics, "\ncoreward_in_sync 1") && has_part(metrics, "\ncoreward_config_valid 1");
}

void History::check_has_converged() {
  EXPECT_EQ(kernel_.harms, 0);
  EXPECT_EQ(kernel_.lost_cpus(), CpuSet());
  EXPECT_THAT(broken_promises(), testing::IsEmpty());
  if (has_part(service_.status, "a change waits")) count("a change waits");
  // A memory limit below use is held back for as long as that lasts.
  EXPECT_THAT(
      service_.status,
      testing::ContainsRegex("^(In sync|Broken configuration, keeping|Not in sync: /system.slice memory.(max|limit))"));
  if (!kernel_.hierarchy().is_v1()) {
    const Value floor =
        must(read_value(kernel_.root(), kernel_.hierarchy(), {Kind::kMemoryMin, "/system.slice"})).value();
    EXPECT_GE(std::get<std::uint64_t>(floor), 300U << 20) << "sshd has no floor";
  }
  const std::map<std::string, CpuSet> owned = exclusive_cpus();
  for (const auto& [uid, own] : must_stay_)
    EXPECT_TRUE(kernel_.cpus_of(runtime_.pods.at(uid).app().task).includes(own) && owned.contains(uid))
        << uid << " has lost a CPU of " << own.str();
  if (owned.size() > must_stay_.size()) count("a pod gets CPUs");
  guarded_ = must_stay_ = owned;
  CpuSet exclusive;
  for (const auto& [uid, own] : has_partitions_ ? owned : decltype(owned)()) exclusive |= own;
  const std::optional<Value> listed = must(read_value(kernel_.root(), {Kind::kExclusiveCpus, runtime_.pods_cgroup()}));
  EXPECT_EQ(cpus_in(listed.value_or("")) & kernel_.online(), exclusive);
  EXPECT_EQ(
      read_partitioned_cpus(kernel_.root(), kernel_.hierarchy(), runtime_.pods_cgroup()).value() & kernel_.online(),
      exclusive);
  for (const auto& [uid, pod] : runtime_.pods) {
    const std::optional<std::int64_t> quota =
        CgroupFiles{kernel_.root(), kernel_.hierarchy(), pod.app().cgroup}.quota();
    EXPECT_TRUE(owned.contains(uid) || quota == pod.app().milli())
        << uid << " shares its CPUs, and has the quota " << quota.value_or(-1);
  }
  const std::optional<Placement> saved = must(load_placement(kernel_.root()));
  for (const auto& [uid, pod] : saved ? saved->pods : Ledger::Pods())
    EXPECT_TRUE(runtime_.pods.contains(uid)) << uid << " has gone, and is still in the ledger";
}

std::vector<std::string> History::describe_host() const {
  std::vector<std::string> lines;
  lines.reserve(host_tasks_.size());
  for (const int task : host_tasks_) lines.push_back(kernel_.cpus_of(task).str());
  const Hierarchy& hierarchy = kernel_.hierarchy();
  for (const char* cgroup :
       {"/init.scope", "/system.slice", "/user.slice", "/kube.slice", "/kubepods", "/kubepods.slice"}) {
    for (const KindRow& row : all_rows()) {
      if (row.via != Via::kCgroupFile || !row.is_for(hierarchy.version()) || row.holds_cpus() ||
          row.kind == Kind::kCpuQuota)
        continue;
      const Value value = must(read_value(kernel_.root(), hierarchy, {row.kind, cgroup})).value_or(row.initial);
      lines.push_back(fmt::format("{} {} {}", cgroup, row.file, row.format(value)));
    }
  }
  return lines;
}

void History::check_revert() {
  next_kill_ = -1;
  guarded_.clear();
  for (const int cpu : {5, 6, 7}) set_online(cpu, true);
  service_.run_for(5s);
  service_.stop();
  for (const Change& change : must(revert_all(kernel_, {})).changes)
    EXPECT_EQ(change.outcome, Outcome::kChanged)
        << change.resource.subject << " " << change.file << ": " << change.note;
  kernel_.daemon_reload();
  EXPECT_EQ(describe_host(), first_host_);
  // An interrupt that inherited our default mask may lack a CPU that was offline when we first saw it.
  for (const auto& [mask, first] : first_masks_) {
    const CpuSet unsure = inherited_masks_.contains(mask) ? were_offline_ : CpuSet();
    EXPECT_EQ(cpus_in(must(read_value(kernel_.root(), mask)).value()) - unsure, cpus_in(first) - unsure) << mask.path();
  }
  for (const auto& [uid, pod] : runtime_.pods) {
    const auto quota_of = [&](const std::string& cgroup) {
      return CgroupFiles{kernel_.root(), kernel_.hierarchy(), cgroup}.quota();
    };
    EXPECT_EQ(quota_of(pod.cgroup), pod.milli()) << uid;
    for (const SimulatedRuntime::Container& container : pod.containers) {
      EXPECT_EQ(kernel_.cpus_of(container.task), cpus("0-7")) << container.cgroup;
      EXPECT_EQ(quota_of(container.cgroup), container.milli()) << container.cgroup;
    }
    for (const std::string& level : levels_of(pod.app().cgroup))
      EXPECT_EQ(cpus_in(must(read_value(kernel_.root(), {Kind::kExclusiveCpus, level})).value_or("")), CpuSet())
          << level;
  }
  EXPECT_EQ(kernel_.harms, 0);
  EXPECT_FALSE(kernel_.root().exists(kRecordFile));
}

}  // namespace coreward
