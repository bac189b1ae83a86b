#include "agent/state/daemons_file.h"

#include "cgroupfs/state_json.h"

namespace coreward {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HostDaemon, cgroup, cpus, reason, pins_itself)

namespace {

constexpr int kDaemonsVersion = 1;

Result<std::vector<HostDaemon>> parse_daemons(std::string_view text) {
  return parse_state(text, kDaemonsVersion, [](const Json& json, int /*version*/) -> Result<std::vector<HostDaemon>> {
    auto daemons = json.at("daemons").get<std::vector<HostDaemon>>();
    for (HostDaemon& daemon : daemons) {
      cgroup_path_in(daemon.cgroup);
      daemon.reason = printable(daemon.reason);
    }
    return daemons;
  });
}

}  // namespace

std::string format_daemons(const std::vector<HostDaemon>& daemons) {
  return format_state({{"daemons", daemons}}, kDaemonsVersion);
}

Result<std::vector<HostDaemon>> load_daemons(const Root& root) {
  return TRY(load_state(root, kDaemonsFile, parse_daemons)).value_or(std::vector<HostDaemon>());
}

}  // namespace coreward
