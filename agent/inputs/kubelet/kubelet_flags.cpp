#include "agent/inputs/kubelet/kubelet_flags.h"

#include <algorithm>

#include <fmt/core.h>

#include "agent/inputs/formats/slips.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/kubelet/kubelet_fields.h"
#include "policy/kubelet/releases.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::array<std::string_view, 3> kPathFlags{"--config", "--config-dir", "--root-dir"};

// The kubelet takes an underscore for a dash.
std::string flag_name_in(std::string_view word) {
  std::string name(word.substr(0, word.find('=')));
  std::replace(name.begin(), name.end(), '_', '-');
  return name;
}

bool is_known_flag(std::string_view name) {
  return rule_with(&FieldRule::flag, name) != nullptr || is_among(kPathFlags, name);
}

// Finds the flag that `name` misspells, among those that we use. No other flag of the kubelet is that close to one.
std::optional<std::string_view> flag_meant_by(std::string_view name) {
  if (is_known_flag(name)) return std::nullopt;
  for (const FieldRule& rule : kFieldRules) {
    if (!rule.flag.empty() && (is_slip_for(name, rule.flag) || is_slip_for(name, rule.name))) return rule.flag;
  }
  for (const std::string_view flag : kPathFlags) {
    if (is_slip_for(name, flag)) return flag;
  }
  return std::nullopt;
}

// A flag that we use which starts in the middle of `word`, because the space before it is missing.
std::optional<std::string_view> flag_glued_into(std::string_view word) {
  for (const FieldRule& rule : kFieldRules) {
    if (!rule.flag.empty() && word.find(std::string(rule.flag) + "=", 1) != std::string_view::npos) return rule.flag;
  }
  return std::nullopt;
}

// `before` is the previous word. Messages quote only the values of flags that we use, since others may be secret.
std::optional<std::string> slip_in(const std::string& word, const std::string& before) {
  const std::string name = flag_name_in(word);
  const std::string flag = flag_name_in(before);
  if (const std::optional<std::string> pasted = pasted_character_in(word)) {
    return fmt::format(
        "{} has {}", word.starts_with('-') || flag_meant_by(name) ? "the flag " + in_quotes(name) : "a word", *pasted);
  }
  if (word.starts_with('-')) {
    if (const std::optional<std::string_view> meant = flag_meant_by(name))
      return fmt::format("the kubelet has no flag {}, and exits; write {}", in_quotes(name), *meant);
    if (const std::optional<std::string_view> glued = flag_glued_into(word))
      return fmt::format("{} is part of the value of {}; put a space before it", *glued, in_quotes(name));
    return std::nullopt;
  }
  if (before.starts_with('-') && before != "--" && !has_part(before, '=')) {
    if (word != "true" && word != "false") return std::nullopt;
    return fmt::format("{} stands alone, and the kubelet exits on that; write {}={}", word, printable(flag), word);
  }
  return fmt::format(
      "{} stands alone among the flags, and the kubelet exits on that; remove the space before it, or "
      "start it with --",
      flag_meant_by(name)     ? in_quotes(name)
      : is_known_flag(flag)   ? in_quotes(word)
      : flag.starts_with('-') ? "the word after " + in_quotes(flag)
                              : "a word");
}

// The labels that the kubelet may refuse. The others, and all values, are the operator's own business, so a value is
// left out, or is "?" if it is not valid. One with a variable or a specifier of systemd's cannot be judged.
std::string doubtful_labels_in(std::string_view labels) {
  std::string kept;
  for (const std::string_view label : split(labels, ',')) {
    const std::string_view key = label.substr(0, label.find('='));
    if (label.find_first_of("$%") != std::string_view::npos) continue;
    if (key != label && !is_label_value(trim(label.substr(key.size() + 1)))) {
      kept.append(key).append("=?,");
    } else if (has_part(key, "kubernetes.io/") || has_part(key, "k8s.io/")) {
      kept.append(key).append("=,");
    }
  }
  return kept;
}

std::vector<KubeletFlag> checked_flags_in(const std::vector<CommandWord>& arguments) {
  std::vector<KubeletFlag> flags;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (!word->text.starts_with("--")) continue;
    const std::string name = flag_name_in(word->text);
    const FieldRule* const rule = checked_field_with(&FieldRule::flag, name);
    if (rule == nullptr || is_known_flag(name)) continue;
    std::string value = "true";
    if (word->text.size() > name.size()) {
      value = word->text.substr(name.size() + 1);
    } else if (rule->shape != Shape::kBoolean) {
      value = word + 1 != arguments.end() ? (word + 1)->text : "";
    } else if (word + 1 != arguments.end() && (word + 1)->text == "false") {
      // `slip_in` names the missing "=". Judging the opposite of what was meant would give harmful advice.
      value = "false";
    }
    // The next flag may be secret, and is no value that anybody meant.
    if (value.starts_with("--")) value = "--";
    flags.push_back({.name = name,
                     .value = name == "--node-labels" ? doubtful_labels_in(value) : value,
                     .origin = fmt::format("{}: {}", word->file, name)});
  }
  return flags;
}

}  // namespace

std::vector<Setting<std::string>> flag_names_in(const std::vector<CommandWord>& arguments) {
  std::vector<Setting<std::string>> names;
  for (const auto& [word, file] : arguments) {
    if (word == "--" || word.starts_with('#')) break;
    if (!word.starts_with("--")) continue;
    // Where a space stands for the "=", the rest is a value, which may be secret.
    std::string name = flag_name_in(word);
    name = name.substr(0, std::min(name.find(' '), std::size_t{80}));
    if (is_kubelet_flag(name) || !slip_in(word, ""))
      names.push_back({printable(name), fmt::format("{}: {}", file, printable(name))});
  }
  return names;
}

Result<KubeletFlags> parse_kubelet_flags(const std::vector<CommandWord>& arguments,
                                         const std::string& working_directory) {
  KubeletFlags flags;
  // The value of an unknown flag is passed over like any unknown word, so we need not know which flags take one.
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (!word->text.starts_with("--")) continue;
    const std::size_t equals = word->text.find('=');
    const std::string name = flag_name_in(word->text);
    const FieldRule* const rule = rule_with(&FieldRule::flag, name);
    if (!is_known_flag(name)) continue;

    const std::string origin = fmt::format("{}: {}", word->file, name);
    const auto next = word + 1;
    const bool value_follows = next != arguments.end() && !next->text.starts_with("--");
    std::string value = "true";
    if (equals != std::string::npos) {
      value = word->text.substr(equals + 1);
    } else if (rule == nullptr || rule->shape != Shape::kBoolean) {
      if (!value_follows) return bad_input(fmt::format("{}: it has no value; write {}=VALUE", origin, name));
      value = (++word)->text;
    } else if (value_follows && parse_boolean(next->text)) {
      return bad_input(
          fmt::format("{}: a boolean takes no value after a space; write {}={}", origin, name, trim(next->text)));
    }

    // Checked here, because the value's own parser would cite the next flag that a pasted space has joined to it.
    if (const std::optional<std::string> pasted = pasted_character_in(value); pasted && rule != nullptr)
      return bad_input(fmt::format("{}: it has {}", origin, *pasted));
    if (rule != nullptr) {
      flags.settings.push_back({.name = name, .value = value, .origin = origin});
      continue;
    }
    MaybeSetting<std::string>& path = name == "--config"     ? flags.config
                                      : name == "--root-dir" ? flags.root_dir
                                                             : flags.config_dir;
    path.reset();
    if (!value.empty()) path = Setting<std::string>{path_from(working_directory, value), origin};
  }
  flags.checked = checked_flags_in(arguments);
  return flags;
}

void warn_of_slips(const std::vector<CommandWord>& arguments, Diagnostics& warnings) {
  std::string before;
  for (const auto& [word, file] : arguments) {
    // One slip can put all the later words out of step, so only the first is named.
    if (const std::optional<std::string> slip = word.empty() ? std::nullopt : slip_in(word, before))
      return warnings.push_back({kKubeletWillNotStart, fmt::format("{}: {}", file, *slip)});
    before = word;
  }
}

}  // namespace coreward
