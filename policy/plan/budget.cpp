#include "policy/plan/budget.h"

#include <algorithm>

#include <fmt/format.h>

#include "policy/plausible_amount.h"

namespace coreward {
namespace {

Quantity of_bytes(std::uint64_t count) { return Quantity::whole(static_cast<std::int64_t>(count)); }

std::string spell(Kind limit, Quantity amount) {
  if (limit == Kind::kCpuWeight) return fmt::format("{}m", amount.milli_value());
  if (limit == Kind::kMemory && amount.value() % 1024 == 0) {
    return amount.value() % (1 << 20) == 0 ? amount.str() : fmt::format("{}Ki", amount.value() / 1024);
  }
  return std::to_string(amount.value());
}

std::optional<Quantity> capacity_for(const Baseline& capacity, Kind limit) {
  if (limit == Kind::kCpuWeight) return Quantity::whole(capacity.cpus.size());
  const std::optional<std::uint64_t> amount = limit == Kind::kMemory ? capacity.memory_bytes : capacity.pids;
  return amount ? std::optional(of_bytes(*amount)) : std::nullopt;
}

// What is left of a capacity, with the arithmetic in words for `plan` and for error messages.
struct Remainder {
  Kind limit;
  Quantity left;
  std::string text;

  Remainder(Kind of, Quantity capacity) : limit(of), left(capacity), text(spell(of, capacity) + " capacity") {}

  void subtract(Quantity amount, std::string_view what) {
    if (amount == Quantity()) return;
    left = left - amount;
    text += fmt::format(" - {} {}", spell(limit, amount), what);
  }
  void subtract_reservations(const Budget& budget) {
    if (const auto& amount = amount_for(budget.kube, limit)) subtract(amount->value, "kube");
    if (const auto& amount = amount_for(budget.system, limit)) subtract(amount->value, "system");
  }
};

Quantity eviction_bytes(const EvictionThreshold& threshold, Quantity capacity) {
  const double share = static_cast<double>(capacity.value()) * static_cast<double>(threshold.fraction);
  return threshold.bytes + Quantity::whole(static_cast<std::int64_t>(share));
}

Result<void> check_fit(const Budget& budget, const Setting<EvictionThreshold>& eviction, Diagnostics& warnings) {
  for (const Kind limit : kAmountKinds) {
    const std::optional<Quantity> total = capacity_for(budget.capacity, limit);
    if (!total) continue;
    Remainder remainder(limit, *total);
    remainder.subtract_reservations(budget);
    if (limit == Kind::kMemory) remainder.subtract(eviction_bytes(eviction.value, *total), "eviction");
    // The kubelet accepts 0 allocatable memory, because the pods cgroup's limit still has the eviction threshold.
    if (remainder.left > Quantity() || (limit == Kind::kMemory && remainder.left == Quantity())) continue;

    std::vector<std::string> origins;
    for (const Amounts* amounts : {&budget.kube, &budget.system}) {
      if (const auto& amount = amount_for(*amounts, limit)) origins.push_back(amount->origin);
    }
    if (origins.empty()) origins.push_back(eviction.origin);
    const char* resource = limit == Kind::kCpuWeight ? "CPU" : limit == Kind::kMemory ? "memory" : "pids";
    const std::string message =
        fmt::format("{}: the reservations {} the capacity and leave pods no {} ({}); reserve less{}",
                    fmt::join(origins, " and "), remainder.left < Quantity() ? "exceed" : "take all", resource,
                    remainder.text, limit == Kind::kCpuWeight ? R"(, and write thousandths of a CPU like "500m")" : "");
    // The kubelet does not check the pids, and starts with them.
    if (limit != Kind::kPids || !budget.from_kubelet) return bad_input(message);
    warnings.push_back({kImplausibleAmount, message});
  }
  return {};
}

// Given reservedSystemCPUs, the kubelet ignores both CPU reservations and reserves the length of that list.
void reserve_cpu_count(Budget& budget, int count, const std::string& origin) {
  budget.kube.cpu.reset();
  budget.system.cpu = Setting<Quantity>{Quantity::whole(count), origin};
}

// The scheduler does not count process ids, so they can be kept from pods without the kubelet's knowing.
std::uint64_t pids_to_spare(const Budget& budget, const OwnSettings& own) {
  if (!budget.capacity.pids || !budget.limits_pods || budget.reserves_pids()) return 0;
  const MaybeSetting<Quantity>& system = own.system_reserved.amounts.pids;
  const MaybeSetting<Quantity>& kube = own.kube_reserved.amounts.pids;
  if (!system && !kube) return default_host_pids(*budget.capacity.pids);
  return static_cast<std::uint64_t>((system ? system->value.value() : 0) + (kube ? kube->value.value() : 0));
}

void warn_of_differences(const Amounts& own, const Amounts& configured, const Budget& budget, bool has_reserved_cpus,
                         Diagnostics& warnings) {
  for (const Kind limit : kAmountKinds) {
    const MaybeSetting<Quantity>& ours = amount_for(own, limit);
    const MaybeSetting<Quantity>& theirs = amount_for(configured, limit);
    // With reservedSystemCPUs the kubelet ignores its CPU amounts, so ours cannot differ from them.
    if (!ours || ours == theirs || (limit == Kind::kCpuWeight && has_reserved_cpus)) continue;
    if (limit == Kind::kPids && !budget.reserves_pids()) continue;
    warnings.push_back({"differs-from-kubelet",
                        fmt::format("{} is {}, but the kubelet reserves {}, and its figure decides what pods get; "
                                    "`coreward render kubelet` prints a configuration that agrees",
                                    ours->origin, ours->value.str(),
                                    theirs ? theirs->value.str() + " (" + theirs->origin + ")" : "none")});
  }
}

}  // namespace

const MaybeSetting<Quantity>& amount_for(const Amounts& amounts, Kind limit) {
  return limit == Kind::kCpuWeight ? amounts.cpu : limit == Kind::kMemory ? amounts.memory : amounts.pids;
}

bool Budget::reserves_pids() const {
  return (kube.pids && kube.pids->value > Quantity()) || (system.pids && system.pids->value > Quantity());
}

std::optional<Desired> limit_of(Kind limit, Quantity amount, const std::string& why) {
  if (limit == Kind::kCpuWeight) {
    const std::uint64_t shares = shares_of_milli(amount.milli_value());
    return Desired{{limit}, shares, fmt::format("{} = {} = {} shares", why, spell(limit, amount), shares)};
  }
  if (amount.value() <= 0) return std::nullopt;
  return Desired{
      {limit}, static_cast<std::uint64_t>(amount.value()), fmt::format("{} = {}", why, spell(limit, amount))};
}

Result<Budget> make_budget(const Machine& machine, const Settings& settings, const CpuPools& pools,
                           const Baseline& capacity, Diagnostics& warnings) {
  const OwnSettings& own = settings.own;
  Budget budget{.capacity = capacity,
                .kube = own.kube_reserved.amounts,
                .system = own.system_reserved.amounts,
                .eviction = kDefaultEviction,
                .huge_page_bytes = machine.huge_page_bytes(),
                .huge_pages_are_known = machine.huge_pages_are_known};
  Setting<EvictionThreshold> eviction{kDefaultEviction, "the default eviction threshold"};
  if (settings.kubelet) eviction = settings.kubelet->memory_eviction;
  TRY(check_fit(budget, eviction, warnings));

  if (settings.kubelet) {
    const KubeletSettings& kubelet = *settings.kubelet;
    budget.kube = kubelet.kube_reserved.amounts;
    budget.system = kubelet.system_reserved.amounts;
    budget.eviction = eviction.value;
    budget.limits_pods = kubelet.enforce_pods.value;
    budget.from_kubelet = true;
    warn_of_differences(own.kube_reserved.amounts, budget.kube, budget, kubelet.reserved_cpus.has_value(), warnings);
    warn_of_differences(own.system_reserved.amounts, budget.system, budget, kubelet.reserved_cpus.has_value(),
                        warnings);
    if (kubelet.reserved_cpus)
      reserve_cpu_count(budget, kubelet.reserved_cpus->value.size(), kubelet.reserved_cpus->origin);
  } else if (!pools.reserved_with_offline.empty()) {
    const CpuSet withheld =
        pools.reserved_with_offline | (own.isolated.is_exclusive() ? CpuSet() : machine.isolated_online_or_not());
    reserve_cpu_count(budget, (withheld & capacity.cpus).size(), pools.reserved_source);
  }
  TRY(check_fit(budget, eviction, warnings));
  budget.spared_pids = pids_to_spare(budget, own);

  if (!capacity.memory_bytes)
    warnings.push_back({"unknown-capacity", "/proc/meminfo gives no MemTotal, so pods get no memory limit"});
  if (!machine.huge_pages_are_known)
    warnings.push_back({"unknown-capacity", "a pool's nr_hugepages cannot be read, so allocatable memory is unknown"});
  if (!capacity.pids)
    warnings.push_back(
        {"unknown-capacity", "/proc/sys/kernel gives no pid_max or threads-max, so pods get no pids limit"});
  return budget;
}

Allocatable allocatable_of(const Budget& budget) {
  Remainder cpu(Kind::kCpuWeight, Quantity::whole(budget.capacity.cpus.size()));
  cpu.subtract_reservations(budget);
  Allocatable allocatable{
      .cpu_milli = cpu.left.milli_value(), .memory_bytes = {}, .cpu_why = cpu.text, .memory_why = ""};
  if (const std::optional<Quantity> total = capacity_for(budget.capacity, Kind::kMemory);
      total && budget.huge_pages_are_known) {
    Remainder memory(Kind::kMemory, *total);
    memory.subtract_reservations(budget);
    memory.subtract(eviction_bytes(budget.eviction, *total), "eviction");
    memory.subtract(of_bytes(budget.huge_page_bytes), "huge pages");
    allocatable.memory_bytes = std::max<std::int64_t>(memory.left.value(), 0);
    allocatable.memory_why = memory.text;
  }
  return allocatable;
}

Quantity required_reserved_memory(const KubeletSettings& kubelet, std::uint64_t capacity_bytes) {
  Quantity total = eviction_bytes(kubelet.memory_eviction.value, of_bytes(capacity_bytes));
  for (const KubeletReservation* reservation : {&kubelet.kube_reserved, &kubelet.system_reserved}) {
    if (reservation->amounts.memory) total = total + reservation->amounts.memory->value;
  }
  return total;
}

std::vector<Desired> pods_limits(const Budget& budget) {
  std::vector<Desired> wants;
  for (const Kind limit : kAmountKinds) {
    const std::optional<Quantity> total = capacity_for(budget.capacity, limit);
    if (!total) continue;
    Remainder remainder(limit, *total);
    if (budget.limits_pods) remainder.subtract_reservations(budget);
    if (limit == Kind::kPids) remainder.subtract(of_bytes(budget.spared_pids), "for the host");
    if (std::optional<Desired> want = limit_of(limit, remainder.left, remainder.text)) {
      want->from_kubelet = budget.from_kubelet;
      wants.push_back(std::move(*want));
    }
  }
  return wants;
}

}  // namespace coreward
