#include "agent/commands/command_line.h"

#include <iostream>

#include <CLI/CLI.hpp>

#include "agent/commands/commands.h"
#include "agent/commands/print.h"
#include "agent/commands/tables.h"
#include "agent/inputs/node/saved_config.h"
#include "agent/log.h"

namespace coreward {
namespace {

void add_text(CLI::App& app, const char* name, const char* kind, std::optional<std::string>& text, const char* help) {
  app.add_option_function<std::string>(
         name, [&text](const std::string& given) { text = given; }, help)
      ->type_name(kind);
}

// An option with two possible values. `take` learns whether the second was given.
CLI::Option* add_choice(CLI::App& app, const char* name, const char* first, const char* second,
                        const std::function<void(bool)>& take, const char* help) {
  return app
      .add_option_function<std::string>(
          name, [=](const std::string& given) { take(given == second); }, help)
      ->check(CLI::IsMember({first, second}));
}

// `details` has a sentence a line. It follows the command's own help, and its entry in the man page.
CLI::App* add_command(CLI::App& app, Command& chosen, const char* name, Command command, const char* help,
                      const std::string& details = "") {
  CLI::App* added = app.add_subcommand(name, help)->callback([&chosen, command] { chosen = command; });
  return details.empty() ? added : added->footer(details + "\n\n" + added->get_footer());
}

// What `init` and `setup` choose the settings by.
void add_intent(CLI::App& command, Invocation& invocation) {
  add_choice(
      command, "--for", "general", "low-latency", [&](bool is_second) { invocation.for_low_latency = is_second; },
      "What the node is for; low-latency adds placement and quiet CPUs\n"
      "The default is general");
  add_text(command, "--from", "FILE", invocation.convert_from,
           "Convert TuneD's variables or a PerformanceProfile; - for standard input\n"
           "Each setting that is not carried over draws a warning");
  command.get_option("--from")->excludes("--for");
}

void add_transaction_flags(CLI::App& command, Invocation& invocation) {
  command.add_flag("--dry-run", invocation.dry_run, "Check, list the steps and the moves, and change nothing");
  command.add_flag("--force", invocation.force, "Go ahead in spite of the blockers that concern workloads");
}

void add_setup(CLI::App& app, Command& chosen, Invocation& invocation) {
  CLI::App& setup =
      *add_command(app, chosen, "setup", set_up, "Take a node in use to its settings, as one transaction",
                   "It checks first, writes the TOML and the drop-ins, restarts what has to be, and waits until the "
                   "node is in sync.\n"
                   "If that fails it puts everything back, and after a kill the next run finishes or undoes its work.\n"
                   "With neither --for nor --from, it goes by the TOML if that has settings.");
  add_intent(setup, invocation);
  add_transaction_flags(setup, invocation);
  setup.add_flag("--undo", invocation.undoes, "Restore the files and the values as they were before the first setup")
      ->excludes("--for")
      ->excludes("--from");
}

void add_render(CLI::App& app, Command& chosen, Invocation& invocation) {
  CLI::App& render = *app.add_subcommand("render", "Print the configuration that makes a neighbour agree with ours");
  render.require_subcommand(1);
  add_text(render, "--output-dir", "DIR", invocation.output_folder, "Write the files into this folder");
  add_command(
      render, chosen, "kubelet", show_kubelet_drop_in, "The kubelet's drop-in",
      "If the kubelet would reject a running pod with it, this names that pod, prints nothing, and exits with 1.")
      ->add_flag("--force", invocation.force, "Render it even if the kubelet would then reject a running pod");
  CLI::App& openshift =
      *add_command(render, chosen, "openshift", show_machine_configs, "The MachineConfigs for workload partitioning");
  openshift.add_option("FILE", invocation.operand, "The cluster's Infrastructure; - for standard input")->required();
  add_text(openshift, "--reserved", "LIST", invocation.cpu_list, "Also pin the management workload to these CPUs");
  add_command(render, chosen, "systemd", show_systemd_units,
              "The kube-reserved slice, and the drop-ins that put the kubelet and the runtime there");
  CLI::App& kernel =
      *add_command(render, chosen, "kernel-args", show_kernel_arguments, "The boot arguments that isolate CPUs");
  add_text(kernel, "LIST,--isolated", "LIST", invocation.cpu_list, "The CPUs; by default those that are isolated now");
  kernel.add_flag("--no-domain", invocation.keeps_load_balancing,
                  "Leave load balancing on, so that the CPUs stay out of the isolated pool\n"
                  "With no list and no isolated CPU, it takes those of nohz_full=");
}

Result<ExitStatus> run_command(Command command, const Invocation& invocation) {
  if (invocation.prometheus && command != show_diagnosis)
    return bad_input("--output: only doctor prints for Prometheus; choose text or json");
  if (!invocation.root) return command(invocation, Root());
  if (command == serve || command == revert ||
      ((command == apply || command == set_up || command == change_policy) && !invocation.dry_run)) {
    return bad_input(
        "--root is for reading a capture, and this command writes cgroups; run it on the node, without --root");
  }
  const Result<Root> root = Root::open(*invocation.root);
  if (!root) return bad_input("--root: " + root.error().message);
  // Some commands go on without a configuration, but none with a snapshot that it does not understand.
  TRY(load_saved_config(*root));
  return command(invocation, *root);
}

}  // namespace

ExitStatus run_command_line(int argc, const char* const* argv) {
  Command chosen = nullptr;
  Invocation invocation;
  CLI::App app("Divides a Kubernetes node's CPUs, memory and process ids between the host and its pods.", "coreward");
  app.set_version_flag("--version", "coreward " COREWARD_VERSION);
  app.footer(
      "Exit status: 0 fine, 1 drift, findings or a pod that does not fit,\n2 bad usage or configuration, 3 could not "
      "read or enforce.");
  app.require_subcommand(0, 1);
  app.fallthrough();

  add_text(app, "--config", "FILE", invocation.overrides.config,
           "Our TOML, or a folder of them, in place of /etc/coreward\n"
           "A folder must have coreward.toml or conf.d/*.toml");
  add_text(app, "--kubelet-config", "FILE", invocation.overrides.kubelet_config,
           "The kubelet's configuration or flags");
  add_text(app, "--root", "DIR", invocation.root,
           "Read a capture of a node in place of this machine\n"
           "The commands that write cgroups refuse it");
  const auto set_form = [&](const std::string& form) {
    invocation.json = form == "json";
    invocation.prometheus = form == "prometheus";
  };
  app.add_option_function<std::string>("-o,--output", set_form,
                                       "How to print the result; prometheus is for doctor\n"
                                       "JSON keys are only ever added")
      ->check(CLI::IsMember({"text", "json", "prometheus"}));

  add_setup(app, chosen, invocation);
  CLI::App& init = *add_command(app, chosen, "init", show_initial_config,
                                "Print a TOML for this node, with the reason for each value",
                                "It does not read the TOML that the node has now.");
  add_intent(init, invocation);
  add_text(init, "--output-dir", "DIR", invocation.output_folder,
           "Write coreward.toml into this folder\n"
           "It refuses to replace a different file that has settings");
  add_command(app, chosen, "topology", show_topology, "Map the sockets, NUMA nodes, caches and cores, marked by pool",
              "It also lists each node's devices and huge pages.");
  add_command(app, chosen, "config", show_config, "Show each setting and where it came from");
  CLI::App* plan =
      add_command(app, chosen, "plan", show_plan, "Show the pools, and each cgroup's values with their arithmetic");
  const auto set_version = [&](bool v2) { invocation.cgroup_version = v2 ? CgroupVersion::kV2 : CgroupVersion::kV1; };
  add_choice(*plan, "--cgroup-version", "1", "2", set_version, "Plan for this version in place of the node's");
  add_command(app, chosen, "status", show_status, "Compare the cgroups with the plan");
  add_command(app, chosen, "usage", show_usage, "Show what the host and the pods use, and how much to reserve",
              "Memory counts without plain cache.\n"
              "The service keeps the peaks; without it, this shows the present.");
  CLI::App* enforce = add_command(app, chosen, "apply", apply, "Enforce the plan once, and print what changed",
                                  "It writes only what differs, and is safe while the service runs.\n"
                                  "A memory or pids limit that is below what is in use is held back.");
  enforce->add_flag("--dry-run", invocation.dry_run, "Print what would change, and write nothing");
  enforce->add_flag("--force", invocation.force,
                    "Lower a memory or pids limit even below what is in use\n"
                    "On cgroup v2 the kernel then kills processes until the rest fits");
  add_command(app, chosen, "run", serve, "The service: apply the plan, and keep it so",
              "It repairs the node when a cgroup, a CPU or a configuration file changes.\n"
              "A broken file leaves the last good settings in force.");
  add_command(app, chosen, "revert", revert, "Leave the node as the kubelet alone would have it",
              "It refuses while the service runs, and warns if the kubelet needs a cgroup that only coreward creates.");

  CLI::App* migrate = add_command(
      app, chosen, "migrate", change_policy, "Move a node in use from the static policy to placement, or back",
      "It checks first, restarts the kubelet, and puts everything back if that does not return.\n"
      "After a kill, the next run finishes or undoes its work.");
  const auto set_target = [&](bool is_static) {
    invocation.migration_target = is_static ? MigrationTarget::kStatic : MigrationTarget::kPlacement;
  };
  add_choice(*migrate, "--to", "placement", "static", set_target, "Who is to pin containers afterwards")->required();
  add_transaction_flags(*migrate, invocation);
  CLI::App* simulate =
      add_command(app, chosen, "simulate", show_simulation, "Show which CPUs the pods in these manifests would get",
                  "It says why one would not fit.");
  simulate->add_option("FILE", invocation.manifests, "YAML or JSON; - for standard input")->required();
  const auto set_placer = [&](bool is_kubelet) { invocation.as_kubelet = is_kubelet; };
  add_choice(*simulate, "--as", "coreward", "kubelet", set_placer,
             "Who places them: kubelet is the stock static policy");

  add_command(app, chosen, "doctor", show_diagnosis, "Find faults, each with its evidence and a fix",
              "It needs no service, and works where coreward enforces nothing.")
      ->add_option("--ignore", invocation.ignored_findings,
                   "List the findings with these ids as ignored, outside the exit status\n"
                   "They are added to doctor.ignore of the TOML")
      ->type_name("ID,...")
      ->delimiter(',');
  CLI::App& explain = *add_command(app, chosen, "explain", show_explanation,
                                   "Show why a process or a pod runs where it does, or who may use a CPU");
  add_text(explain, "--for", "DURATION", invocation.watch_for,
           "Watch the CPU for this long, such as 10s, and rank what ran there\n"
           "It changes nothing, and Ctrl-C shows the result so far");
  explain
      .add_option_function<std::vector<std::string>>(
          "WHAT",
          [&](const std::vector<std::string>& words) {
            invocation.operand = words[0] + (words.size() > 1 ? " " + words[1] : "");
          },
          "A process id, NAMESPACE/POD, or a CPU such as cpu6")
      ->expected(1, 2)
      ->required();
  add_command(app, chosen, "snapshot", save_snapshot,
              "Save what the read-only commands read, without secrets, for use with --root",
              "Unpack the archive, and give its folder to --root.")
      ->add_option("FILE", invocation.operand, "A .tar.gz; - for standard output")
      ->required();
  add_render(app, chosen, invocation);
  // These are for the packages' scripts and the unit, and an empty group keeps them out of the help.
  const CLI::App* tables = app.add_subcommand("tables", "Print the commands and the settings")->group("");
  add_command(app, chosen, "after-stop", after_stop, "Mark the metrics of a service that has ended")->group("");
  add_command(app, chosen, "after-upgrade", after_upgrade, "Bring an earlier migration's files up to date")->group("");
  add_command(app, chosen, "before-removal", before_removal, "Check and prepare the node for a removal")->group("");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return kExitOk;
  } catch (const CLI::ParseError& error) {
    log(Severity::kError, std::string(error.what()) + "; see `coreward --help`");
    return kExitBadInput;
  }
  if (tables->parsed()) return write_to(stdout, describe_tables(app)) ? kExitOk : kExitFailure;
  if (chosen == nullptr) {
    std::cerr << app.help();
    return kExitBadInput;
  }
  const Result<ExitStatus> status = run_command(chosen, invocation);
  if (status) return *status;
  log(Severity::kError, status.error().message);
  return status.error().fault == Fault::kInput ? kExitBadInput : kExitFailure;
}

}  // namespace coreward
