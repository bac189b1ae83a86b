#include <algorithm>

#include <fmt/core.h>

#include "agent/inputs/manifests/pod_reader.h"

// Follows https://github.com/kubevirt/kubevirt/blob/main/pkg/virt-controller/services/renderresources.go.
namespace coreward {
namespace {

// Caps the count just above kMaxCpus, to prevent overflow. Any larger count is refused anyway.
Result<std::int64_t> cpu_count_at(const TreeNode& parent, ManifestFile::Path path, const ManifestFile& file) {
  const std::size_t count = TRY(file.count_at(parent, path)).value_or(0);
  return static_cast<std::int64_t>(std::min<std::size_t>(count, kMaxCpus + 1));
}

// 0 if the machine gives no topology.
Result<std::int64_t> count_vcpus(const TreeNode& domain, const ManifestFile& file) {
  std::int64_t vcpus = 0;
  for (const std::string_view key : {"sockets", "cores", "threads"}) {
    const std::int64_t count = TRY(cpu_count_at(domain, {"cpu", key}, file));
    if (count > 0) vcpus = std::max<std::int64_t>(vcpus, 1) * count;
  }
  return vcpus;
}

Result<std::int64_t> count_emulator_cpus(const TreeNode& source, std::int64_t others, const ManifestFile& file) {
  if (!TRY(file.flag_at(source, {"spec", "domain", "cpu", "isolateEmulatorThread"})).value_or(false)) return 0;
  const bool wants_even =
      source.find({"metadata", "annotations", "alpha.kubevirt.io/EmulatorThreadCompleteToEvenParity"}) != nullptr;
  return wants_even && others % 2 == 0 ? 2 : 1;
}

Result<void> read_passed_devices(const TreeNode& domain, const ManifestFile& file, ContainerSpec& compute) {
  for (const std::string_view key : {"gpus", "hostDevices"}) {
    const TreeNode& devices = *TRY(file.list(domain, {"devices", key}));
    for (const TreeNode& device : devices.children) {
      const std::string resource = TRY(file.name_at(device, {"deviceName"}));
      if (!resource.empty()) ++compute.others[resource];
      if (compute.others.size() > kMostResources)
        return file.wrong(device, key, fmt::format("the limit is {} resources a container", kMostResources));
    }
  }
  return {};
}

}  // namespace

Result<PodSpec> PodReader::read_launcher(const TreeNode& object, const TreeNode& source, std::size_t serial) const {
  Draft draft = TRY(read_all_but_resources(object, source, serial));
  if (draft.pod.deleted) return std::move(draft).finish();
  const TreeNode& domain = *TRY(file_.child(source, {"spec", "domain"}));
  const TreeNode& resources = *TRY(file_.child(domain, {"resources"}));
  for (const std::string_view key : {"limits", "requests"})
    TRY(file_.check_keys(*TRY(file_.child(resources, {key})), ManifestLevel::kAmounts));
  for (const std::string_view key : {"sockets", "cores", "threads", "dedicatedCpuPlacement", "isolateEmulatorThread"})
    warn_of_lookalike(*TRY(file_.child(domain, {"cpu"})), key);
  const Amount cpu = TRY(amount(resources, "cpu"));
  const Amount memory = TRY(amount(resources, "memory"));
  const std::int64_t vcpus = TRY(count_vcpus(domain, file_));
  const std::int64_t io_threads = TRY(cpu_count_at(domain, {"ioThreads", "supplementalPoolThreadCount"}, file_));
  const bool is_dedicated = TRY(file_.flag_at(domain, {"cpu", "dedicatedCpuPlacement"})).value_or(false);

  ContainerSpec compute{.name = "compute"};
  if (is_dedicated) {
    const std::int64_t own = vcpus > 0 ? vcpus : std::clamp<std::int64_t>(cpu.requested().value(), 1, kMaxCpus + 1);
    compute.cpu_milli = 1000 * (own + io_threads + TRY(count_emulator_cpus(source, own + io_threads, file_)));
  } else {
    // By default KubeVirt asks for a tenth of a CPU for each of the machine's.
    compute.cpu_milli = cpu.request || cpu.limit ? cpu.requested().milli_value()
                                                 : 100 * (std::max<std::int64_t>(vcpus, 1) + io_threads);
  }
  const std::optional<Quantity> guest = TRY(file_.quantity(domain, "memory", "guest"));
  compute.memory_bytes = (memory.request || memory.limit ? memory.requested() : guest.value_or(Quantity())).value();
  const std::string page_size = TRY(file_.name_at(domain, {"memory", "hugepages", "pageSize"}));
  if (!page_size.empty()) {
    const std::int64_t in_huge_pages = guest ? std::min(guest->value(), compute.memory_bytes) : compute.memory_bytes;
    compute.others[std::string(kHugePagesPrefix) + page_size] = in_huge_pages;
    compute.memory_bytes -= in_huge_pages;
  }
  TRY(read_passed_devices(domain, file_, compute));
  file_.warn("not-checked", {object.line,
                             "a VirtualMachineInstance counts as one pod, without the memory overhead and the helper "
                             "containers that KubeVirt adds"});
  draft.pod.containers.push_back(std::move(compute));
  draft.pod.guaranteed = is_dedicated || (cpu.is_guaranteed() && memory.is_guaranteed());
  if (!draft.pod.guaranteed) draft.pod.spoiler = "the virtual machine has no dedicatedCpuPlacement";
  draft.pod.is_virtual_machine = true;
  draft.constraints.needs_static_policy = is_dedicated;
  return std::move(draft).finish();
}

}  // namespace coreward
