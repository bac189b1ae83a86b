#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "agent/formats/spelling.h"
#include "agent/init/other_tools.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using TunedVariables = std::map<std::string, Setting<std::string>>;

// TuneD's files are INI, so spaces may surround the sign, and a value may be quoted.
Result<TunedVariables> variables_in(const TextFile& file) {
  TunedVariables variables;
  int number = 0;
  for (std::string_view line : split(file.text, '\n')) {
    const std::string place = fmt::format("{}:{}", file.name(), ++number);
    line = trim(line.substr(0, line.find('#')));
    if (line.empty() || line.starts_with(';') || line.starts_with('[')) continue;
    const std::size_t equals = line.find('=');
    if (equals == std::string_view::npos)
      return bad_input(
          fmt::format("{}: {} sets no variable; write it like isolated_cores=2-7", place, in_quotes(line)));
    const std::string name(trim(line.substr(0, equals)));
    std::string value(line.substr(equals + 1));
    std::erase_if(value, [](char letter) { return letter == '"' || letter == '\''; });
    variables[name] = {std::string(trim(value)), fmt::format("{}: {}", place, printable(name.substr(0, 100)))};
  }
  return variables;
}

// All but the first cores of each socket.
CpuSet all_but_cores_of_each_socket(const Machine& machine, int cores) {
  std::map<std::optional<int>, CpuSet> kept;
  CpuSet rest;
  for (const Cpu& cpu : machine.cpus) {
    CpuSet& of_socket = kept[cpu.socket];
    if (of_socket.size() < cores) of_socket.insert(cpu.core.value_or(cpu.id));
    if (!of_socket.contains(cpu.core.value_or(cpu.id))) rest.insert(cpu.id);
  }
  return rest;
}

// A list may leave CPUs out with "^" or "!", or be a mask.
Result<CpuSet> cpus_in(const TunedVariables& variables, std::string_view value, const Machine& machine) {
  constexpr std::string_view kCalculated = "${f:calc_isolated_cores";
  if (value.starts_with("${") && value.ends_with('}')) {
    const auto other = variables.find(std::string(value.substr(2, value.size() - 3)));
    if (other != variables.end()) value = other->second.value;
  }
  if (value.starts_with(kCalculated) && value.ends_with('}')) {
    const std::string_view argument = value.substr(kCalculated.size(), value.size() - kCalculated.size() - 1);
    if (const std::optional<int> cores = argument.empty() ? 1 : parse_integer<int>(argument.substr(1)))
      return all_but_cores_of_each_socket(machine, *cores);
  }
  if (value.find('$') != std::string_view::npos)
    return bad_input("only TuneD can work out " + in_quotes(value) + "; write the list of CPUs in its place");
  if (value.starts_with("0x")) return CpuSet::parse_mask(value.substr(2));
  CpuSet listed;
  CpuSet left_out;
  for (std::string_view part : split(value, ',')) {
    part = trim(part);
    const bool excludes = part.starts_with('^') || part.starts_with('!');
    (excludes ? left_out : listed) |= TRY(CpuSet::parse(part.substr(excludes ? 1 : 0)));
  }
  return listed - left_out;
}

}  // namespace

Result<Intent> read_tuned_variables(const TextFile& file, const Machine& machine) {
  const TunedVariables variables = TRY(variables_in(file));
  const auto isolated = variables.find("isolated_cores");
  if (isolated == variables.end() || isolated->second.value.empty()) {
    return bad_input(file.name() +
                     ": it sets no isolated_cores, and is no PerformanceProfile; give TuneD's "
                     "cpu-partitioning-variables.conf, with a line like isolated_cores=2-7");
  }
  const auto& [list, origin] = isolated->second;
  Intent intent{.low_latency = true,
                .housekeeping_is_reserved =
                    "As under TuneD, the kernel's work goes only to the CPUs that are not in isolated_cores."};
  intent.tickless = TRY(blame(origin, cpus_in(variables, list, machine)));
  if (const CpuSet absent = intent.tickless - machine.present; !absent.empty())
    return bad_input(fmt::format("{}: this machine has no CPU {}; run this on the node, or with --root on its snapshot",
                                 origin, absent.str()));
  const CpuSet rest = machine.online - intent.tickless - machine.isolated();
  if (rest.empty() || intent.tickless.empty())
    return bad_input(fmt::format("{}: it leaves {} no CPU; list some of {}", origin, rest.empty() ? "the host" : "pods",
                                 machine.online.str()));
  intent.reserved = {rest,
                     fmt::format("These are the CPUs that TuneD's isolated_cores, {}, leaves.", intent.tickless.str())};
  for (const auto& [name, variable] : variables) {
    if (name == "no_balance_cores") {
      intent.unbalanced = TRY(blame(variable.origin, cpus_in(variables, variable.value, machine)));
    } else if (name != "isolated_cores" && list != "${" + name + "}") {
      intent.not_carried_over.push_back(variable.origin + ": coreward has no such setting");
    }
  }
  intent.not_carried_over.emplace_back(
      "the profile's governor, idle states and other sysctls: keep TuneD's network-latency profile for those. "
      "coreward moves no interrupt while cpu-partitioning is active");
  return intent;
}

}  // namespace coreward
