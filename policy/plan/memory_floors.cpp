#include "policy/plan/memory_floors.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <ranges>

#include <fmt/core.h>

#include "policy/plan/host_cgroups.h"
#include "policy/plan/unknown.h"
#include "topology/base/path.h"

namespace coreward {
namespace {

constexpr std::uint64_t kMebibyte = 1 << 20;
constexpr std::uint64_t kSmallestStep = 16 * kMebibyte;

std::uint64_t in_bytes(Quantity amount) { return static_cast<std::uint64_t>(amount.value()); }
bool is_off(const MaybeSetting<MemoryFloor>& floor) { return floor && floor->value.fixed == Quantity(); }

// The need and a quarter, rounded up by at most an eighth, so that a floor is seldom written.
std::uint64_t with_margin(std::uint64_t need) {
  const std::uint64_t bytes = need + std::max(need / 4, kSmallestStep);
  const std::uint64_t step = std::max(std::bit_floor(bytes) / 8, kSmallestStep);
  return (bytes + step - 1) / step * step;
}

// Cuts the wishes down to what is `left`, and takes them from it. The smaller ones are served first.
void share_out(std::vector<std::uint64_t>& wishes, std::uint64_t& left) {
  std::vector<std::reference_wrapper<std::uint64_t>> smallest_first(wishes.begin(), wishes.end());
  std::ranges::stable_sort(smallest_first, std::less<std::uint64_t>());
  std::size_t waiting = wishes.size();
  for (std::uint64_t& wish : smallest_first) {
    if (wish > left / waiting) wish = left / waiting / kMebibyte * kMebibyte;
    left -= wish;
    --waiting;
  }
}

// What one of the two reservations asks for its cgroup.
struct FloorClaim {
  Role role;
  CgroupName home;  // its path is empty if it has none
  std::uint64_t reserved = 0;
  MaybeSetting<MemoryFloor> setting{};

  std::uint64_t fixed() const { return setting ? in_bytes(setting->value.fixed.value_or(Quantity())) : 0; }
  bool is_automatic() const { return !setting || !setting->value.fixed; }
  bool is_in(std::string_view path) const { return !home.path.empty() && is_within(home.path, path); }
};

// The floor of one cgroup while it is being worked out.
struct Floor {
  std::uint64_t bytes = 0;
  std::uint64_t needed = 0;  // the part of `bytes` that is not just the reservation
  std::uint64_t enough = 0;  // a floor of somebody else's from here on stays
  std::string reason{};
  bool follows_use = false;
};

class FloorRules {
 public:
  FloorRules(Plan& plan, const Machine& machine, const Settings& settings, Naming naming, const HostMemory& memory,
             const UndoLog* log)
      : plan_(plan), machine_(machine), naming_(naming), memory_(memory), log_(log) {
    const KubeletSettings kubelet = settings.kubelet.value_or(KubeletSettings());
    const auto claim = [&](Role role, const OwnReservation& own, const KubeletReservation& theirs) {
      const MaybeSetting<Quantity>& amount = (settings.kubelet ? theirs.amounts : own.amounts).memory;
      return FloorClaim{role, home_of_reservation(role, settings, naming), amount ? in_bytes(amount->value) : 0,
                        own.memory_min};
    };
    pods_ = possible_pods_cgroups(settings.cgroup_root());
    system_ = claim(Role::kSystemReserved, settings.own.system_reserved, kubelet.system_reserved);
    kube_ = claim(Role::kKubeReserved, settings.own.kube_reserved, kubelet.kube_reserved);
    if (kube_.home.path.empty()) kube_.home = place_of_kubelet();
    // Unless it has a setting of its own, it is off or fixed together with the cgroup that it shares.
    const bool is_shared = topmost(kube_.home.path) == topmost(system_.home.path);
    if (!kube_.setting && (is_off(system_.setting) || (is_shared && !system_.is_automatic())))
      kube_.setting = {MemoryFloor{Quantity()}, system_.setting->origin};
  }

  void add(std::uint64_t memory_bytes, bool is_node) {
    std::map<std::string, Floor> floors;
    for (const std::string& daemon : is_node ? memory_.daemons : std::set<std::string>()) {
      if (const std::string top = topmost(daemon); !top.empty() && is_automatic(top)) floors[top] = automatic(top);
    }
    bound(floors, std::max(system_.reserved + kube_.reserved, memory_bytes / 4));
    add_fixed(floors);
    if (!memory_.is_recursive) add_below(floors);
    add_above(floors);
    for (auto& [path, floor] : floors) want(path, std::move(floor));
    for (const FloorClaim* claim : {&system_, &kube_}) {
      if (claim->fixed() == 0 || !claim->home.path.empty()) continue;
      plan_.warnings.push_back(
          {"nothing-to-enforce",
           claim->setting->origin + ": there is no cgroup for that floor; name one with the key `cgroup` beside it"});
    }
  }

 private:
  std::string topmost(const std::string& path) const { return topmost_beside(pods_, path); }

  // Below a service or a scope, the cgroups are its own and not systemd's.
  CgroupName name_of_cgroup(const std::string& path) const {
    const std::string parent = parent_of(path);
    const bool is_unit = naming_.systemd_is_init && (parent.empty() || parent.ends_with(".slice")) &&
                         (path.ends_with(".slice") || path.ends_with(".service") || path.ends_with(".scope"));
    return {path, is_unit ? file_name_of(path) : ""};
  }

  // While it is down, the undo log tells where it was. Before its first start we go by most nodes.
  CgroupName place_of_kubelet() const {
    if (memory_.kubelet) return name_of_cgroup(topmost(*memory_.kubelet));
    if (log_ == nullptr) return system_.home;
    for (const auto& [path, cgroup] : log_->cgroups) {
      if (cgroup.role == Role::kKubeReserved && entry_of(path) != nullptr && use_of(path).need) return cgroup.name;
    }
    return system_.home;
  }

  bool is_automatic(const std::string& top) const {
    if (!system_.is_in(top) && !kube_.is_in(top)) return !is_off(system_.setting);
    return (system_.is_in(top) && system_.is_automatic()) || (kube_.is_in(top) && kube_.is_automatic());
  }

  HostMemory::Use use_of(const std::string& path) const {
    const auto found = memory_.cgroups.find(path);
    return found == memory_.cgroups.end() ? HostMemory::Use() : found->second;
  }
  const UndoEntry* entry_of(const std::string& path) const {
    return log_ != nullptr ? log_->find({Kind::kMemoryMin, path}) : nullptr;
  }
  // The floor that we last set, whether or not the file still has it.
  std::uint64_t last_floor(const std::string& path) const {
    const UndoEntry* const entry = entry_of(path);
    const bool has_one = entry != nullptr && !entry->written.empty();
    const auto* const bytes = has_one ? std::get_if<std::uint64_t>(&entry->written.back()) : nullptr;
    return bytes != nullptr ? *bytes : 0;
  }

  Floor automatic(const std::string& path) const {
    const HostMemory::Use use = use_of(path);
    const std::uint64_t last = last_floor(path);
    // A stopped service keeps its floor for its next start.
    if (!use.need) return {.bytes = last, .needed = last, .enough = last, .reason = "as when it last ran"};
    std::uint64_t reserved = 0;
    for (const FloorClaim* claim : {&system_, &kube_}) reserved += claim->is_in(path) ? claim->reserved : 0;
    Floor floor{.bytes = std::max(reserved, with_margin(*use.need)),
                .needed = with_margin(*use.need),
                .enough = std::max(reserved, *use.need + *use.need / 8),
                .follows_use = true};
    // Under pressure the need seems to fall, because the kernel takes away the very pages that count. So it
    // does while the kubelet restarts.
    const bool is_pressed = memory_.is_short || use.has_stalled || memory_.kubelet_is_down;
    const bool still_fits = last >= floor.enough && last <= floor.bytes + floor.bytes / 2;
    if (still_fits || (is_pressed && last > floor.bytes)) floor.bytes = last;
    floor.needed = std::min(floor.bytes, std::max(floor.needed, is_pressed || floor.bytes > reserved ? last : 0));
    floor.reason = floor.bytes == reserved ? "the reservation = " + human_bytes(reserved)
                                           : fmt::format("its need of {}, with a margin = {}", human_bytes(*use.need),
                                                         human_bytes(floor.bytes));
    return floor;
  }

  // A daemon that leaks must not take the machine. Every need comes before any reservation that exceeds its need.
  static void bound(std::map<std::string, Floor>& floors, std::uint64_t most) {
    std::vector<std::uint64_t> needs;
    std::vector<std::uint64_t> extras;
    for (const Floor& floor : std::views::values(floors)) {
      needs.push_back(floor.needed);
      extras.push_back(floor.bytes - floor.needed);
    }
    share_out(needs, most);
    share_out(extras, most);
    std::size_t index = 0;
    for (Floor& floor : std::views::values(floors)) {
      const std::uint64_t granted = needs[index] + extras[index];
      ++index;
      if (granted == floor.bytes) continue;
      floor.reason = fmt::format("less than its {}, to keep all floors within their bound = {}",
                                 granted < floor.needed ? "need" : "reservation", human_bytes(granted));
      floor.bytes = granted;
      floor.enough = std::min(floor.enough, granted);
    }
  }

  // A floor counts only as far as every cgroup above has it too.
  void add_fixed(std::map<std::string, Floor>& floors) const {
    for (const FloorClaim* claim : {&system_, &kube_}) {
      if (claim->fixed() == 0 || claim->home.path.empty()) continue;
      for (const std::string& level : levels_of(claim->home.path)) {
        std::uint64_t bytes = 0;
        for (const FloorClaim* other : {&system_, &kube_}) bytes += other->is_in(level) ? other->fixed() : 0;
        if (!topmost(level).empty() && bytes >= floors[level].bytes)
          floors[level] = {.bytes = bytes, .enough = bytes, .reason = "memory_min = " + human_bytes(bytes)};
      }
    }
  }

  // Without memory_recursiveprot a floor reaches only those children that have one themselves.
  void add_below(std::map<std::string, Floor>& floors) const {
    for (const std::string& daemon : memory_.daemons) {
      for (const std::string& level : levels_of(daemon)) {
        const auto above = floors.find(parent_of(level));
        if (above == floors.end() || floors.contains(level)) continue;
        Floor floor = automatic(level);
        if (floor.bytes > above->second.bytes) {
          floor.bytes = floor.enough = above->second.bytes;
          floor.reason = "as the cgroup above it";
        }
        floors.emplace(level, std::move(floor));
      }
    }
  }

  // A cgroup that holds the pods too, as under a cgroupRoot, only passes on the floors of the daemons beside them.
  void add_above(std::map<std::string, Floor>& floors) const {
    for (const auto& [path, floor] : std::map(floors)) {
      for (const std::string& level : levels_of(path == topmost(path) ? parent_of(path) : "")) {
        Floor& above = floors[level];
        above.bytes += floor.bytes;
        above.enough = above.bytes;
        above.reason = "the floors below it";
        above.follows_use = above.follows_use || floor.follows_use;
      }
    }
  }

  // What the file would hold without us.
  std::uint64_t floor_of_others(const std::string& path) const {
    const UndoEntry* const entry = entry_of(path);
    const std::optional<std::uint64_t> now = use_of(path).floor;
    if (entry == nullptr || (now && !is_among(entry->written, Value(*now)))) return now.value_or(0);
    const auto* const earlier = entry->earlier ? std::get_if<std::uint64_t>(&*entry->earlier) : nullptr;
    return earlier != nullptr ? *earlier : 0;
  }

  void want(const std::string& path, Floor floor) {
    const std::uint64_t bytes = floor.bytes - floor.bytes % machine_.page_bytes;
    const std::uint64_t theirs = floor_of_others(path);
    if (bytes == 0 || (theirs >= floor.enough && theirs != bytes)) return;
    const UndoEntry* const entry = entry_of(path);
    Desired desired{{Kind::kMemoryMin, path}, bytes, std::move(floor.reason)};
    if (floor.follows_use && entry != nullptr) desired.replaces = entry->written;
    plan_.desired.push_back(std::move(desired));
    if (plan_.cgroup(path) != nullptr) return;
    const FloorClaim* const claim = path == system_.home.path ? &system_ : path == kube_.home.path ? &kube_ : nullptr;
    plan_.cgroups.push_back(claim != nullptr ? Cgroup{claim->role, claim->home}
                                             : Cgroup{Role::kHost, name_of_cgroup(path)});
    std::ranges::stable_sort(plan_.cgroups, {}, &Cgroup::role);
  }

  Plan& plan_;
  const Machine& machine_;
  Naming naming_;
  const HostMemory& memory_;
  const UndoLog* log_;
  std::vector<CgroupName> pods_;
  FloorClaim system_{Role::kSystemReserved, {}};
  FloorClaim kube_{Role::kKubeReserved, {}};
};

Result<void> check_fixed_floors(Plan& plan, const Machine& machine, const OwnSettings& own) {
  Quantity total;
  for (const OwnReservation* reservation : {&own.system_reserved, &own.kube_reserved}) {
    const MaybeSetting<MemoryFloor>& floor = reservation->memory_min;
    if (!floor || !floor->value.fixed || is_off(floor)) continue;
    total = total + *floor->value.fixed;
    if (machine.memory_bytes && in_bytes(total) >= *machine.memory_bytes) {
      return bad_input(fmt::format(R"({}: the floors come to {}, and the machine has {}; write less, or "auto")",
                                   floor->origin, human_bytes(in_bytes(total)), human_bytes(*machine.memory_bytes)));
    }
    if (plan.version == CgroupVersion::kV1)
      plan.warnings.push_back({"nothing-to-enforce", floor->origin + ": cgroup v1 has no memory.min"});
  }
  return {};
}

}  // namespace

bool wants_floors(const OwnSettings& own) {
  const MaybeSetting<MemoryFloor>& kube = own.kube_reserved.memory_min;
  return !is_off(own.system_reserved.memory_min) || (kube && !is_off(kube));
}

Result<void> plan_memory_floors(Plan& plan, const Machine& machine, const Settings& settings, Naming naming,
                                const Result<HostMemory>& memory, const UndoLog* log) {
  TRY(check_fixed_floors(plan, machine, settings.own));
  if (plan.version == CgroupVersion::kV1 || !wants_floors(settings.own)) return {};
  const bool is_node = plan.pods_cgroup || settings.kubelet || settings.unknown_kubelet;
  const std::optional<std::uint64_t> total = machine.memory_bytes ? machine.memory_bytes : plan.baseline.memory_bytes;
  // Without a kubelet its files may be on their way, as during a `kubeadm reset` and `join`.
  plan.restores_floors = memory && total && is_node;
  if (!memory) plan.warnings.push_back({kNodeUnreadable, memory.error().message + ", so no memory floor changes"});
  if (!memory || !total) return {};
  const std::uint64_t usable = *total - std::min(*total, machine.huge_page_bytes());
  FloorRules(plan, machine, settings, naming, *memory, log).add(usable, is_node);
  return {};
}

}  // namespace coreward
