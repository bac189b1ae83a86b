#include "policy/advice/proposal.h"

#include <algorithm>

#include <fmt/format.h>

#include "policy/plan/budget.h"
#include "policy/plan/cpu_pools.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

std::string as_toml_list(const std::vector<std::string>& names) {
  return names.empty() ? "[]" : fmt::format(R"(["{}"])", fmt::join(names, R"(", ")"));
}

class Proposer {
 public:
  Proposer(const Machine& machine, const Settings& settings, int max_pods, const Intent& intent)
      : machine_(machine),
        settings_(settings),
        kubelet_(settings.kubelet.value_or(KubeletSettings())),
        max_pods_(max_pods),
        intent_(intent),
        enough_(recommend_reservation(highest_use(intent.usage.host))) {}

  Proposal propose() && {
    result_.not_carried_over = intent_.not_carried_over;
    tell_what_was_measured();
    choose_cpus();
    if (reserved_.empty()) choose_cpu_amount();
    choose_memory();
    choose_pids();
    // TOML lets a table begin only once.
    std::ranges::stable_partition(
        result_.entries, [](const Proposal::Entry& entry) { return !entry.key.starts_with("kube_reserved."); });
    choose_placement();
    if (intent_.low_latency && !reserved_.empty()) choose_quiet();
    choose_boot_arguments();
    return std::move(result_);
  }

 private:
  void set(std::string key, std::string value, std::string reason) {
    result_.entries.push_back({std::move(key), std::move(value), std::move(reason)});
  }

  void tell_what_was_measured() {
    const Usage& host = intent_.usage.host;
    result_.notes.push_back(enough_ == Figures()
                                ? "What the host uses could not be measured, so the amounts are rules of thumb."
                                : fmt::format("Measured {}, the host uses {}. For that it is enough to reserve {}.",
                                              host.peak == Figures() ? "just now" : "at its peak",
                                              in_prose(highest_use(host)), in_prose(enough_)));
    for (const CgroupUsage& cgroup : intent_.usage.cgroups) {
      const std::uint64_t memory = highest_use(cgroup).memory.value_or(0);
      if (cgroup.path != "/user.slice" || 4 * memory <= highest_use(host).memory.value_or(0)) continue;
      result_.notes.push_back(fmt::format(
          "{} of that memory belongs to logins, in /user.slice. If that was an exception, reserve so much less.",
          human_bytes(memory)));
    }
    if (!intent_.has_floors)
      result_.notes.emplace_back(
          "cgroup v1 has no memory.min, so the memory reservation does the floor's job: the pods reach their limit "
          "before the kernel drops the daemons' code.");
  }

  static std::uint64_t amount_in(const KubeletReservation& reservation, const Measure& measure) {
    return figure_of(amount_for(reservation.amounts, measure.limit), measure);
  }
  std::uint64_t reserved_by_kubelet(const Measure& measure) const {
    return amount_in(kubelet_.system_reserved, measure) + amount_in(kubelet_.kube_reserved, measure);
  }

  // Raises one of the kubelet's reservations so that both come to `wanted`, but by no more than `room`.
  void reserve_at_least(const Measure& measure, std::uint64_t wanted, Figure room, std::string reason) {
    const KubeletReservation& system = kubelet_.system_reserved;
    const KubeletReservation& kube = kubelet_.kube_reserved;
    // A new amount in a reservation that the kubelet enforces would become a limit on the daemons.
    const auto is_free = [&](const KubeletReservation& one) {
      const Enforcement enforcement = one.enforcement.value;
      return amount_in(one, measure) > 0 || enforcement == Enforcement::kNone ||
             (enforcement == Enforcement::kCompressible && measure.limit != Kind::kCpuWeight);
    };
    const bool takes_kube = !is_free(system) || (amount_in(system, measure) == 0 && amount_in(kube, measure) > 0);
    const KubeletReservation& raised = takes_kube ? kube : system;
    const std::string key = fmt::format("{}_reserved.{}", takes_kube ? "kube" : "system", measure.name);
    const MaybeSetting<Quantity>& theirs = amount_for(raised.amounts, measure.limit);
    const std::uint64_t present = reserved_by_kubelet(measure);
    if (wanted <= present)
      return set(
          key, "",
          fmt::format("The kubelet reserves {} already, by {}.", measure.name, theirs ? theirs->origin : "default"));
    if (!is_free(raised))
      return set(
          key, "",
          fmt::format("No {} amount is set, since the kubelet would make it a limit on the daemons.", measure.name));

    const std::uint64_t more = std::min(wanted - present, room.value_or(wanted));
    if (more < wanted - present) {
      const std::string why =
          fmt::format("the running pods leave no room for all the {} that the host needs", measure.name);
      result_.warnings.push_back({"pods-leave-no-room", why + "; move pods away, and run `coreward init` again"});
      reason += " It is less, because " + why + ".";
    }
    if (theirs) reason += fmt::format(" {} has only {}.", theirs->origin, theirs->value.str());
    const std::uint64_t amount = amount_in(raised, measure) + more;
    const bool is_memory = measure.limit == Kind::kMemory;
    // A step that is too small to help is not worth a restart of the kubelet.
    if (more < (is_memory ? std::uint64_t{1} << 20 : 10)) return set(key, "", std::move(reason));
    set(key,
        measure.limit == Kind::kPids
            ? std::to_string(amount)
            : fmt::format(R"("{}{}")", is_memory ? amount >> 20 : amount, is_memory ? "Mi" : "m"),
        std::move(reason));
  }

  void choose_cpu_amount() {
    const std::uint64_t total = static_cast<std::uint64_t>(machine_.online.size()) * 1000;
    const std::uint64_t wanted = std::clamp(enough_.cpu.value_or(0), total / 20, total / 4);
    reserve_at_least(kCpuMeasure, wanted, intent_.headroom ? Figure(intent_.headroom->cpu_milli) : std::nullopt,
                     "What the host's use of CPU calls for, from a twentieth to a quarter of the machine.");
  }

  // Any amount turns off the default that leaves the host a twentieth, so this one is never less.
  void choose_pids() {
    if (!machine_.pid_limit) return;
    const std::uint64_t total = *machine_.pid_limit;
    const std::uint64_t present = reserved_by_kubelet(kPidsMeasure);
    const std::uint64_t least = present > 0 ? 0 : default_host_pids(total);
    const std::uint64_t taken = present + highest_use(intent_.usage.pods()).pids.value_or(0);
    reserve_at_least(kPidsMeasure, std::min(std::max(enough_.pids.value_or(0), least), total / 2),
                     total - std::min(total, taken),
                     fmt::format("So that a fork bomb in a pod spares the host: {}.",
                                 enough_.pids > least ? "twice the process ids that it uses, rounded up"
                                                      : "a twentieth of the process ids, and at least 1000"));
  }

  std::int64_t withheld_milli() const {
    std::int64_t milli = 0;
    for (const auto& cpu : {kubelet_.system_reserved.amounts.cpu, kubelet_.kube_reserved.amounts.cpu})
      milli += cpu ? std::min(cpu->value.milli_value(), std::int64_t{kMaxCpus} * 1000) : 0;
    return milli;
  }
  int withheld_cpus() const { return static_cast<int>((withheld_milli() + 999) / 1000); }

  // How many CPUs can be reserved while the running pods still fit. A list of reserved CPUs replaces the kubelet's
  // amounts, and also holds the isolated CPUs unless pods get those.
  int most_reserved_cpus() const {
    if (!intent_.headroom) return kMaxCpus;
    const bool pods_get_isolated = intent_.low_latency && !kubelet_.static_policy.value;
    const std::int64_t spare = (intent_.headroom->cpu_milli + withheld_milli()) / 1000;
    return std::max(static_cast<int>(spare) - (pods_get_isolated ? 0 : machine_.isolated().size()), 0);
  }

  void choose_cpus() {
    Baseline baseline = Baseline::of(machine_);
    Diagnostics ignored;
    // With isolated.exclusive, the pools are found even where pods have only isolated CPUs.
    Settings neighbours = settings_;
    neighbours.own = {};
    neighbours.own.isolated.exclusive = {true, ""};
    const CpuPools pools = divide_cpus(machine_, neighbours, baseline, ignored).value_or(CpuPools());
    if (!pools.reserved.empty()) {
      reserved_ = pools.reserved;
      set("cpus.reserved", "",
          fmt::format("The reserved CPUs are {} already, by {}.", reserved_.str(), pools.reserved_source));
      if (intent_.reserved && intent_.reserved->value != reserved_)
        result_.not_carried_over.push_back(fmt::format("the host's CPUs {}: change {} to get those",
                                                       intent_.reserved->value.str(), pools.reserved_source));
      return;
    }
    // One second's use is too little to go by when CPUs are taken from pods for good, so only a kept peak counts.
    const std::uint64_t peak_milli = recommend_reservation(intent_.peaks.host).cpu.value_or(0);
    const int measured = static_cast<int>(std::min<std::uint64_t>((peak_milli + 999) / 1000, kMaxCpus));
    std::optional<Sized<CpuSet>> chosen = intent_.reserved
                                              ? intent_.reserved
                                              : size_reserved_cpus(machine_, max_pods_, intent_.low_latency,
                                                                   withheld_cpus(), measured, intent_.of_daemons);
    const bool must_divide = intent_.reserved || intent_.low_latency || !machine_.isolated().empty();
    if (!chosen || (!must_divide && machine_.online.size() < kFewestCpusToDivide)) {
      const std::string why = fmt::format("this machine is too small to divide: it has {}, and {}",
                                          counted(static_cast<std::size_t>(machine_.online.size()), "CPU"),
                                          chosen ? "the two that the host needs would be over a quarter of them"
                                                 : "the host and the pods each need two, in whole cores");
      result_.warnings.push_back({"too-small", why});
      return set("cpus.reserved", "", "No CPU is reserved, because " + why + ".");
    }
    if (const int most = most_reserved_cpus(); chosen->value.size() > most) {
      const std::string why = fmt::format("the running pods leave room to reserve only {} of the {} CPUs {}", most,
                                          chosen->value.size(), chosen->value.str());
      result_.warnings.push_back({"pods-leave-no-room", why + "; move pods away, and run `coreward init` again"});
      chosen = {first_cores(machine_, chosen->value, most), "They are fewer than they should be: " + why + "."};
      if (chosen->value.empty()) return set("cpus.reserved", "", "No CPU is reserved, because " + why + ".");
    }
    reserved_ = chosen->value;
    if (const CpuSet siblings = machine_.whole_cores(reserved_ & machine_.online) - reserved_; !siblings.empty())
      result_.warnings.push_back(
          {"split-core", fmt::format("the host's CPUs {} share their cores with {}, where it would disturb pods; add "
                                     "those to cpus.reserved",
                                     reserved_.str(), siblings.str())});
    set("cpus.reserved", fmt::format("\"{}\"", reserved_.str()),
        "The CPUs of the host and the Kubernetes daemons. " + chosen->reason);
  }

  void choose_memory() {
    if (reserved_by_kubelet(kMemoryMeasure) > 0 || kubelet_.static_memory_policy.value) {
      list_if_different(intent_.system_memory, kubelet_.system_reserved);
      list_if_different(intent_.kube_memory, kubelet_.kube_reserved);
      // To raise the memory manager's reservation, the operator has to choose NUMA nodes and delete its state.
      if (kubelet_.static_memory_policy.value)
        return set("system_reserved.memory", "",
                   fmt::format(
                       "The kubelet reserves memory already, by {}{}.", kubelet_.reserved_memory.origin,
                       enough_.memory > reserved_by_kubelet(kMemoryMeasure) ? ", but too little; raise it there" : ""));
      return reserve_at_least(kMemoryMeasure, std::min(enough_.memory.value_or(0), most_reserved_memory(machine_)),
                              intent_.headroom ? Figure(intent_.headroom->memory_bytes) : std::nullopt,
                              "For the memory that the host was measured to use.");
    }
    std::optional<MemorySizes> sizes = size_reserved_memory(machine_, max_pods_, enough_.memory.value_or(0));
    drop_memory_that_does_not_fit(sizes);
    if (!sizes && !intent_.system_memory && !intent_.kube_memory)
      return set("system_reserved.memory", "",
                 "No memory is reserved, because how much there is outside huge pages is unknown, or under 1Gi.");
    const bool is_sized = !intent_.system_memory && !intent_.kube_memory;
    if (is_sized && intent_.headroom &&
        sizes->scale_down_to(static_cast<std::uint64_t>(intent_.headroom->memory_bytes) >> 20,
                             "the running pods still fit")) {
      result_.warnings.push_back({"pods-leave-no-room",
                                  "the running pods leave room to reserve less memory than the daemons need; move "
                                  "pods away, and run `coreward init` again"});
      // Less than this protects no daemon.
      constexpr std::uint64_t kLeastMebibytes = 32;
      if (std::min(sizes->system.value, sizes->kube.value) < kLeastMebibytes)
        return set("system_reserved.memory", "", "No memory is reserved, because the running pods request nearly all.");
    }
    set_memory("system_reserved.memory", intent_.system_memory, sizes ? &sizes->system : nullptr);
    set_memory("kube_reserved.memory", intent_.kube_memory, sizes ? &sizes->kube : nullptr);
  }

  // If another tool's amounts do not fit beside the running pods, we use our own, which can be scaled down.
  void drop_memory_that_does_not_fit(const std::optional<MemorySizes>& sizes) {
    const MemorySizes ours = sizes.value_or(MemorySizes());
    const auto bytes = [](const MaybeSetting<Quantity>& asked, std::uint64_t mebibytes) {
      return asked ? static_cast<std::uint64_t>(asked->value.value()) : mebibytes << 20;
    };
    const std::uint64_t sum =
        bytes(intent_.system_memory, ours.system.value) + bytes(intent_.kube_memory, ours.kube.value);
    if (!intent_.headroom || sum <= static_cast<std::uint64_t>(intent_.headroom->memory_bytes)) return;
    for (MaybeSetting<Quantity>* asked : {&intent_.system_memory, &intent_.kube_memory}) {
      if (*asked) result_.not_carried_over.push_back((*asked)->origin + ": the running pods leave no room for it");
      asked->reset();
    }
  }

  void list_if_different(const MaybeSetting<Quantity>& asked, const KubeletReservation& reservation) {
    if (asked && asked != reservation.amounts.memory)
      result_.not_carried_over.push_back(asked->origin + ": the kubelet reserves memory already; change it there");
  }

  void set_memory(const char* key, const MaybeSetting<Quantity>& asked, const Sized<std::uint64_t>* mebibytes) {
    if (asked) {
      set(key, fmt::format("\"{}\"", asked->value.str()), "From " + asked->origin + ".");
    } else if (mebibytes != nullptr) {
      set(key, fmt::format("\"{}Mi\"", mebibytes->value), mebibytes->reason);
    }
  }

  void choose_placement() {
    if (reserved_.empty()) return;
    const CpuSet isolated = machine_.isolated();
    const bool has_only_isolated = !isolated.empty() && (machine_.online - isolated - reserved_).empty();
    if (!intent_.low_latency && !has_only_isolated) return;
    if (intent_.pinned_by_another) return set("pods.placement", "", *intent_.pinned_by_another);
    if (kubelet_.static_policy.value) {
      set("pods.placement", "",
          "The kubelet's static policy pins containers, and stays. `coreward migrate --to placement` would change "
          "that.");
    } else {
      places_ = true;
      set("pods.placement", "true",
          "A Guaranteed pod that asks for whole CPUs gets them for itself, before its first instruction.");
    }
    if (intent_.topology_policy >= TopologyPolicy::kRestricted)
      set("pods.align", "\"required\"",
          "As under the profile's topology policy, a container is refused rather than put away from its devices.");
    if (intent_.cpu_options && places_)
      set("pods.options", as_toml_list(intent_.cpu_options->value), intent_.cpu_options->reason);
    const bool kubelet_keeps_them =
        !isolated.empty() && kubelet_.reserved_cpus && kubelet_.reserved_cpus->value.includes(isolated);
    if (places_ && (!isolated.empty() || !intent_.unbalanced.empty()) && (!kubelet_keeps_them || has_only_isolated))
      set("isolated.exclusive", "true",
          "Those pods get the CPUs of isolcpus= first, and no shared container runs there.");
  }

  void choose_quiet() {
    set("quiet.enable", "true",
        "Interrupts and the kernel's threads leave each CPU while a container has it for itself.");
    if (intent_.housekeeping_is_reserved) set("quiet.housekeeping", "\"reserved\"", *intent_.housekeeping_is_reserved);
    std::vector<std::string> ours;
    std::string reason;
    for (const auto& [name, item] : kMoveNames) {
      if (const auto other = intent_.left_to.find(item); other != intent_.left_to.end()) {
        reason = "The rest is left to " + other->second + ". Remove this key once that is turned off.";
      } else {
        ours.emplace_back(name);
      }
    }
    if (!reason.empty()) set("quiet.move", as_toml_list(ours), reason);
  }

  // Keeps the CPUs that `render kernel-args` accepts: whole cores that are online and not reserved.
  CpuSet isolatable(const CpuSet& asked) {
    const CpuSet possible = machine_.online - machine_.whole_cores(reserved_ & machine_.online);
    const CpuSet cpus = possible & (asked - machine_.whole_cores(machine_.online - asked));
    if (cpus != asked)
      result_.not_carried_over.push_back(
          fmt::format("the boot arguments for CPU {}: only whole cores that are online and not reserved can have them",
                      (asked - cpus).str()));
    return cpus;
  }

  void choose_boot_arguments() {
    if (!intent_.low_latency || reserved_.empty()) return;
    if (!intent_.unbalanced.empty()) {
      if (intent_.unbalanced == machine_.kernel_isolated) return;
      const CpuSet cpus = isolatable(intent_.unbalanced);
      if (const CpuSet ticking = intent_.tickless - intent_.unbalanced; !ticking.empty())
        result_.not_carried_over.push_back(fmt::format(
            "nohz_full and rcu_nocbs for CPU {}: `render kernel-args` gives one list to all its arguments; keep your "
            "own boot arguments to have both lists",
            ticking.str()));
      if (!cpus.empty()) result_.boot_cpus = {cpus, false};
    } else if (machine_.nohz_full.empty() && machine_.kernel_isolated.empty()) {
      const CpuSet cpus =
          intent_.tickless.empty() ? machine_.online - machine_.whole_cores(reserved_) : isolatable(intent_.tickless);
      if (!cpus.empty()) result_.boot_cpus = {cpus, true};
    }
  }

  const Machine& machine_;
  const Settings& settings_;
  const KubeletSettings kubelet_;
  const int max_pods_;
  Intent intent_;
  const Figures enough_;
  CpuSet reserved_;
  bool places_ = false;
  Proposal result_;
};

}  // namespace

Proposal propose(const Machine& machine, const Settings& settings, int max_pods, const Intent& intent) {
  return Proposer(machine, settings, max_pods, intent).propose();
}

}  // namespace coreward
