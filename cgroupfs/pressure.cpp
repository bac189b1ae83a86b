#include "cgroupfs/pressure.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <vector>

#include <fmt/core.h>

namespace coreward {

Result<std::optional<Pressure>> read_pressure(const CgroupFiles& files, const char* name, std::string_view kind) {
  // With cgroup v1, the pressure files exist only in the v2 tree of a hybrid node.
  const Result<std::optional<std::string>> file = read_cgroup_file(
      files.root, fmt::format("/sys/fs/cgroup{}{}/{}", files.hierarchy.is_v1() ? "/unified" : "", files.path, name));
  // A kernel that has pressure turned off refuses the read, which is no fault.
  if (!file && file.error().error_number == EOPNOTSUPP) return std::nullopt;
  const std::string text = TRY(file).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> fields = words(line, "=");
    if (fields.empty() || fields.front() != kind) continue;
    const auto after = [&](std::string_view key) {
      const auto found = std::find(fields.begin(), fields.end() - 1, key);
      return found == fields.end() - 1 ? std::string() : std::string(found[1]);
    };
    const auto share = [&](std::string_view key) { return std::strtod(after(key).c_str(), nullptr); };
    return Pressure{share("avg10"), share("avg60"), share("avg300"), parse_integer<std::uint64_t>(after("total"))};
  }
  return std::nullopt;
}

}  // namespace coreward
