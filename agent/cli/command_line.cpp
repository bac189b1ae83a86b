#include "agent/cli/command_line.h"

#include <iostream>

#include <CLI/CLI.hpp>

#include "agent/log.h"

namespace coreward {
namespace {

void add_text(CLI::App& app, const char* name, const char* kind, std::optional<std::string>& text, const char* help) {
  app.add_option_function<std::string>(
         name, [&text](const std::string& given) { text = given; }, help)
      ->type_name(kind);
}

// An option with two possible values. `take` learns whether the second was given.
void add_choice(CLI::App& app, const char* name, const char* first, const char* second,
                const std::function<void(bool)>& take, const char* help) {
  app.add_option_function<std::string>(
         name, [=](const std::string& given) { take(given == second); }, help)
      ->check(CLI::IsMember({first, second}));
}

CLI::App* add_command(CLI::App& app, Invocation& invocation, const char* name, Command command, const char* help) {
  return app.add_subcommand(name, help)->callback([&invocation, command] { invocation.command = command; });
}

void add_render(CLI::App& app, Invocation& invocation) {
  CLI::App& render = *app.add_subcommand("render", "Print the configuration that makes a neighbour agree with ours");
  render.require_subcommand(1);
  add_text(render, "--output-dir", "DIR", invocation.output_folder, "Write the files into this folder");
  add_command(render, invocation, "kubelet", Command::kRenderKubelet, "The kubelet's drop-in");
  CLI::App& openshift = *add_command(render, invocation, "openshift", Command::kRenderOpenshift,
                                     "The MachineConfigs for workload partitioning");
  openshift.add_option("FILE", invocation.operand, "The cluster's Infrastructure; - for standard input")->required();
  add_text(openshift, "--reserved", "LIST", invocation.cpu_list, "Also pin the management workload to these CPUs");
  add_command(render, invocation, "systemd", Command::kRenderSystemd,
              "The kube-reserved slice, and the drop-ins that put the kubelet and the runtime there");
  add_text(*add_command(render, invocation, "kernel-args", Command::kRenderKernelArguments,
                        "The boot arguments that isolate CPUs"),
           "LIST,--isolated", "LIST", invocation.cpu_list, "The CPUs; by default those that are isolated now");
}

}  // namespace

tl::expected<Invocation, ExitStatus> parse_command_line(int argc, const char* const* argv) {
  Invocation invocation;
  CLI::App app("Divides a Kubernetes node's CPUs, memory and process ids between the host and its pods.", "coreward");
  app.set_version_flag("--version", "coreward " COREWARD_VERSION);
  app.footer(
      "Exit status: 0 fine, 1 drift, findings or a pod that does not fit,\n2 bad usage or configuration, 3 could not "
      "read or enforce.");
  app.require_subcommand(0, 1);
  app.fallthrough();

  add_text(app, "--config", "FILE", invocation.overrides.config, "Our TOML, in place of /etc/coreward");
  add_text(app, "--kubelet-config", "FILE", invocation.overrides.kubelet_config,
           "The kubelet's configuration or flags");
  add_text(app, "--root", "DIR", invocation.root, "Read a capture of a node in place of this machine");
  add_choice(
      app, "-o,--output", "text", "json", [&](bool is_json) { invocation.json = is_json; }, "How to print the result");

  add_command(app, invocation, "topology", Command::kTopology,
              "Map the sockets, NUMA nodes, caches and cores, marked by pool");
  add_command(app, invocation, "config", Command::kConfig, "Show each setting and where it came from");
  CLI::App* plan = add_command(app, invocation, "plan", Command::kPlan,
                               "Show the pools, and each cgroup's values with their arithmetic");
  const auto set_version = [&](bool v2) { invocation.cgroup_version = v2 ? CgroupVersion::kV2 : CgroupVersion::kV1; };
  add_choice(*plan, "--cgroup-version", "1", "2", set_version, "Plan for this version in place of the node's");
  add_command(app, invocation, "status", Command::kStatus, "Compare the cgroups with the plan");
  CLI::App* apply =
      add_command(app, invocation, "apply", Command::kApply, "Enforce the plan once, and print what changed");
  apply->add_flag("--dry-run", invocation.dry_run, "Print what would change, and write nothing");
  apply->add_flag("--force", invocation.force, "Lower a memory or pids limit even below what is in use");
  add_command(app, invocation, "run", Command::kRun, "The service: apply the plan, and keep it so");
  add_command(app, invocation, "revert", Command::kRevert, "Leave the node as the kubelet alone would have it");

  CLI::App* simulate = add_command(app, invocation, "simulate", Command::kSimulate,
                                   "Show which CPUs the pods in these manifests would get");
  simulate->add_option("FILE", invocation.manifests, "YAML or JSON; - for standard input")->required();
  const auto set_placer = [&](bool is_kubelet) { invocation.as_kubelet = is_kubelet; };
  add_choice(*simulate, "--as", "coreward", "kubelet", set_placer,
             "Who places them: kubelet is the stock static policy");

  add_command(app, invocation, "doctor", Command::kDoctor, "Find faults, each with its evidence and a fix");
  add_command(app, invocation, "explain", Command::kExplain,
              "Show why a process or a pod runs where it does, or who may use a CPU")
      ->add_option_function<std::vector<std::string>>(
          "WHAT",
          [&](const std::vector<std::string>& words) {
            invocation.operand = words[0] + (words.size() > 1 ? " " + words[1] : "");
          },
          "A process id, NAMESPACE/POD, or a CPU such as cpu6")
      ->expected(1, 2)
      ->required();
  add_command(app, invocation, "snapshot", Command::kSnapshot,
              "Save what the read-only commands read, without secrets, for use with --root")
      ->add_option("FILE", invocation.operand, "A .tar.gz; - for standard output")
      ->required();
  add_render(app, invocation);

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
