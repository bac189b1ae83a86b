#include "topology/interrupts.h"

#include <algorithm>

#include <fmt/core.h>

#include "topology/base/path.h"
#include "topology/base/text.h"
#include "topology/managed_interrupts.h"

namespace coreward {
namespace {

bool fits_any(std::string_view text, std::initializer_list<const char*> patterns) {
  const std::string terminated(text);
  return std::ranges::any_of(patterns, [&](const char* pattern) { return fits_glob(terminated, pattern); });
}

// What follows the counts, such as "IO-APIC 16-fasteoi eth0, eth1" or "GICv3 27 Level kvm guest vtimer".
struct InterruptSource {
  std::string_view chip;  // its first word
  std::optional<unsigned> line;
  std::string devices{};
};

// Both the chip's name and a device's may have spaces, so only the trigger between them tells where each ends.
InterruptSource source_in(const std::vector<std::string_view>& fields) {
  if (fields.empty()) return {};
  const auto is_trigger = [](std::string_view word) {
    return fits_any(word, {"Level", "Edge", "-[a-z]*", "*-edge", "*-level", "*-fasteoi"}) ||
           (fits_any(word, {"[0-9]*-[a-z]*"}) && parse_integer<std::uint64_t>(split(word, '-').front()));
  };
  const auto is_number = [](std::string_view word) { return parse_integer<std::uint64_t>(word).has_value(); };
  auto last = std::ranges::find_if(fields, is_trigger);
  if (last == fields.end()) last = std::ranges::find_if(fields, is_number);
  if (last == fields.end()) last = fields.begin();
  InterruptSource source{.chip = fields.front(),
                         .line = last == fields.begin() ? std::nullopt : parse_integer<unsigned>(last[-1])};
  if (last + 1 != fields.end() && last[1].starts_with('-')) ++last;
  for (++last; last != fields.end(); ++last) source.devices.append(source.devices.empty() ? "" : " ").append(*last);
  return source;
}

bool belongs_to_each_cpu(const InterruptSource& source) {
  // The first 32 lines of Arm's interrupt controller are private to each CPU.
  if (fits_any(source.chip, {"GIC", "GICv[0-9]", "GIC-[0-9]"}) && source.line && *source.line < 32) return true;
  return fits_any(source.chip, {"xen-percpu*", "RISC-V", "*IPI*"}) ||
         fits_any(source.devices, {"arch_timer", "kvm guest ?timer", "vgic", "arm-pmu", "riscv-timer", "IPI", "IPI-*"});
}

// Debug kernels show an interrupt's flags in debugfs.
bool is_flagged_unmovable(const Root& root, int number) {
  const std::optional<std::string> flags = root.attribute(interrupt_flags_file(number));
  return flags && (flags->find("IRQD_AFFINITY_MANAGED") != std::string::npos ||
                   flags->find(kUnmovableInterruptFlag) != std::string::npos);
}

// Nothing if the interrupt has been freed, or the list is empty.
Result<std::optional<CpuSet>> read_cpus(const Root& root, int interrupt, const char* name,
                                        bool* is_read_only = nullptr) {
  const std::string file = fmt::format("/proc/irq/{}/{}", interrupt, name);
  const Result<CpuSet> cpus = root.read(file, Root::kLargestFile, is_read_only).and_then(CpuSet::parse);
  if (!cpus && !is_absent(cpus.error())) return system_failure("cannot read " + file);
  return cpus && !cpus->empty() ? std::optional(*cpus) : std::nullopt;
}

}  // namespace

std::string interrupt_flags_file(int number) { return fmt::format("/sys/kernel/debug/irq/irqs/{}", number); }

Result<std::vector<Interrupt>> read_interrupts(const Root& root) {
  const Result<std::string> table = root.read("/proc/interrupts", kLargestInterruptTable);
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
  bool has_numbered = false;
  const bool has_debugfs = root.exists(parent_of(interrupt_flags_file(0)));
  for (const std::string_view line : lines) {
    const std::size_t colon = line.find(':');
    const std::optional<int> number = parse_integer<int>(trim(line.substr(0, colon)));
    if (!number || colon == std::string_view::npos) continue;
    const std::vector<std::string_view> fields = words(line.substr(colon + 1));
    if (fields.size() < columns.size()) return system_failure("/proc/interrupts lacks a count for some CPU");
    has_numbered = true;
    // Recent kernels make an unmovable interrupt's affinity file read-only.
    bool is_read_only = false;
    const std::optional<CpuSet> allowed = TRY(read_cpus(root, *number, "smp_affinity_list", &is_read_only));
    if (!allowed) continue;
    const InterruptSource source = source_in({fields.begin() + std::ssize(columns), fields.end()});
    Interrupt interrupt{.number = *number,
                        .device = printable(source.devices),
                        .allowed = *allowed,
                        .is_movable = !is_read_only && !(has_debugfs && is_flagged_unmovable(root, *number)),
                        .is_per_cpu = belongs_to_each_cpu(source)};
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (fields[i] != "0") interrupt.fired.insert(columns[i]);
    }
    interrupts.push_back(std::move(interrupt));
  }
  if (has_numbered && interrupts.empty()) return system_failure("/proc/irq gives no interrupt's affinity");
  const bool kernel_marks_them = !std::ranges::all_of(interrupts, &Interrupt::is_movable);
  if (!kernel_marks_them) mark_managed_interrupts(interrupts, CpuSet::of(columns));
  for (Interrupt& interrupt : interrupts) {
    if (interrupt.is_per_cpu) interrupt.is_movable = false;
  }
  return interrupts;
}

Result<CpuSet> read_effective_affinity(const Root& root, const Interrupt& interrupt) {
  return TRY(read_cpus(root, interrupt.number, "effective_affinity_list")).value_or(interrupt.allowed);
}

std::optional<int> read_node_of(const Root& root, const Interrupt& interrupt) {
  const std::optional<int> node =
      parse_integer<int>(root.attribute(fmt::format("/proc/irq/{}/node", interrupt.number)).value_or(""));
  return node >= 0 ? node : std::nullopt;
}

}  // namespace coreward
