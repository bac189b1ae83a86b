#include <algorithm>

#include <fmt/core.h>

#include "agent/inputs/formats/service_unit.h"
#include "agent/inputs/kubelet/containerd_files.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kContainerdConfig = "/etc/containerd/config.toml";
constexpr const char* kFirstVersionNote = " (containerd 1)";
constexpr const char* kAssumedNote = " (cgroupfs by default)";

// The containerd that dpkg has installed, if any.
std::optional<ContainerdRelease> packaged_release(const Root& root) {
  constexpr std::size_t kLargestDatabase = std::size_t{64} << 20;
  const Result<std::string> database = root.read("/var/lib/dpkg/status", kLargestDatabase);
  if (!database) return std::nullopt;
  const std::string lines = "\n" + *database + "\n\n";
  for (const char* const package : {"containerd", "containerd.io", "moby-containerd"}) {
    const std::size_t start = lines.find(fmt::format("\nPackage: {}\n", package));
    if (start == std::string::npos) continue;
    const std::string_view entry = std::string_view(lines).substr(start, lines.find("\n\n", start) - start);
    const std::size_t version = entry.find("\nVersion: ");
    if (version == std::string_view::npos || entry.find(" ok installed") == std::string_view::npos) continue;
    const std::vector<std::string_view> numbers = split(entry.substr(version + 10), '.');
    // A version may start with an epoch and a colon.
    const std::optional<int> major = parse_integer<int>(split(numbers.front(), ':').back());
    if (!major || numbers.size() < 2) return std::nullopt;
    if (*major < 2) return ContainerdRelease::k1;
    return *major == 2 && parse_integer<int>(numbers[1]) < 3 ? ContainerdRelease::k2_0 : ContainerdRelease::k2_3;
  }
  return std::nullopt;
}

// What one release makes of the files.
struct Reading {
  ContainerdRelease release;
  MaybeSetting<CgroupDriver> driver{};
  Diagnostics warnings{};

  bool is_systemd() const { return driver && driver->value == CgroupDriver::kSystemd; }
};

// Oldest first, of the releases that would start with these files.
Result<std::vector<Reading>> readings_of(const std::vector<ContainerdFile>& found) {
  std::vector<Reading> readings;
  for (const ContainerdRelease release : {ContainerdRelease::k1, ContainerdRelease::k2_0, ContainerdRelease::k2_3}) {
    if (!accepts_version(release, found)) continue;
    Reading& reading = readings.emplace_back(Reading{release});
    reading.driver = TRY(driver_under(release, found, reading.warnings));
  }
  return readings;
}

struct ContainerdInstall {
  std::string config;
  bool is_host_install = false;
  bool may_be_packaged = false;
  bool runs_without_file = false;
};

Result<MaybeSetting<CgroupDriver>> containerd_driver(ConfigFiles& files, const ContainerdInstall& install,
                                                     const MaybeSetting<CgroupDriver>& kubelet_driver,
                                                     Diagnostics& warnings) {
  const std::vector<ContainerdFile> found = TRY(read_with_imports(files, install.config, warnings));
  if (found.empty() && !install.runs_without_file) return std::nullopt;
  std::vector<Reading> readings = TRY(readings_of(found));
  const auto is_in_doubt = [&](const Reading& reading) {
    return !reading.driver || !reading.warnings.empty() || reading.driver != readings.front().driver ||
           (kubelet_driver && reading.driver != kubelet_driver);
  };
  // dpkg's database is large, so it is read only where the release matters.
  if (install.may_be_packaged && std::ranges::any_of(readings, is_in_doubt)) {
    const auto packaged = std::ranges::find(readings, packaged_release(files.root()),
                                            [](const Reading& reading) { return std::optional(reading.release); });
    if (packaged != readings.end()) readings = std::vector{*packaged};
  }

  const std::string name = printable(install.config);
  const Reading& oldest = readings.front();
  if (std::ranges::count(readings, oldest.is_systemd(), &Reading::is_systemd) < std::ssize(readings)) {
    return bad_input(name +
                     ": the releases of containerd take different drivers from it, and nothing tells which this is; "
                     "give it and its imports the same version at the top, and repeat the runtimes in each import "
                     "that has their plugin's table");
  }
  if (std::ranges::none_of(readings, [](const Reading& reading) { return reading.warnings.empty(); }))
    warnings.insert(warnings.end(), oldest.warnings.begin(), oldest.warnings.end());
  const Setting<CgroupDriver> unset{CgroupDriver::kCgroupfs,
                                    name + (found.empty() ? " does not exist" : " has no SystemdCgroup")};
  if (oldest.release != ContainerdRelease::k1) return oldest.driver.value_or(unset);
  if (oldest.driver)
    return Setting<CgroupDriver>{oldest.driver->value,
                                 oldest.driver->origin + (readings.size() == 1 ? kFirstVersionNote : "")};
  if (found.empty() || !install.is_host_install) return std::nullopt;
  return Setting<CgroupDriver>{unset.value, unset.origin + kAssumedNote};
}

}  // namespace

Result<MaybeSetting<CgroupDriver>> host_containerd_driver(ConfigFiles& files, bool is_in_use,
                                                          const MaybeSetting<CgroupDriver>& kubelet_driver,
                                                          Diagnostics& warnings) {
  const ServiceUnit unit = TRY(read_service_unit(files, "containerd.service"));
  const std::vector<CommandWord> named = option_values(unit.command, {"--config", "-config", "-c"});
  const std::string program = unit.command.empty() ? "" : unit.command.front().text;
  const ContainerdInstall install{
      .config = named.empty() ? kContainerdConfig : path_from(unit.working_directory, named.back().text),
      .is_host_install = true,
      .may_be_packaged = !program.starts_with("/usr/local/") && !program.starts_with("/opt/"),
      .runs_without_file = is_in_use && named.empty()};
  return containerd_driver(files, install, kubelet_driver, warnings);
}

Result<MaybeSetting<CgroupDriver>> own_containerd_driver(ConfigFiles& files, const std::string& config,
                                                         Diagnostics& warnings) {
  return containerd_driver(files, {.config = config}, std::nullopt, warnings);
}

bool is_kept_from_kubelet(const Setting<CgroupDriver>& driver) { return driver.origin.ends_with(kFirstVersionNote); }

bool is_assumed(const Setting<CgroupDriver>& driver) { return driver.origin.ends_with(kAssumedNote); }

}  // namespace coreward
