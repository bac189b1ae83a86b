#include "agent/commands/init/tuned_values.h"

#include <algorithm>
#include <optional>
#include <vector>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

// Despite its name, calc_isolated_cores counts logical CPUs: it leaves out the lowest of each package.
CpuSet all_but_lowest_of_each_package(const Machine& machine, unsigned count) {
  std::map<std::optional<int>, unsigned> seen;
  CpuSet rest;
  for (const Cpu& cpu : machine.cpus) {
    if (++seen[cpu.raw_package_id ? cpu.raw_package_id : cpu.socket] > count) rest.insert(cpu.id);
  }
  return rest;
}

Result<CpuSet> parse_hex(std::string digits) {
  std::erase(digits, ',');
  if (digits.starts_with("0x") || digits.starts_with("0X")) digits.erase(0, 2);
  // The kernel's form has a comma before every eighth digit from the right.
  std::string mask;
  for (std::size_t at = 0; at < digits.size(); ++at) {
    if (at > 0 && (digits.size() - at) % 8 == 0) mask += ',';
    mask += digits[at];
  }
  return CpuSet::parse_mask(mask);
}

}  // namespace

Result<CpuSet> parse_tuned_cpus(std::string_view list) {
  std::string text(list);
  std::erase_if(text, [](char letter) { return letter == '"' || letter == '\''; });
  CpuSet listed;
  CpuSet left_out;
  const std::vector<std::string_view> parts = split(text, ',');
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::string_view part = trim(parts[i]);
    if (part.starts_with("0x") || part.starts_with("0X")) {
      std::string digits;
      while (i < parts.size() && !trim(parts[i]).empty()) digits += trim(parts[i++]);
      listed |= TRY(parse_hex(digits));
    } else {
      const bool excludes = part.starts_with('^') || part.starts_with('!');
      (excludes ? left_out : listed) |= TRY(CpuSet::parse(part.substr(excludes ? 1 : 0)));
    }
  }
  return listed - left_out;
}

void TunedValues::set(const std::string& name, std::string_view value) {
  variables_.insert_or_assign(name, expand(value));
}

Result<std::string> TunedValues::expand(std::string_view value) {
  constexpr std::size_t kMostExpandedBytes = std::size_t{1} << 20;
  std::string text;
  std::vector<std::size_t> starts;  // of the references that are open
  for (const char next : value) {
    if (next == '{' && text.ends_with('$')) starts.push_back(text.size() - 1);
    if (next != '}' || starts.empty()) {
      text += next;
      continue;
    }
    if (expanded_bytes_ > kMostExpandedBytes)
      return bad_input("with their variables expanded, the values pass the limit of 1MiB; shorten them");
    const std::string result = TRY(evaluate(std::string_view(text).substr(starts.back() + 2)));
    expanded_bytes_ += result.size();
    text.replace(starts.back(), std::string::npos, result);
    starts.pop_back();
  }
  if (!starts.empty()) return bad_input(in_quotes(value) + " lacks a closing brace; add it");
  return text;
}

Result<std::string> TunedValues::evaluate(std::string_view reference) {
  if (reference.starts_with("f:")) {
    reference.remove_prefix(2);
    const std::string_view function = reference.substr(0, reference.find(':'));
    return call(function, std::string(reference.substr(std::min(reference.size(), function.size() + 1))));
  }
  const auto variable = variables_.find(std::string(reference));
  if (variable == variables_.end())
    return bad_input(fmt::format("no earlier line sets the variable {}; set it above this one", in_quotes(reference)));
  used_.insert(variable->first);
  return variable->second;
}

Result<std::string> TunedValues::call(std::string_view function, std::string arguments) {
  if (function == "calc_isolated_cores") {
    const std::optional<unsigned> count = arguments.empty() ? 1U : parse_integer<unsigned>(arguments);
    if (!count) return bad_input(in_quotes(arguments) + " is no number of CPUs; write ${f:calc_isolated_cores:1}");
    has_counted_cpus_ = true;
    return all_but_lowest_of_each_package(machine_, *count).str();
  }
  if (function == "hex2cpulist") return TRY(parse_hex(std::string(trim(arguments)))).str();
  if (function == "strip") {
    std::erase(arguments, ':');
    return std::string(trim(arguments));
  }
  // Each of the others takes any number of lists.
  std::string lists;
  for (const std::string_view list : split(arguments, ':')) lists.append(list).append(",,");
  const CpuSet cpus = TRY(parse_tuned_cpus(function.starts_with("cpulist") ? lists : ""));
  if (function == "cpulist_pack" || function == "cpulist_unpack") return cpus.str();
  if (function == "cpulist_invert") return (machine_.online - cpus).str();
  if (function == "cpulist_online") return (machine_.online & cpus).str();
  if (function == "cpulist_present") return (machine_.present & cpus).str();
  if (function == "cpulist2hex") return cpus.mask();
  if (function == "cpulist2hex_invert") return (machine_.online - cpus).mask();
  return bad_input(
      fmt::format("only TuneD can work out its function {}; write the list of CPUs in its place", in_quotes(function)));
}

}  // namespace coreward
