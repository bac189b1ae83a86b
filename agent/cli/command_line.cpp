#include "agent/cli/command_line.h"

#include <iostream>

#include <CLI/CLI.hpp>

#include "agent/log.h"

namespace coreward {

tl::expected<Invocation, ExitStatus> parse_command_line(int argc, const char* const* argv) {
  Invocation invocation;
  CLI::App app("Divides a Kubernetes node's CPUs, memory and process ids between the host and its pods.", "coreward");
  app.set_version_flag("--version", "coreward " COREWARD_VERSION);
  app.footer(
      "Exit status: 0 fine, 1 drift or a pod that does not fit, 2 bad usage or configuration,\n3 could not read or "
      "enforce.");
  app.require_subcommand(0, 1);
  app.fallthrough();

  const auto add_path = [&app](const char* name, const char* kind, std::optional<std::string>& path, const char* help) {
    app.add_option_function<std::string>(
           name, [&path](const std::string& given) { path = given; }, help)
        ->type_name(kind);
  };
  add_path("--config", "FILE", invocation.overrides.config, "Our TOML, in place of /etc/coreward");
  add_path("--kubelet-config", "FILE", invocation.overrides.kubelet_config, "The kubelet's configuration or flags");
  add_path("--root", "DIR", invocation.root, "Read a capture of a node in place of this machine");
  app.add_option_function<std::string>(
         "-o,--output", [&](const std::string& format) { invocation.json = format == "json"; },
         "How to print the result")
      ->check(CLI::IsMember({"text", "json"}));

  const auto add_command = [&](const char* name, Command command, const char* help) {
    return app.add_subcommand(name, help)->callback([&invocation, command] { invocation.command = command; });
  };
  add_command("topology", Command::kTopology, "Map the sockets, NUMA nodes, caches and cores, marked by pool");
  add_command("config", Command::kConfig, "Show each setting and where it came from");
  add_command("plan", Command::kPlan, "Show the pools, and each cgroup's values with their arithmetic")
      ->add_option_function<std::string>(
          "--cgroup-version",
          [&](const std::string& version) {
            invocation.cgroup_version = version == "1" ? CgroupVersion::kV1 : CgroupVersion::kV2;
          },
          "Plan for this version in place of the node's")
      ->check(CLI::IsMember({"1", "2"}));
  add_command("status", Command::kStatus, "Compare the cgroups with the plan");
  CLI::App* apply = add_command("apply", Command::kApply, "Enforce the plan once, and print what changed");
  apply->add_flag("--dry-run", invocation.dry_run, "Print what would change, and write nothing");
  apply->add_flag("--force", invocation.force, "Lower a memory or pids limit even below what is in use");
  add_command("run", Command::kRun, "The service: apply the plan, and keep it so");
  add_command("revert", Command::kRevert, "Leave the node as the kubelet alone would have it");

  CLI::App* simulate =
      add_command("simulate", Command::kSimulate, "Show which CPUs the pods in these manifests would get");
  simulate->add_option("FILE", invocation.manifests, "YAML or JSON; - for standard input")->required();
  simulate
      ->add_option_function<std::string>(
          "--as", [&](const std::string& who) { invocation.as_kubelet = who == "kubelet"; },
          "Who places them: kubelet is the stock static policy")
      ->check(CLI::IsMember({"coreward", "kubelet"}));

  add_command("render", Command::kRender, "Print the configuration that makes a neighbour agree with ours")
      ->add_option("WHAT", "Whose configuration")
      ->required()
      ->check(CLI::IsMember({"kubelet"}));

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return tl::unexpected(kExitOk);
  } catch (const CLI::ParseError& error) {
    log(Severity::kError, std::string(error.what()) + "; see `coreward --help`");
    return tl::unexpected(kExitBadInput);
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return tl::unexpected(kExitBadInput);
  }
  return invocation;
}

}  // namespace coreward
