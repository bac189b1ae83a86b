#include "agent/state/daemons_file.h"

#include "cgroupfs/state_json.h"

namespace coreward {
namespace {

constexpr int kDaemonsVersion = 1;

Result<std::vector<HostDaemon>> parse_daemons(std::string_view text) {
  return parse_state(text, kDaemonsVersion, [](const Json& json, int /*version*/) -> Result<std::vector<HostDaemon>> {
    std::vector<HostDaemon> daemons;
    for (const Json& entry : json.at("daemons")) {
      const std::string cgroup = entry.at("cgroup");
      if (!is_cgroup_path(cgroup)) return system_failure(in_quotes(cgroup) + " is no cgroup path");
      const CpuSet cpus = TRY(set_in(entry, "cpus"));
      daemons.push_back({.cgroup = cgroup,
                         .cpus = cpus,
                         .reason = printable(entry.at("reason").get<std::string>()),
                         .pins_itself = entry.at("pins_itself")});
    }
    return daemons;
  });
}

}  // namespace

std::string format_daemons(const std::vector<HostDaemon>& daemons) {
  Json listed = Json::array();
  for (const HostDaemon& daemon : daemons) {
    listed.push_back({{"cgroup", daemon.cgroup},
                      {"cpus", daemon.cpus.str()},
                      {"reason", daemon.reason},
                      {"pins_itself", daemon.pins_itself}});
  }
  return format_state({{"daemons", listed}}, kDaemonsVersion);
}

Result<std::vector<HostDaemon>> load_daemons(const Root& root) {
  return TRY(load_state(root, kDaemonsFile, parse_daemons)).value_or(std::vector<HostDaemon>());
}

}  // namespace coreward
