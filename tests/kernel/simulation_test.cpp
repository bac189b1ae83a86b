// Seeded histories of a node: the real rules and the real enforcer on the fake kernel, with settings that change,
// hotplug, pods, foreign writes, and a failure or a crash at a write. SIMULATED_HISTORIES says how many.
#include <cerrno>
#include <random>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "cgroupfs/cgroup_files.h"
#include "cgroupfs/enforcer.h"
#include "cgroupfs/record_file.h"
#include "policy/plan/container_plan.h"
#include "policy/plan/make_plan.h"
#include "support/fake_kernel.h"
#include "support/support.h"

namespace coreward {
namespace {

struct Crash {};

// The enforcer's change of this number, counted over the whole history, fails or ends the process.
struct Injected {
  int change = -1;
  bool crashes = false;
};

class History {
 public:
  History(unsigned seed, std::optional<Injected> fault)
      : random_(seed),
        kernel_(seed % 2 == 0 ? CgroupVersion::kV1 : CgroupVersion::kV2),
        driver_(seed / 2 % 2 == 0 ? CgroupDriver::kSystemd : CgroupDriver::kCgroupfs),
        fixed_fault_(fault) {
    boot();
  }

  void run() {
    change_settings();
    for (int step = 0; step < 5 && !testing::Test::HasFailure(); ++step) {
      settle([this] { return apply(); });
      check_rules();
      switch (random_() % 8) {
        case 0:
          change_settings();
          break;
        case 1:
          hotplug();
          break;
        case 2:
          write_as_a_stranger();
          break;
        case 3:
          stop_pod();
          break;
        case 4:
          kernel_.daemon_reload();
          break;
        default:
          ledger_ ? start_pod() : change_settings();
      }
    }
    for (const int cpu : {5, 6, 7}) set_online(cpu, true);
    settle([this] { return apply(); });
    settle([this] { return revert(); });
    check_is_as_at_the_start();
  }

  int changes() const { return changes_; }

 private:
  struct Pod {
    std::string cgroup;
    std::string container;
    int task = 0;
    std::int64_t milli = 0;
  };

  bool chance(unsigned one_in) { return random_() % one_in == 0; }
  const Hierarchy& hierarchy() const { return kernel_.hierarchy(); }
  const AttributeFile& file(Attribute attribute) const { return file_for(hierarchy().version(), attribute); }
  CgroupFiles files(const std::string& cgroup) const { return {kernel_.root(), hierarchy(), cgroup}; }
  void write(const std::string& cgroup, Attribute attribute, const std::string& value) {
    must(kernel_.write_attribute(hierarchy().path(file(attribute), cgroup), value));
  }
  int spawn_in(const std::vector<std::string>& folders) {
    const int task = kernel_.spawn();
    for (const std::string& folder : folders)
      must(kernel_.write_attribute(folder + "/cgroup.procs", std::to_string(task)));
    return task;
  }

  // The administrator may have set limits of their own, which `revert` has to bring back.
  void boot() {
    for (const char* unit : {"/init.scope", "/system.slice", "/system.slice/a.service", "/user.slice"})
      kernel_.add_unit(unit);
    for (const char* unit : {"/init.scope", "/system.slice/a.service"})
      host_tasks_.push_back(spawn_in({hierarchy().folder(Controller::kSystemd, unit)}));
    std::vector<Property> properties{{"MemoryAccounting", true}, {"TasksAccounting", true}};
    if (chance(2)) properties.emplace_back(file(Attribute::kCpuWeight).property, std::uint64_t{300});
    if (chance(2)) properties.emplace_back("TasksMax", std::uint64_t{4000});
    if (!hierarchy().is_v1() && chance(2)) properties.emplace_back("AllowedCPUs", cpus("0-4"));
    must(kernel_.systemd().set_properties("system.slice", properties));
    kernel_.set_memory_use("/system.slice", 600 << 20);
    start_ = describe_host();
  }

  std::vector<std::string> describe_host() const {
    std::vector<std::string> lines;
    lines.reserve(32);
    for (const int task : host_tasks_) lines.push_back(kernel_.cpus_of(task).str());
    for (const char* cgroup :
         {"/init.scope", "/system.slice", "/user.slice", "/kube.slice", "/kubepods", "/kubepods.slice"}) {
      for (const Attribute attribute : {Attribute::kCpuWeight, Attribute::kMemory, Attribute::kPids}) {
        const std::uint64_t value = files(cgroup).limit(attribute).value_or(file(attribute).initial);
        lines.push_back(fmt::format("{} {} {}", cgroup, file(attribute).name, value));
      }
    }
    return lines;
  }

  void change_settings() {
    OwnSettings& own = settings_.own = {};
    CpuSet reserved{static_cast<int>(random_() % 3)};
    for (unsigned more = 1 + random_() % 2; more > 0; --more) reserved.insert(static_cast<int>(random_() % 8));
    own.reserved_cpus = {reserved, "toml"};
    own.pods.placement = {!chance(3), "toml"};
    if (chance(2)) own.kube_reserved.cgroup = {"/kube.slice", "toml"};
    for (OwnReservation* reservation : {&own.system_reserved, &own.kube_reserved}) {
      if (reservation == &own.kube_reserved && !reservation->cgroup) continue;
      const auto amount = [&](const char* low, const char* high) {
        return Setting<Quantity>{must(Quantity::parse(chance(2) ? low : high)), "toml"};
      };
      reservation->amounts.cpu = amount("200m", "500m");
      reservation->amounts.memory = amount("512Mi", "1Gi");
      reservation->amounts.pids = amount("500", "900");
      std::set<Attribute> enforced;
      for (const Attribute attribute :
           {Attribute::kCpus, Attribute::kCpuWeight, Attribute::kMemory, Attribute::kPids}) {
        if (!chance(3)) enforced.insert(attribute);
      }
      reservation->enforce = {enforced, "toml"};
    }
    replan();
  }

  void replan() {
    machine_ = regular_machine(1, 8, 1);
    machine_.memory_bytes = std::uint64_t{16} << 30;
    machine_.pid_limit = 30'000;
    const Baseline baseline = Baseline::of(machine_);
    machine_.online = kernel_.online();
    std::erase_if(machine_.cpus, [&](const Cpu& cpu) { return !machine_.online.contains(cpu.id); });
    plan_ = must(make_plan(machine_, settings_, {hierarchy().version(), {driver_, true}}, baseline));
    const PlacementRules rules = make_placement_rules(machine_, plan_.pools, settings_);
    if (ledger_) ledger_->set_rules(rules);
    if (!plan_.places_containers) ledger_.reset();
    if (ledger_ || !plan_.places_containers) return;
    ledger_.emplace(rules);
    for (const auto& [uid, pod] : pods_) ledger_->adopt(facts_of(uid, pod), {uid, "app", pod.milli}, {});
    ledger_->fill_shortfalls();
  }

  void set_online(int cpu, bool online) {
    if (kernel_.online().contains(cpu) == online) return;
    kernel_.set_online(cpu, online);
    if (online) returned_.insert(cpu);
    replan();
  }
  void hotplug() {
    const int cpu = 5 + static_cast<int>(random_() % 3);
    set_online(cpu, !kernel_.online().contains(cpu));
  }

  // The kernel may refuse it too.
  void write_as_a_stranger() {
    std::vector<CgroupPlan> cgroups = plan_.cgroups;
    std::ranges::copy(containers().cgroups, std::back_inserter(cgroups));
    const CgroupPlan& cgroup = cgroups[random_() % cgroups.size()];
    if (cgroup.wants.empty()) return;
    const WantedValue& want = cgroup.wants[random_() % cgroup.wants.size()];
    // A limit that is being held back was never ours, and a quota that appears counts as the kubelet's.
    if (want.attribute == Attribute::kMemory || want.attribute == Attribute::kMems ||
        want.attribute == Attribute::kCpuQuota)
      return;
    const std::string value = want.attribute == Attribute::kCpus ? std::to_string(random_() % 5) : "777";
    (void)kernel_.write_attribute(hierarchy().path(*want.file, cgroup.name.path), value);
  }

  static PodFacts facts_of(const std::string& uid, const Pod& pod) {
    return {uid, "default", uid, true, false, pod.milli};
  }

  // As the kubelet and the runtime do it, except that nothing of our reply is carried out.
  void start_pod() {
    const std::string uid = fmt::format("p{}", ++last_pod_);
    const bool has_units = driver_ == CgroupDriver::kSystemd;
    Pod pod;
    pod.milli = chance(2) ? 500 : 1000 * (1 + static_cast<std::int64_t>(random_() % 2));
    pod.cgroup = has_units ? fmt::format("/kubepods.slice/kubepods-{}.slice", uid) : "/kubepods/" + uid;
    pod.container = fmt::format("{}/{}{}", pod.cgroup, uid, has_units ? ".scope" : "");
    if (!ledger_->start(facts_of(uid, pod), {uid, "app", pod.milli})) return;
    for (const std::string& cgroup : {pod.cgroup, pod.container}) {
      must(kernel_.create_cgroup(cgroup, hierarchy().controllers()));
      if (hierarchy().is_v1()) {
        write(cgroup, Attribute::kMems, "0");
        write(cgroup, Attribute::kCpus, files(parent_of(cgroup)).cpuset("cpuset.cpus")->str());
      }
      write(cgroup, Attribute::kCpuQuota, std::to_string(pod.milli * 100));
      if (has_units) kernel_.add_unit(cgroup);
    }
    pod.task = spawn_in(hierarchy().folders(pod.container));
    pods_[uid] = pod;
  }

  void stop_pod() {
    if (pods_.empty()) return;
    const auto pod = pods_.extract(pods_.begin());
    kernel_.end_task(pod.mapped().task);
    kernel_.remove_cgroup(pod.mapped().cgroup);
    if (ledger_) ledger_->remove_pod(pod.key());
  }

  NodePlan containers() const {
    if (!ledger_) return {};
    Placement placement{.reserved = plan_.pools.reserved, .shared_pool = plan_.pools.shared, .pods = ledger_->pods()};
    for (const auto& [uid, pod] : pods_) placement.containers[uid] = {pod.container, pod.milli};
    return plan_containers(placement, plan_.version, {});
  }

  std::vector<Difference> enforce_plan(const NodePlan& plan) {
    return enforce(kernel_, plan, must(load_record(kernel_.root())), machine_, {.returned = returned_}).items;
  }
  std::vector<Difference> apply() {
    std::vector<Difference> differences = enforce_plan(plan_);
    if (ledger_) std::ranges::copy(enforce_plan(containers()), std::back_inserter(differences));
    return differences;
  }
  std::vector<Difference> revert() { return enforce_plan(plan_to_revert(plan_, must(load_record(kernel_.root())))); }

  // Runs a command with a fault. If that struck, the next run has to put everything right.
  void settle(const std::function<std::vector<Difference>()>& command) {
    // Drawn in any case, so that a fixed fault meets the same history.
    const Injected drawn{changes_ + static_cast<int>(random_() % 12), chance(2)};
    const Injected fault = fixed_fault_.value_or(drawn);
    const int first = changes_;
    kernel_.before_change = [&](const std::string& path) -> Result<void> {
      if (changes_++ != fault.change) return {};
      if (fault.crashes) throw Crash();
      return system_failure("cannot change " + path, EPERM);
    };
    std::vector<Difference> differences;
    try {
      differences = command();
    } catch (const Crash&) {
      differences.clear();
    }
    if (fault.change >= first && fault.change < changes_) differences = command();
    kernel_.before_change = [](const std::string&) { return Result<void>(); };
    returned_ = {};
    for (const Difference& one : differences)
      EXPECT_NE(one.state, State::kFailed) << one.cgroup << " " << one.file << ": " << one.note;
    EXPECT_EQ(kernel_.harms, 0);
  }

  // Judged by where the processes run, and not by what the enforcer says.
  void check_rules() {
    const CgroupPlan* host = plan_.find("/system.slice");
    if (host != nullptr && host->find(Attribute::kCpus) != nullptr) {
      for (const int task : host_tasks_) EXPECT_EQ(kernel_.cpus_of(task), plan_.pools.reserved);
    }
    for (const auto& [uid, pod] : pods_) {
      const Ledger::Pod* placed = ledger_ ? &ledger_->pods().at(uid) : nullptr;
      const bool has_own = placed != nullptr && !placed->held.empty();
      if (placed != nullptr) {
        EXPECT_EQ(kernel_.cpus_of(pod.task), ledger_->cpus_of(*placed, placed->running.at(uid))) << uid;
      }
      for (const std::string& cgroup : {pod.cgroup, pod.container}) {
        EXPECT_EQ(files(cgroup).quota(), has_own ? std::nullopt : std::optional(pod.milli)) << cgroup;
      }
    }
    std::vector<std::string> needless;
    kernel_.before_change = [&](const std::string& path) {
      needless.push_back(path);
      return Result<void>();
    };
    for (const Difference& one : apply()) EXPECT_EQ(one.state, State::kHeld) << one.cgroup << " " << one.file;
    kernel_.before_change = [](const std::string&) { return Result<void>(); };
    EXPECT_THAT(needless, testing::IsEmpty());
  }

  void check_is_as_at_the_start() {
    kernel_.daemon_reload();
    EXPECT_EQ(describe_host(), start_);
    for (const auto& [uid, pod] : pods_) {
      EXPECT_EQ(kernel_.cpus_of(pod.task), cpus("0-7")) << uid;
      for (const std::string& cgroup : {pod.cgroup, pod.container})
        EXPECT_EQ(files(cgroup).quota(), pod.milli) << cgroup;
    }
    EXPECT_FALSE(kernel_.root().exists(kRecordFile));
  }

  std::mt19937 random_;
  FakeKernel kernel_;
  const CgroupDriver driver_;
  const std::optional<Injected> fixed_fault_;
  Machine machine_;
  Settings settings_;
  NodePlan plan_;
  std::optional<Ledger> ledger_;
  std::map<std::string, Pod> pods_;
  std::vector<int> host_tasks_;
  std::vector<std::string> start_;
  CpuSet returned_;
  int last_pod_ = 0;
  int changes_ = 0;
};

TEST(Simulation, TheRulesHoldAfterEveryStepAndRevertRestoresTheStart) {
  for (unsigned seed = 0; seed < SIMULATED_HISTORIES && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    History(seed, std::nullopt).run();
  }
}

TEST(Simulation, TheSameWithAFailureAndWithACrashAtEveryWrite) {
  for (unsigned seed = 0; seed <= SIMULATED_HISTORIES / 1000; ++seed) {
    History undisturbed(seed, Injected());
    undisturbed.run();
    ASSERT_GT(undisturbed.changes(), 0);
    for (int change = 0; change < undisturbed.changes() && !HasFailure(); ++change) {
      for (const bool crashes : {false, true}) {
        SCOPED_TRACE(fmt::format("seed {}, a {} at change {}", seed, crashes ? "crash" : "failure", change));
        History(seed, Injected{change, crashes}).run();
      }
    }
  }
}

}  // namespace
}  // namespace coreward
