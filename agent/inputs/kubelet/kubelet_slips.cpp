#include <charconv>

#include <fmt/core.h>

#include "agent/inputs/formats/slips.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/kubelet/kubelet_fields.h"

namespace coreward {
namespace {

// The kubelet reads YAML 1.1, where yes, no, on and off are booleans too, but 0, 1, t and f are not.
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

struct SlipFinder {
  const std::string& file;
  Diagnostics& warnings;

  void warn(const char* id, int line, const std::string& message) const {
    warnings.push_back({id, fmt::format("{}:{}: {}", file, line, message)});
  }

  void check_is_text(const TreeNode& value, const std::string& name) const {
    if (!is_yaml_boolean(value) && !is_yaml_number(value)) return;
    warn(kKubeletWillNotStart, value.line,
         printable(name) + ": the kubelet needs text there, and exits; write " + in_quotes(value.text));
  }

  void check_is_boolean(const TreeNode& value, const std::string& name) const {
    if (!value.is_scalar() || is_yaml_boolean(value)) return;
    warn(kKubeletWillNotStart, value.line,
         printable(name) + ": the kubelet needs true or false there, without quotes, and exits");
  }

  void check_field(const TreeNode& value, Shape shape) const {
    if (shape == Shape::kText) check_is_text(value, value.key);
    if (shape == Shape::kBoolean) check_is_boolean(value, value.key);
    for (const TreeNode& child : value.children) {
      if (shape == Shape::kMap) check_is_text(child, value.key + "." + child.key.substr(0, 80));
      for (const TreeNode& entry : child.children) {
        if (shape != Shape::kNodeLimits || entry.key == "numaNode" || entry.key == "limits") continue;
        warn(kKubeletIgnoresKey, entry.line,
             "the kubelet ignores the key " + in_quotes(entry.key) + "; write numaNode or limits");
      }
    }
    for (const Slip& slip : slips_in(value)) warn(kKubeletIgnoresKey, slip.line, slip.message);
  }

  void check_unknown_key(const TreeNode& value) const {
    if (const std::optional<Slip> slip = slip_in_key(value)) return warn(kKubeletIgnoresKey, slip->line, slip->message);
    if (is_among(std::array{"cpu", "memory", "pid", "ephemeral-storage", "memory.available"}, value.key)) {
      return warn(kKubeletIgnoresKey, value.line,
                  "the kubelet ignores " + value.key + " at the top level; indent it below its map");
    }
    for (const FieldRule& rule : kFieldRules) {
      if (rule.name != kIgnoreEviction && (is_slip_for(value.key, rule.name) || is_slip_for(value.key, rule.flag))) {
        return warn(kKubeletIgnoresKey, value.line,
                    fmt::format("the kubelet ignores the key {}; write {}", in_quotes(value.key), rule.name));
      }
    }
    for (const TreeNode& child : value.children) {
      if (rule_with(&FieldRule::name, child.key) == nullptr) continue;
      warn(kKubeletIgnoresKey, child.line,
           fmt::format("the kubelet ignores {} below {}; move it to the top level", child.key, in_quotes(value.key)));
    }
  }
};

}  // namespace

std::vector<std::string> wrong_types_in(const TreeNode& value, Shape shape, const std::string& file) {
  Diagnostics slips;
  const SlipFinder finder{file, slips};
  finder.check_field(value, shape);
  if (shape == Shape::kNumber && value.kind == TreeNode::Kind::kQuoted)
    finder.warn(kKubeletWillNotStart, value.line,
                value.key + ": the kubelet needs a number there, and exits; write it without quotes");
  // Any other bare number is no duration anyway.
  if (shape == Shape::kDuration && value.kind == TreeNode::Kind::kBare && value.text == "0")
    finder.warn(kKubeletWillNotStart, value.line, value.key + ": the kubelet needs a unit there, and exits; write 0s");
  std::vector<std::string> messages;
  for (Diagnostic& slip : slips) {
    if (slip.id == kKubeletWillNotStart) messages.push_back(std::move(slip.message));
  }
  return messages;
}

void warn_of_slips(const TreeNode& document, const std::string& file, Diagnostics& warnings) {
  const SlipFinder finder{file, warnings};
  for (const TreeNode& value : document.children) {
    if (const FieldRule* const rule = rule_with(&FieldRule::name, value.key)) {
      finder.check_field(value, rule->shape);
    } else if (value.key == "featureGates") {
      for (const TreeNode& gate : value.children)
        finder.check_is_boolean(gate, "featureGates." + gate.key.substr(0, 80));
    } else {
      finder.check_unknown_key(value);
    }
  }
}

}  // namespace coreward
