#include <array>
#include <cstdio>
#include <exception>

#include <getopt.h>

#include "agent/exit_status.h"
#include "agent/isolcpus/plugin_service.h"
#include "agent/log.h"

namespace coreward {
namespace {

constexpr const char* kUsage = R"(Offers a node's isolated CPUs to the kubelet as devices, if isolated.offer is on.
Usage: coreward-isolcpus [OPTIONS]

Options:
  -h,--help                   Print this help message and exit
  --version                   Print the version and exit
  --config FILE               Our TOML, in place of /etc/coreward
  --kubelet-config FILE       The kubelet's configuration or flags
)";

ExitStatus run(int argc, char** argv) {
  constexpr std::array<option, 5> kOptions{{{"help", no_argument, nullptr, 'h'},
                                            {"version", no_argument, nullptr, 'v'},
                                            {"config", required_argument, nullptr, 'c'},
                                            {"kubelet-config", required_argument, nullptr, 'k'},
                                            {}}};
  ConfigOverrides overrides;
  int found = 0;
  while ((found = ::getopt_long(argc, argv, "h", kOptions.data(), nullptr)) == 'c' || found == 'k')
    (found == 'c' ? overrides.config : overrides.kubelet_config) = optarg;
  if (found == 'h' || found == 'v') {
    std::fputs(found == 'h' ? kUsage : "coreward-isolcpus " COREWARD_VERSION "\n", stdout);
    return kExitOk;
  }
  if (found != -1 || optind != argc) {
    std::fputs(kUsage, stderr);
    return kExitBadInput;
  }
  const Result<void> ended = offer_isolated_cpus(overrides);
  if (!ended) log(Severity::kError, ended.error().message);
  return ended ? kExitOk : kExitFailure;
}

}  // namespace
}  // namespace coreward

int main(int argc, char** argv) try { return coreward::run(argc, argv); } catch (const std::exception& error) {
  coreward::log(coreward::Severity::kError, error.what());
  return coreward::kExitFailure;
}
