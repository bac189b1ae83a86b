#include "agent/inspect/unit_limits.h"

#include <algorithm>
#include <cerrno>

#include <fmt/core.h>

#include "agent/formats/service_unit.h"
#include "agent/inspect/unit_values.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

struct UnitProperty {
  std::string_view name;
  Attribute limit;
};

// Of two for one limit, the first counts if it is set.
constexpr std::array<UnitProperty, 5> kUnitProperties{{{"AllowedCPUs", Attribute::kCpus},
                                                       {"CPUWeight", Attribute::kCpuWeight},
                                                       {"MemoryMax", Attribute::kMemory},
                                                       {"MemoryLimit", Attribute::kMemory},
                                                       {"TasksMax", Attribute::kPids}}};

struct UnitAssignment {
  UnitProperty property;
  std::string value;

  std::string text() const { return fmt::format("{}={}", property.name, value); }
};

std::vector<UnitAssignment> limit_assignments_in(std::string_view unit_file) {
  std::vector<UnitAssignment> assignments;
  // A snapshot keeps no section's heading.
  bool is_in_slice = true;
  std::string joined;
  const std::string text = std::string(unit_file) + '\n';
  for (const std::string_view raw : split(text, '\n')) {
    const std::string_view part = trim(raw);
    if (part.starts_with('#') || part.starts_with(';')) continue;
    joined += part;
    if (joined.ends_with('\\')) {
      joined.back() = ' ';
      continue;
    }
    const std::string_view line = joined;
    if (line.starts_with('[')) is_in_slice = line == "[Slice]";
    const std::size_t sign = line.find('=');
    for (const UnitProperty& property : kUnitProperties) {
      if (is_in_slice && sign != std::string_view::npos && trim(line.substr(0, sign)) == property.name)
        assignments.push_back({property, std::string(trim(line.substr(sign + 1)))});
    }
    joined.clear();
  }
  return assignments;
}

// systemd passes over what is absent or no regular file, such as a link to /dev/null.
bool hides_a_unit_file(const Error& error) {
  constexpr std::array kNumbers{EACCES, EPERM, EIO, EFBIG};
  return std::find(kNumbers.begin(), kNumbers.end(), error.error_number) != kNumbers.end();
}

std::vector<std::string> slice_folders() {
  std::vector<std::string> folders{"/etc/systemd/system.control", "/run/systemd/system.control",
                                   "/run/systemd/transient", "/run/systemd/generator.early"};
  for (const std::string_view folder : kUnitFolders) {
    folders.emplace_back(folder);
    if (folder == "/run/systemd/system") folders.emplace_back("/run/systemd/generator");
  }
  folders.emplace_back("/run/systemd/generator.late");
  return folders;
}

// The unit, then its drop-ins by name. Of each name only the one in the highest folder counts.
Result<std::vector<std::string>> files_of(const Root& root, const std::string& unit) {
  const std::vector<std::string> folders = slice_folders();
  std::vector<std::string> files;
  std::vector<std::string> drop_in_folders;
  for (const std::string& folder : folders) {
    const std::string path = fmt::format("{}/{}", folder, unit);
    if (files.empty() && root.exists(path)) files.push_back(path);
    drop_in_folders.push_back(path + ".d");
    // a-b-c.slice has those of a-b-.slice and a-.slice too.
    for (std::size_t dash = unit.rfind('-'); dash != std::string::npos && dash > 0; dash = unit.rfind('-', dash - 1))
      drop_in_folders.push_back(fmt::format("{}/{}-.slice.d", folder, unit.substr(0, dash)));
  }
  for (const std::string& folder : folders) drop_in_folders.push_back(folder + "/slice.d");

  std::map<std::string, std::string> drop_ins;
  for (const std::string& folder : drop_in_folders) {
    const Result<std::vector<DirectoryEntry>> entries = root.list(folder);
    if (!entries && hides_a_unit_file(entries.error())) return system_failure("cannot list " + printable(folder));
    if (!entries) continue;
    for (const DirectoryEntry& entry : *entries) {
      if (entry.name.ends_with(".conf") && !entry.name.starts_with('.'))
        drop_ins.emplace(entry.name, fmt::format("{}/{}", folder, entry.name));
    }
  }
  for (const auto& [name, path] : drop_ins) files.push_back(path);
  return files;
}

// Nothing for a value that systemd ignores with a warning.
Result<std::optional<UnitLimit>> limit_assigned(const UnitAssignment& assignment, const Machine& machine,
                                                const std::string& file) {
  const Attribute limit = assignment.property.limit;
  UnitLimit assigned{kUnlimited, assignment.text(), file};
  if (limit == Attribute::kCpus) {
    const std::optional<CpuSet> cpus = systemd_values::cpus(assignment.value);
    if (!cpus) return std::nullopt;
    assigned.value = *cpus;
    return assigned;
  }
  std::optional<std::uint64_t> number = limit == Attribute::kMemory ? systemd_values::bytes(assignment.value)
                                                                    : parse_integer<std::uint64_t>(assignment.value);
  if (const std::optional<double> share = systemd_values::share(assignment.value);
      share && limit != Attribute::kCpuWeight) {
    const std::optional<std::uint64_t> whole = limit == Attribute::kMemory ? machine.memory_bytes : machine.pid_limit;
    if (!whole) return system_failure("/proc does not give the whole of which " + assignment.text() + " is a part");
    number = static_cast<std::uint64_t>(static_cast<double>(*whole) * *share);
    assigned.tolerance = 1 + *whole / 10'000;
  }
  if (!number || *number == 0 || (limit == Attribute::kCpuWeight && *number > 10'000)) return std::nullopt;
  assigned.value = limit == Attribute::kMemory ? *number - *number % machine.page_bytes : *number;
  return assigned;
}

}  // namespace

Result<UnitLimits> read_unit_limits(const Root& root, const Machine& machine, const std::string& unit) {
  // The first comes only with the first transient unit.
  if (!root.exists("/run/systemd/transient") && !root.exists("/run/systemd/system"))
    return system_failure("systemd's files in /run/systemd cannot be read");
  std::map<std::string_view, UnitLimit> by_property;
  const std::vector<std::string> files = TRY(files_of(root, unit));
  for (const std::string& file : files) {
    const Result<std::string> text = root.read(file);
    if (!text && hides_a_unit_file(text.error())) return system_failure("cannot read " + printable(file));
    if (!text) continue;
    for (const UnitAssignment& assignment : limit_assignments_in(*text)) {
      const std::string_view name = assignment.property.name;
      if (assignment.value.empty() || assignment.value == "infinity" || assignment.value == "idle") {
        by_property.erase(name);
      } else if (std::optional<UnitLimit> assigned = TRY(limit_assigned(assignment, machine, file))) {
        // Lists of CPUs add up until an empty one clears them.
        if (assignment.property.limit == Attribute::kCpus && by_property.contains(name))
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
