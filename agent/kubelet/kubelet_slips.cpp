#include "agent/kubelet/kubelet_slips.h"

#include <charconv>

#include <fmt/core.h>

#include "agent/formats/slips.h"
#include "agent/kubelet/kubelet_rules.h"
#include "agent/kubelet/setting_names.h"

namespace coreward {
namespace {

// The kubelet reads YAML 1.1, which has more words for these than JSON.
bool is_yaml_boolean(const TreeNode& value) {
  const std::string& text = value.text;
  return value.kind == TreeNode::Kind::kBare && parse_boolean(text) && text.find_first_of("01") == std::string::npos &&
         text != "t" && text != "T" && text != "f" && text != "F";
}

bool is_yaml_number(const TreeNode& value) {
  double number = 0;
  const char* const end = value.text.data() + value.text.size();
  const bool has_digit = value.text.find_first_of("0123456789") != std::string::npos;
  return value.kind == TreeNode::Kind::kBare && has_digit && std::from_chars(value.text.data(), end, number).ptr == end;
}

void check_is_text(const TreeNode& value, const std::string& file, const std::string& name, Warnings& slips) {
  if (!is_yaml_boolean(value) && !is_yaml_number(value)) return;
  slips.push_back({kKubeletWillNotStart, fmt::format("{}:{}: {}: the kubelet needs text there, and exits; write {}",
                                                     file, value.line, printable(name), in_quotes(value.text))});
}

void check_type(const TreeNode& value, const FieldRule& rule, const std::string& file, Warnings& slips) {
  if (rule.shape == Shape::kText) check_is_text(value, file, value.key, slips);
  if (rule.shape == Shape::kMap) {
    for (const TreeNode& entry : value.children)
      check_is_text(entry, file, value.key + "." + entry.key.substr(0, 80), slips);
  }
  if (rule.shape == Shape::kNodeLimits) {
    for (const TreeNode& node : value.children) {
      for (const TreeNode& entry : node.children) {
        if (entry.key == "numaNode" || entry.key == "limits") continue;
        slips.push_back(
            {kKubeletIgnoresKey, fmt::format("{}:{}: the kubelet ignores the key {}; write numaNode or limits", file,
                                             entry.line, in_quotes(entry.key))});
      }
    }
  }
  if (rule.shape == Shape::kBoolean && value.is_scalar() && !is_yaml_boolean(value)) {
    slips.push_back({kKubeletWillNotStart,
                     fmt::format("{}:{}: {}: the kubelet needs true or false there, without quotes, and exits", file,
                                 value.line, rule.name)});
  }
}

void check_feature_gates(const TreeNode& gates, const std::string& file, Warnings& slips) {
  for (const TreeNode& gate : gates.children) {
    if (!gate.is_scalar() || is_yaml_boolean(gate)) continue;
    slips.push_back(
        {kKubeletWillNotStart,
         fmt::format("{}:{}: featureGates.{}: the kubelet needs true or false there, without quotes, and exits", file,
                     gate.line, printable(gate.key.substr(0, 80)))});
  }
}

void check_unknown_key(const TreeNode& value, const std::string& file, Warnings& slips) {
  if (value.key == "featureGates") return check_feature_gates(value, file, slips);
  for (const char* const entry : {"cpu", "memory", "pid", "ephemeral-storage", "memory.available"}) {
    if (value.key != entry) continue;
    slips.push_back(
        {kKubeletIgnoresKey, fmt::format("{}:{}: the kubelet ignores {} at the top level; indent it below its map",
                                         file, value.line, entry)});
    return;
  }
  for (const FieldRule& rule : kFieldRules) {
    if (rule.name == kIgnoreEviction || (!is_slip_for(value.key, rule.name) && !is_slip_for(value.key, rule.flag)))
      continue;
    slips.push_back({kKubeletIgnoresKey, fmt::format("{}:{}: the kubelet ignores the key {}; write {}", file,
                                                     value.line, in_quotes(value.key), rule.name)});
    return;
  }
  for (const TreeNode& child : value.children) {
    if (rule_with(&FieldRule::name, child.key) == nullptr) continue;
    slips.push_back({kKubeletIgnoresKey, fmt::format("{}:{}: the kubelet ignores {} below {}; move it to the top level",
                                                     file, child.line, child.key, in_quotes(value.key))});
  }
}

}  // namespace

Warnings kubelet_slips_in(const TreeNode& document, const std::string& file) {
  Warnings slips;
  const auto report = [&](const Slip& slip) {
    slips.push_back({kKubeletIgnoresKey, fmt::format("{}:{}: {}", file, slip.line, slip.message)});
  };
  for (const TreeNode& value : document.children) {
    if (const FieldRule* const rule = rule_with(&FieldRule::name, value.key)) {
      check_type(value, *rule, file, slips);
      for (const Slip& slip : slips_in(value)) report(slip);
    } else if (const std::optional<Slip> slip = slip_in_key(value)) {
      report(*slip);
    } else {
      check_unknown_key(value, file, slips);
    }
  }
  return slips;
}

}  // namespace coreward
