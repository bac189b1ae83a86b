#include "topology/read_machine.h"

#include <algorithm>

#include <fmt/core.h>
#include <unistd.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kCpuFolder = "/sys/devices/system/cpu";
constexpr const char* kNodeFolder = "/sys/devices/system/node";
constexpr const char* kHugePageFolder = "/sys/kernel/mm/hugepages";
constexpr std::uint64_t kKibibyte = 1024;

using MaybeSet = std::optional<CpuSet>;

Result<MaybeSet> read_set(const Root& root, const std::string& path, Result<CpuSet> (*parse)(std::string_view)) {
  const std::optional<std::string> text = TRY(root.read_if_present(path));
  // Some kernels print a mask that was never allocated as "(null)".
  if (!text || trim(*text) == "(null)") return MaybeSet();
  Result<CpuSet> set = parse(*text);
  if (!set) return system_failure(fmt::format("{}: {}", root.display(path), set.error().message));
  return MaybeSet(std::move(*set));
}

Result<MaybeSet> read_list(const Root& root, const char* folder, const char* name) {
  return read_set(root, fmt::format("{}/{}", folder, name), CpuSet::parse);
}

// Old kernels have only the mask.
Result<MaybeSet> read_list_or_mask(const Root& root, const std::string& folder, const char* list, const char* mask) {
  MaybeSet set = TRY(read_list(root, folder.c_str(), list));
  if (set) return set;
  return read_set(root, fmt::format("{}/{}", folder, mask), CpuSet::parse_mask);
}

template <class Integer>
std::optional<Integer> read_number(const Root& root, const std::string& path) {
  return parse_integer<Integer>(root.attribute(path).value_or(""));
}

// The N of each entry named `prefix`N.
Result<CpuSet> numbered_entries(const Root& root, const std::string& folder, std::string_view prefix) {
  CpuSet ids;
  const auto entries = TRY(root.list_if_present(folder));
  for (const DirectoryEntry& entry : entries) {
    if (!entry.name.starts_with(prefix)) continue;
    const auto id = parse_integer<unsigned>(std::string_view(entry.name).substr(prefix.size()));
    if (!id) continue;
    if (*id >= kMaxCpus) {
      return system_failure(
          fmt::format("{}/{}: ids above {} are not supported", root.display(folder), entry.name, kMaxCpus - 1));
    }
    ids.insert(static_cast<int>(*id));
  }
  return ids;
}

std::string cpu_folder(int cpu) { return fmt::format("{}/cpu{}", kCpuFolder, cpu); }

Result<void> read_cpu_states(const Root& root, Machine& machine) {
  MaybeSet present = TRY(read_list(root, kCpuFolder, "present"));
  if (!present) present = TRY(numbered_entries(root, kCpuFolder, "cpu"));
  MaybeSet online = TRY(read_list(root, kCpuFolder, "online"));
  if (!online) {
    online = present;
    for (const int cpu : *present) {
      if (root.attribute(cpu_folder(cpu) + "/online") == "0") online->erase(cpu);
    }
  }
  if (online->empty()) {
    return system_failure(fmt::format("{} shows no online CPU; is sysfs there?", root.display(kCpuFolder)));
  }
  machine.online = *online;
  machine.present = *present | *online;
  machine.kernel_isolated = TRY(read_list(root, kCpuFolder, "isolated")).value_or(CpuSet());
  machine.nohz_full = TRY(read_list(root, kCpuFolder, "nohz_full")).value_or(CpuSet());
  const auto override_file = root.modified(kIgnoreIsolcpusFile);
  if (!override_file && !is_absent(override_file.error())) return Failure(override_file.error());
  machine.ignore_isolcpus = override_file.has_value();
  return {};
}

// The CPUs that share a core, a socket or a cache, and the firmware's number for it.
struct Group {
  CpuSet cpus;
  std::optional<int> raw_id;
};
using MaybeGroup = std::optional<Group>;

Result<MaybeGroup> read_core(const Root& root, int cpu) {
  const std::string folder = cpu_folder(cpu) + "/topology";
  MaybeSet cpus = TRY(read_list_or_mask(root, folder, "thread_siblings_list", "thread_siblings"));
  if (!cpus) cpus = TRY(read_list_or_mask(root, folder, "core_cpus_list", "core_cpus"));
  if (!cpus) return MaybeGroup();
  return MaybeGroup({*cpus, read_number<int>(root, folder + "/core_id")});
}

Result<MaybeGroup> read_socket(const Root& root, int cpu) {
  const std::string folder = cpu_folder(cpu) + "/topology";
  MaybeSet cpus = TRY(read_list_or_mask(root, folder, "core_siblings_list", "core_siblings"));
  if (!cpus) cpus = TRY(read_list_or_mask(root, folder, "package_cpus_list", "package_cpus"));
  const std::optional<int> id = read_number<int>(root, folder + "/physical_package_id");
  if (!cpus && !id) return MaybeGroup();
  return MaybeGroup({cpus.value_or(CpuSet()), id});
}

Result<MaybeGroup> read_l3(const Root& root, int cpu) {
  const std::string caches = cpu_folder(cpu) + "/cache";
  // The L3 cache is nearly always index3, so trying that first saves listing the folder.
  constexpr int kUsualIndex = 3;
  const bool is_usual = read_number<int>(root, fmt::format("{}/index{}/level", caches, kUsualIndex)) == 3;
  const CpuSet indices = is_usual ? CpuSet{kUsualIndex} : TRY(numbered_entries(root, caches, "index"));
  for (const int index : indices) {
    const std::string folder = fmt::format("{}/index{}", caches, index);
    if (!is_usual && read_number<int>(root, folder + "/level") != 3) continue;
    const MaybeSet cpus = TRY(read_list_or_mask(root, folder, "shared_cpu_list", "shared_cpu_map"));
    if (cpus) return MaybeGroup({*cpus, read_number<int>(root, folder + "/id")});
  }
  return MaybeGroup();
}

using GroupReader = Result<MaybeGroup> (*)(const Root&, int cpu);
using CpuField = std::optional<int> Cpu::*;

// Reads each group only from its lowest CPU, so that a socket of 256 CPUs costs two file reads instead of 512.
Result<void> read_grouping(const Root& root, GroupReader read, CpuField name, CpuField raw_id, const CpuSet& online,
                           std::vector<Cpu>& by_id) {
  CpuSet ungrouped = online;
  for (const int cpu : online) {
    if (!ungrouped.contains(cpu)) continue;
    const MaybeGroup group = TRY(read(root, cpu));
    const CpuSet members = group ? (group->cpus & ungrouped) | CpuSet{cpu} : CpuSet{cpu};
    ungrouped -= members;
    if (!group) continue;
    for (const int member : members) {
      by_id[static_cast<std::size_t>(member)].*name = cpu;
      by_id[static_cast<std::size_t>(member)].*raw_id = group->raw_id;
    }
  }
  return {};
}

void name_sockets_by_package(std::vector<Cpu>& cpus) {
  const auto unusable = [](const Cpu& cpu) { return cpu.socket && cpu.raw_package_id.value_or(-1) < 0; };
  if (std::ranges::any_of(cpus, unusable)) return;
  for (Cpu& cpu : cpus) cpu.socket = cpu.raw_package_id;
}

std::optional<std::uint64_t> read_kibibytes(const Root& root, const std::string& path, std::string_view key) {
  const std::optional<std::uint64_t> total = number_after(root.attribute(path).value_or(""), key);
  return total ? std::optional(*total * kKibibyte) : std::nullopt;
}

Result<void> read_nodes(const Root& root, Machine& machine) {
  CpuSet unclaimed = machine.online;
  CpuSet with_memory;
  const CpuSet ids = TRY(numbered_entries(root, kNodeFolder, "node"));
  for (const int id : ids) {
    const std::string folder = fmt::format("{}/node{}", kNodeFolder, id);
    const CpuSet claimed = TRY(read_list_or_mask(root, folder, "cpulist", "cpumap")).value_or(CpuSet());
    machine.nodes.push_back({.id = id,
                             .cpus = claimed & unclaimed,
                             .memory_bytes = read_kibibytes(root, folder + "/meminfo", "MemTotal:")});
    unclaimed -= claimed;
    if (machine.nodes.back().memory_bytes != std::uint64_t{0}) with_memory.insert(id);
  }
  with_memory = TRY(read_list(root, kNodeFolder, "has_memory")).value_or(with_memory);
  if (!with_memory.empty()) machine.memory_nodes = with_memory;
  return {};
}

Result<void> read_cpus(const Root& root, Machine& machine) {
  std::vector<Cpu> by_id(static_cast<std::size_t>(machine.online.highest()) + 1);
  TRY(read_grouping(root, read_core, &Cpu::core, &Cpu::raw_core_id, machine.online, by_id));
  TRY(read_grouping(root, read_socket, &Cpu::socket, &Cpu::raw_package_id, machine.online, by_id));
  TRY(read_grouping(root, read_l3, &Cpu::l3, &Cpu::raw_l3_id, machine.online, by_id));
  for (const NumaNode& node : machine.nodes) {
    for (const int cpu : node.cpus) by_id[static_cast<std::size_t>(cpu)].node = node.id;
  }
  for (const int cpu : machine.online) {
    machine.cpus.push_back(by_id[static_cast<std::size_t>(cpu)]);
    machine.cpus.back().id = cpu;
  }
  name_sockets_by_package(machine.cpus);
  return {};
}

// Sets `are_known` to false if a pool cannot be read.
std::vector<HugePagePool> read_huge_pages(const Root& root, const std::string& folder, bool& are_known) {
  constexpr std::string_view kPrefix = "hugepages-";
  std::vector<HugePagePool> pools;
  const Result<std::vector<DirectoryEntry>> entries = root.list(folder);
  if (!entries && root.exists(folder)) are_known = false;
  for (const DirectoryEntry& entry : entries.value_or(std::vector<DirectoryEntry>())) {
    const std::string& name = entry.name;
    if (!name.starts_with(kPrefix) || !name.ends_with("kB")) continue;
    const auto size = parse_integer<std::uint64_t>(name.substr(kPrefix.size(), name.size() - kPrefix.size() - 2));
    const std::string path = fmt::format("{}/{}/nr_hugepages", folder, name);
    const auto pages = read_number<std::uint64_t>(root, path);
    if (!pages && root.exists(path)) are_known = false;
    if (size && pages) pools.push_back({*size * kKibibyte, *pages});
  }
  std::ranges::sort(pools, {}, &HugePagePool::page_bytes);
  return pools;
}

void read_capacities(const Root& root, Machine& machine) {
  machine.memory_bytes = read_kibibytes(root, "/proc/meminfo", "MemTotal:");
  // A capture may lack a file, and a running kernel never does.
  const auto should_exist = [&](const char* path) { return root.is_live() || root.exists(path); };
  if (!machine.memory_bytes && should_exist("/proc/meminfo")) machine.unreadable_capacity = "/proc/meminfo";
  machine.huge_pages = read_huge_pages(root, kHugePageFolder, machine.huge_pages_are_known);
  const std::optional<std::uint64_t> page_bytes = root.is_live()
                                                      ? static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE))
                                                      : read_kibibytes(root, "/proc/self/smaps", "KernelPageSize:");
  if (page_bytes > std::uint64_t{0}) machine.page_bytes = *page_bytes;
  for (const char* path : {"/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"}) {
    const auto limit = read_number<std::uint64_t>(root, path);
    // If either file is unreadable the limit is unknown, because that file may hold the lower value.
    if (!limit && should_exist(path)) {
      machine.unreadable_capacity = path;
      return machine.pid_limit.reset();
    }
    if (limit) machine.pid_limit = std::min(*limit, machine.pid_limit.value_or(*limit));
  }
}

}  // namespace

Result<std::vector<HugePagePool>> read_huge_pages_of(const Root& root, const Machine& machine, const NumaNode& node) {
  const std::string folder = fmt::format("{}/node{}/hugepages", kNodeFolder, node.id);
  bool are_known = true;
  std::vector<HugePagePool> pools = read_huge_pages(root, folder, are_known);
  if (!are_known) return system_failure("cannot read the huge pages in " + folder);
  if (!pools.empty() || node.memory_bytes == std::uint64_t{0} || machine.huge_page_bytes() == 0) return pools;
  if (machine.nodes.size() > 1) return system_failure("sysfs does not give the huge pages of each NUMA node");
  return machine.huge_pages;
}

Result<Machine> read_machine(const Root& root) {
  Machine machine;
  TRY(read_cpu_states(root, machine));
  TRY(read_nodes(root, machine));
  TRY(read_cpus(root, machine));
  read_capacities(root, machine);
  return machine;
}

bool is_unchanged(const Root& root, const Machine& known) {
  Machine now;
  if (!read_cpu_states(root, now) || !read_nodes(root, now)) return false;
  now.cpus = known.cpus;
  read_capacities(root, now);
  return now == known;
}

}  // namespace coreward
