#include "agent/inspect/interrupts.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>
#include <fnmatch.h>

#include "topology/text.h"

namespace coreward {
namespace {

// It has a column for each CPU.
constexpr std::size_t kLargestTable = std::size_t{256} << 20;

// The kernel places these itself, and only debugfs says so. They are the queues of the common storage drivers.
bool is_managed(const std::string& device) {
  constexpr std::array kPatterns{"nvme*q[1-9]*", "virtio*-req*", "megasas*-msix*", "mpt3sas*-msix*", "timer"};
  return std::any_of(kPatterns.begin(), kPatterns.end(),
                     [&](const char* pattern) { return ::fnmatch(pattern, device.c_str(), 0) == 0; });
}

std::optional<CpuSet> read_cpus(const Root& root, int interrupt, const char* file) {
  const Result<CpuSet> cpus = root.read(fmt::format("/proc/irq/{}/{}", interrupt, file)).and_then(CpuSet::parse);
  return cpus && !cpus->empty() ? std::optional(*cpus) : std::nullopt;
}

}  // namespace

Result<std::vector<Interrupt>> read_interrupts(const Root& root) {
  const Result<std::string> table = root.read("/proc/interrupts", kLargestTable);
  if (!table) return system_failure("cannot read /proc/interrupts");
  const std::vector<std::string_view> lines = split(*table, '\n');
  std::vector<int> columns;
  for (const std::string_view heading : words(lines[0])) {
    const std::optional<unsigned> cpu =
        heading.starts_with("CPU") ? parse_integer<unsigned>(heading.substr(3)) : std::nullopt;
    if (!cpu || *cpu >= kMaxCpus) return system_failure("/proc/interrupts does not start with its CPUs");
    columns.push_back(static_cast<int>(*cpu));
  }

  std::vector<Interrupt> interrupts;
  for (const std::string_view line : lines) {
    const std::optional<int> number = parse_integer<int>(trim(line.substr(0, line.find(':'))));
    const std::vector<std::string_view> fields = number ? words(line) : std::vector<std::string_view>();
    if (fields.size() <= columns.size()) continue;
    const std::optional<CpuSet> allowed = read_cpus(root, *number, "smp_affinity_list");
    if (!allowed) continue;
    Interrupt interrupt{*number,
                        printable(fields.back()),
                        *allowed,
                        *allowed & read_cpus(root, *number, "effective_affinity_list").value_or(*allowed),
                        {}};
    interrupt.is_movable = !is_managed(interrupt.device);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (fields[i + 1] != "0") interrupt.fired.insert(columns[i]);
    }
    interrupts.push_back(std::move(interrupt));
  }
  return interrupts;
}

}  // namespace coreward
