#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "agent/commands/commands.h"
#include "agent/commands/init/init.h"
#include "agent/commands/print.h"
#include "agent/inputs/formats/read_stream.h"
#include "agent/inputs/formats/read_toml.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "cgroupfs/files.h"

namespace coreward {
namespace {

Result<CpuSet> listed_cpus(std::string_view list, const char* option, std::optional<int> last_cpu) {
  CpuSet cpus = TRY(blame(option, CpuSet::parse_boot_list(list, last_cpu)));
  if (cpus.empty()) return bad_input(std::string(option) + ": it is empty; give a list of CPUs, such as 0-1");
  return cpus;
}

// The list may be pasted from a kernel command line, with the argument's name and flags.
Result<Rendering> kernel_arguments_for(const Invocation& invocation, const Node& node) {
  const Machine& machine = node.machine;
  const bool balances = invocation.keeps_load_balancing;
  if (!invocation.cpu_list)
    return render_kernel_arguments(
        machine, node.config.settings,
        balances && machine.kernel_isolated.empty() ? machine.nohz_full : machine.kernel_isolated, balances);
  std::string_view list = trim(*invocation.cpu_list);
  const auto skip = [&list](std::string_view prefix) {
    const bool is_there = list.starts_with(prefix);
    if (is_there) list.remove_prefix(prefix.size());
    return is_there;
  };
  for (const std::string_view name : {"isolcpus=", "nohz_full=", "rcu_nocbs="}) skip(name);
  std::set<std::string_view> flags;
  for (bool more = true; more;) {
    more = false;
    for (const std::string_view flag : {"domain,", "managed_irq,", "nohz,"}) {
      if (skip(flag)) more = flags.insert(flag).second;
    }
  }
  const CpuSet isolated = TRY(listed_cpus(list, "--isolated", (machine.present | machine.online).highest()));
  Rendering rendering = TRY(render_kernel_arguments(machine, node.config.settings, isolated, balances));
  if (!flags.empty() && !flags.contains("domain,") && !balances) {
    rendering.warnings.push_back({"isolcpus-flags",
                                  "the flags that were given lack domain; these arguments add it, which ends load "
                                  "balancing there; --no-domain leaves it out"});
  }
  return rendering;
}

// With placement on, the drop-in turns the static policy off, so a plan that this policy forbids is retried without it.
Result<Decision> decide_for_drop_in(Node node) {
  Result<Decision> decision = decide(node);
  Settings& settings = node.config.settings;
  if (decision || !settings.kubelet || !settings.own.pods.places()) return decision;
  settings.kubelet->static_policy.value = false;
  return decide(node);
}

Result<ExitStatus> deliver(const Invocation& invocation, Rendering rendering) {
  if (invocation.output_folder == "") return bad_input("--output-dir: it is empty; name a folder");
  if (invocation.force)
    std::ranges::move(std::exchange(rendering.blockers, {}), std::back_inserter(rendering.warnings));
  if (!rendering.blockers.empty()) {
    TRY(print(invocation, Rendering{.files = {}, .text = "", .warnings = {}, .blockers = rendering.blockers}));
    for (const Diagnostic& blocker : rendering.blockers) log_with_id({blocker.id, blocker.message, Severity::kError});
    log(Severity::kError, "nothing was rendered; --force renders it all the same");
    return kExitDrift;
  }
  if (invocation.output_folder) {
    rendering.text.clear();
    for (const RenderedFile& file : rendering.files) {
      const std::string path = std::filesystem::absolute(*invocation.output_folder) / file.path;
      TRY(make_folder(parent_of(path)));
      TRY(replace_file(path, file.content));
      rendering.text += printable(path) + '\n';
    }
  }
  TRY(print(invocation, rendering));
  return kExitOk;
}

}  // namespace

Result<std::optional<TextFile>> read_file_to_convert(const Invocation& invocation) {
  if (!invocation.convert_from) return std::nullopt;
  std::string bytes = TRY(read_stream(*invocation.convert_from, ConfigFiles::kLargestFile));
  return TextFile{stream_name(*invocation.convert_from), std::move(bytes)};
}

Result<ExitStatus> show_initial_config(const Invocation& invocation, const Root& root) {
  constexpr const char* kName = "coreward.toml";
  const std::optional<TextFile> from = TRY(read_file_to_convert(invocation));
  // The TOML that the node has now is to be replaced, so even a broken one is no obstacle.
  ConfigOverrides overrides = invocation.overrides;
  overrides.own = OwnSettings();
  const Node node = TRY(read_node(root, overrides));
  const InitialConfig config = TRY(initial_config(node, invocation.for_low_latency.value_or(false), from));
  const std::string& toml = config.toml;
  Diagnostics warnings = config.warnings;
  if (!invocation.output_folder.value_or("").empty()) {
    const std::string path = std::filesystem::absolute(*invocation.output_folder) / kName;
    const std::string earlier = TRY(Root().read_if_present(path)).value_or("");
    // The comments tell what was measured, and so differ from one run to the next.
    const std::string settings = toml_without_comments(earlier);
    if (!trim(settings).empty() && words(settings) != words(toml_without_comments(toml)))
      return bad_input(printable(path) + " has settings, which this would replace; move it away first");
    const std::string pattern = std::filesystem::absolute(*invocation.output_folder) / "conf.d/*.toml";
    const std::vector<std::string> drop_ins = TRY(ConfigFiles(Root()).glob(pattern));
    for (const std::string& drop_in : drop_ins)
      warnings.push_back({"overridden", printable(drop_in) + " is read after this file, so its settings prevail"});
  }
  return deliver(invocation, {.files = {{kName, toml}}, .text = toml, .warnings = std::move(warnings)});
}

Result<ExitStatus> show_kubelet_drop_in(const Invocation& invocation, const Root& root) {
  const Node node = TRY(read_node(root, invocation.overrides));
  return deliver(invocation, TRY(render_kubelet(node, TRY(decide_for_drop_in(node)))));
}

Result<ExitStatus> show_machine_configs(const Invocation& invocation, const Root& /*root*/) {
  std::optional<CpuSet> reserved;
  if (invocation.cpu_list) reserved = TRY(listed_cpus(*invocation.cpu_list, "--reserved", std::nullopt));
  const std::string text = TRY(read_stream(invocation.operand, ConfigFiles::kLargestFile));
  return deliver(invocation, TRY(render_openshift(text, stream_name(invocation.operand), reserved)));
}

Result<ExitStatus> show_systemd_units(const Invocation& invocation, const Root& root) {
  const Node node = TRY(read_node(root, invocation.overrides));
  return deliver(invocation, TRY(render_systemd(node, TRY(decide(node)))));
}

Result<ExitStatus> show_kernel_arguments(const Invocation& invocation, const Root& root) {
  return deliver(invocation, TRY(kernel_arguments_for(invocation, TRY(read_node(root, invocation.overrides)))));
}

}  // namespace coreward
