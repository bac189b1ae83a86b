#include "agent/inspect/unit_limits.h"

#include <cerrno>
#include <map>

#include <fmt/core.h>

#include "agent/config/service_unit.h"
#include "cgroupfs/limit_table.h"
#include "topology/text.h"

namespace coreward {
namespace {

std::optional<Limit> limit_set_in(std::string_view line) {
  const std::string_view key = trim(line.substr(0, line.find('=')));
  for (const Limit limit : {Limit::kCpus, Limit::kMemory, Limit::kPids}) {
    for (const CgroupVersion version : {CgroupVersion::kV1, CgroupVersion::kV2}) {
      const char* property = file_for(version, limit).property;
      if (property != nullptr && key == property) return limit;
    }
  }
  return std::nullopt;
}

// The unit, then its drop-ins by name. Of each name only the one in the highest folder counts.
std::vector<std::string> files_of(const Root& root, const std::string& unit) {
  std::vector<const char*> folders{"/etc/systemd/system.control", "/run/systemd/system.control",
                                   "/run/systemd/transient"};
  folders.insert(folders.end(), kUnitFolders.begin(), kUnitFolders.end());
  std::vector<std::string> files;
  std::map<std::string, std::string> drop_ins;
  for (const char* folder : folders) {
    const std::string path = fmt::format("{}/{}", folder, unit);
    if (files.empty() && root.exists(path)) files.push_back(path);
    for (const std::string& own : {path + ".d", fmt::format("{}/slice.d", folder)}) {
      for (const DirectoryEntry& entry : root.list(own).value_or(std::vector<DirectoryEntry>())) {
        if (entry.name.ends_with(".conf")) drop_ins.emplace(entry.name, fmt::format("{}/{}", own, entry.name));
      }
    }
  }
  for (const auto& [name, path] : drop_ins) files.push_back(path);
  return files;
}

}  // namespace

std::optional<std::set<Limit>> read_unit_limits(const Root& root, const std::string& unit) {
  if (!root.exists("/run/systemd/transient")) return std::nullopt;
  std::set<Limit> limits;
  for (const std::string& file : files_of(root, unit)) {
    const Result<std::string> text = root.read(file);
    if (!text && text.error().error_number == EACCES) return std::nullopt;
    for (const std::string_view line : text ? split(*text, '\n') : std::vector<std::string_view>()) {
      const std::optional<Limit> limit = limit_set_in(line);
      if (!limit) continue;
      const std::string_view value = trim(line.substr(line.find('=') + 1));
      limits.insert(*limit);
      if (value.empty() || value == "infinity") limits.erase(*limit);
    }
  }
  return limits;
}

std::string limit_lines_of(std::string_view unit_file) {
  std::string lines;
  for (const std::string_view line : split(unit_file, '\n')) {
    if (limit_set_in(line)) lines.append(line).append("\n");
  }
  return lines;
}

}  // namespace coreward
