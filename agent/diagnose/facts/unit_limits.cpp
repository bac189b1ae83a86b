#include "agent/diagnose/facts/unit_limits.h"

#include <algorithm>
#include <cerrno>

#include <fmt/core.h>

#include "agent/inputs/formats/unit_file.h"
#include "agent/inputs/node/unit_values.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

struct UnitProperty {
  std::string_view name;
  Kind limit;
};

// Where two properties set the same limit, the earlier row wins: MemoryMax= overrides the older MemoryLimit=.
constexpr std::array<UnitProperty, 5> kUnitProperties{{{"AllowedCPUs", Kind::kCpus},
                                                       {"CPUWeight", Kind::kCpuWeight},
                                                       {"MemoryMax", Kind::kMemory},
                                                       {"MemoryLimit", Kind::kMemory},
                                                       {"TasksMax", Kind::kPids}}};

struct UnitAssignment {
  UnitProperty property;
  std::string value;

  std::string text() const { return fmt::format("{}={}", property.name, value); }
};

std::vector<UnitAssignment> limit_assignments_in(std::string_view unit_file) {
  std::vector<UnitAssignment> assignments;
  // A snapshot keeps the assignments without their section's heading.
  for (const UnitLine& line : parse_unit_file(fmt::format("[Slice]\n{}", unit_file), "[Slice]")) {
    const auto* const property = std::ranges::find(kUnitProperties, line.key(), &UnitProperty::name);
    if (property != kUnitProperties.end()) assignments.push_back({*property, std::string(line.value())});
  }
  return assignments;
}

// Whether systemd may have read a file that we could not. It too skips what is absent or is not a regular file.
bool may_hide_settings(const Error& error) {
  constexpr std::array kNumbers{EACCES, EPERM, EIO, EFBIG};
  return is_among(kNumbers, error.error_number);
}

// kUnitFolders, plus the folders in which systemd itself writes a slice's settings. Highest priority first.
constexpr std::array kSliceFolders{
    "/etc/systemd/system.control",  "/run/systemd/system.control",   "/run/systemd/transient",
    "/run/systemd/generator.early", "/etc/systemd/system",           "/run/systemd/system",
    "/run/systemd/generator",       "/usr/local/lib/systemd/system", "/usr/lib/systemd/system",
    "/lib/systemd/system",          "/run/systemd/generator.late"};

// Nothing for a value that systemd ignores with a warning.
Result<std::optional<UnitLimit>> limit_assigned(const UnitAssignment& assignment, const Machine& machine,
                                                const std::string& file) {
  const Kind limit = assignment.property.limit;
  UnitLimit assigned{.value = kUnlimited, .assignment = assignment.text(), .file = file};
  if (limit == Kind::kCpus) {
    const std::optional<CpuSet> cpus = systemd_values::cpus(assignment.value);
    if (!cpus) return std::nullopt;
    assigned.value = *cpus;
    return assigned;
  }
  std::optional<std::uint64_t> number =
      limit == Kind::kMemory ? systemd_values::bytes(assignment.value) : parse_integer<std::uint64_t>(assignment.value);
  if (const std::optional<double> share = systemd_values::share(assignment.value); share && limit != Kind::kCpuWeight) {
    const std::optional<std::uint64_t> whole = limit == Kind::kMemory ? machine.memory_bytes : machine.pid_limit;
    if (!whole) return system_failure("/proc does not give the whole of which " + assignment.text() + " is a part");
    number = static_cast<std::uint64_t>(static_cast<double>(*whole) * *share);
    assigned.tolerance = 1 + *whole / 10'000;
  }
  if (!number || *number == 0 || (limit == Kind::kCpuWeight && *number > 10'000)) return std::nullopt;
  assigned.value = limit == Kind::kMemory ? *number - *number % machine.page_bytes : *number;
  return assigned;
}

}  // namespace

Result<UnitLimits> read_unit_limits(const Root& root, const Machine& machine, const std::string& unit) {
  // systemd creates /run/systemd/transient only when it starts its first transient unit, so either folder will do.
  if (!root.exists("/run/systemd/transient") && !root.exists("/run/systemd/system"))
    return system_failure("systemd's files in /run/systemd cannot be read");
  std::map<std::string_view, UnitLimit> by_property;
  ConfigFiles reader(root);
  const Result<std::vector<std::string>> files = find_unit_files(reader, unit, kSliceFolders);
  if (!files) return system_failure(files.error().message);
  for (const std::string& file : *files) {
    const Result<std::string> text = root.read(file);
    if (!text && may_hide_settings(text.error())) return system_failure("cannot read " + printable(file));
    if (!text) continue;
    for (const UnitAssignment& assignment : limit_assignments_in(*text)) {
      const std::string_view name = assignment.property.name;
      if (assignment.value.empty() || assignment.value == "infinity" || assignment.value == "idle") {
        by_property.erase(name);
      } else if (std::optional<UnitLimit> assigned = TRY(limit_assigned(assignment, machine, file))) {
        // Lists of CPUs add up until an empty one clears them.
        if (assignment.property.limit == Kind::kCpus && by_property.contains(name))
          std::get<CpuSet>(assigned->value) |= std::get<CpuSet>(by_property.at(name).value);
        by_property[name] = *std::move(assigned);
      }
    }
  }
  UnitLimits limits;
  for (const UnitProperty& property : kUnitProperties) {
    if (by_property.contains(property.name)) limits.emplace(property.limit, by_property.at(property.name));
  }
  return limits;
}

std::string limit_lines_of(std::string_view unit_file) {
  std::string lines;
  for (const UnitAssignment& assignment : limit_assignments_in(unit_file)) lines.append(assignment.text()).append("\n");
  return lines;
}

}  // namespace coreward
