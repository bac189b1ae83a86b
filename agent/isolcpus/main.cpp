#include <exception>

#include <CLI/CLI.hpp>
#include <sys/stat.h>

#include "agent/exit_status.h"
#include "agent/isolcpus/plugin_service.h"
#include "agent/log.h"

namespace coreward {
namespace {

ExitStatus run(int argc, char** argv) {
  ::umask(::umask(0) | S_IWGRP | S_IWOTH);  // make_folder relies on it
  ConfigOverrides overrides;
  CLI::App app(
      "Offers a node's isolated CPUs to the kubelet as devices, if isolated.offer is on, and serves the PodResources "
      "API with placement's CPUs, if pod_resources.socket is set.",
      "coreward-isolcpus");
  app.failure_message(CLI::FailureMessage::help);
  app.option_defaults()->take_last();
  app.set_version_flag("--version", "coreward-isolcpus " COREWARD_VERSION, "Print the version and exit");
  const auto add_file = [&](const char* name, std::optional<std::string>& file, const char* help) {
    app.add_option_function<std::string>(
           name, [&file](const std::string& given) { file = given; }, help)
        ->type_name("FILE");
  };
  add_file("--config", overrides.config, "Our TOML, or a folder of them, in place of /etc/coreward");
  add_file("--kubelet-config", overrides.kubelet_config, "The kubelet's configuration or flags");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitOk : kExitBadInput;
  }
  const Result<void> ended = serve_kubelet_apis(overrides);
  if (!ended) log(Severity::kError, ended.error().message);
  return ended ? kExitOk : kExitFailure;
}

}  // namespace
}  // namespace coreward

int main(int argc, char** argv) try { return coreward::run(argc, argv); } catch (const std::exception& error) {
  coreward::log(coreward::Severity::kError, error.what());
  return coreward::kExitFailure;
}
