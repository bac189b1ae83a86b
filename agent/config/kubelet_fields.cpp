#include "agent/config/kubelet_fields.h"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/core.h>

#include "agent/config/read_yaml.h"
#include "agent/config/spelling.h"
#include "topology/text.h"

namespace coreward {
namespace {

enum class Shape { kText, kBoolean, kList, kMap };

struct FieldRule {
  std::string_view name;
  std::string_view flag;
  Shape shape;
  char separator = '=';  // between key and value, in the flag of a map
};

constexpr std::array kRules{
    FieldRule{"cgroupsPerQOS", "--cgroups-per-qos", Shape::kBoolean},
    FieldRule{"cgroupRoot", "--cgroup-root", Shape::kText},
    FieldRule{"cgroupDriver", "--cgroup-driver", Shape::kText},
    FieldRule{"enforceNodeAllocatable", "--enforce-node-allocatable", Shape::kList},
    FieldRule{"kubeReserved", "--kube-reserved", Shape::kMap},
    FieldRule{"kubeReservedCgroup", "--kube-reserved-cgroup", Shape::kText},
    FieldRule{"systemReserved", "--system-reserved", Shape::kMap},
    FieldRule{"systemReservedCgroup", "--system-reserved-cgroup", Shape::kText},
    FieldRule{"reservedSystemCPUs", "--reserved-cpus", Shape::kText},
    FieldRule{"evictionHard", "--eviction-hard", Shape::kMap, '<'},
    FieldRule{"mergeDefaultEvictionSettings", "", Shape::kBoolean},
    FieldRule{kIgnoreEviction, kIgnoreEviction, Shape::kBoolean},
    FieldRule{"cpuManagerPolicy", "--cpu-manager-policy", Shape::kText},
    FieldRule{"cpuManagerPolicyOptions", "--cpu-manager-policy-options", Shape::kMap},
    FieldRule{"topologyManagerPolicy", "--topology-manager-policy", Shape::kText},
    FieldRule{"topologyManagerScope", "--topology-manager-scope", Shape::kText},
    FieldRule{"containerRuntimeEndpoint", "--container-runtime-endpoint", Shape::kText},
};

const FieldRule* rule_with(std::string_view FieldRule::*column, std::string_view wanted) {
  const auto* const rule =
      std::find_if(kRules.begin(), kRules.end(), [&](const FieldRule& row) { return row.*column == wanted; });
  return rule == kRules.end() ? nullptr : rule;
}

bool sets_a_field(const TreeNode& document) {
  return std::any_of(kRules.begin(), kRules.end(),
                     [&](const FieldRule& rule) { return document.find({rule.name}) != nullptr; });
}

// kubeadm keeps documents of other kinds in the same file.
Result<TreeNode> read_kubelet_document(const TextFile& file, std::vector<std::string>& warnings) {
  constexpr std::string_view kHeader = "apiVersion: kubelet.config.k8s.io/v1beta1 and kind: KubeletConfiguration";
  std::vector<TreeNode> documents = TRY(read_yaml(file.text, file.name()));
  for (TreeNode& document : documents) {
    const std::string kind = document.text_at({"kind"});
    if (kind != "KubeletConfiguration" && !(kind.empty() && sets_a_field(document))) continue;
    if (kind.empty() || !document.text_at({"apiVersion"}).starts_with("kubelet.config.k8s.io/")) {
      warnings.push_back(fmt::format("{}: a kubelet will refuse this file without {}", file.name(), kHeader));
    }
    return std::move(document);
  }
  const std::string kind = documents.empty() ? "" : documents.front().text_at({"kind"});
  const std::string found = kind.empty() ? "it holds no kubelet configuration" : "its kind is " + in_quotes(kind);
  return bad_input(fmt::format("{}: {}; it needs {}", file.name(), found, kHeader));
}

Result<void> merge_entries(const TreeNode& map, const std::string& file, bool null_deletes, KubeletField& field) {
  if (!map.is_map())
    return bad_input(field.origin + ": it must be a map; write a \"key: value\" on each line below it");
  for (const TreeNode& entry : map.children) {
    const std::string origin =
        fmt::format("{}:{}: {}.{}", file, entry.line, map.key, printable(entry.key.substr(0, 80)));
    if (entry.is_null() && null_deletes) {
      field.entries.erase(entry.key);
    } else if (entry.is_scalar()) {
      field.entries[entry.key] = {std::string(trim(entry.text)), origin};
    } else {
      return bad_input(origin + ": it needs a single value; write one, or remove the key");
    }
  }
  return {};
}

Result<std::vector<std::string>> items_of(const TreeNode& list) {
  if (!list.is_list() ||
      !std::all_of(list.children.begin(), list.children.end(), [](const TreeNode& item) { return item.is_scalar(); })) {
    return bad_input("it must be a list of names; write it like [pods]");
  }
  std::vector<std::string> items;
  for (const TreeNode& item : list.children) items.emplace_back(trim(item.text));
  return items;
}

Result<void> add_flag_value(const KubeletFlag& flag, const FieldRule& rule, KubeletField& field) {
  field.origin = flag.origin;
  if (rule.shape == Shape::kText || rule.shape == Shape::kBoolean) {
    field.text = trim(flag.value);
    return {};
  }
  for (const std::string_view part : split(flag.value, ',')) {
    if (trim(part).empty()) continue;
    if (rule.shape == Shape::kList) {
      field.items.emplace_back(trim(part));
      continue;
    }
    const std::size_t separator = part.find(rule.separator);
    if (separator == std::string_view::npos) {
      return bad_input(fmt::format("{0}: {1} has no \"{2}\"; write key{2}value, with commas between the pairs",
                                   flag.origin, in_quotes(part), rule.separator));
    }
    const std::string key(trim(part.substr(0, separator)));
    field.entries[key] = {std::string(trim(part.substr(separator + 1))),
                          fmt::format("{} {}", flag.origin, printable(key.substr(0, 80)))};
  }
  return {};
}

}  // namespace

Result<KubeletFlags> parse_kubelet_flags(const std::vector<CommandWord>& arguments,
                                         const std::string& working_directory) {
  KubeletFlags flags;
  // The value of an unknown flag is passed over like any unknown word, so we need not know which flags take one.
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (!word->text.starts_with("--")) continue;
    const std::size_t equals = word->text.find('=');
    std::string name = word->text.substr(0, equals);
    std::replace(name.begin(), name.end(), '_', '-');
    const FieldRule* const rule = rule_with(&FieldRule::flag, name);
    if (rule == nullptr && name != "--config" && name != "--config-dir" && name != "--root-dir") continue;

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

    if (rule != nullptr) {
      flags.settings.push_back({name, value, origin});
      continue;
    }
    MaybeSetting<std::string>& path = name == "--config"     ? flags.config
                                      : name == "--root-dir" ? flags.root_dir
                                                             : flags.config_dir;
    path.reset();
    if (!value.empty()) path = Setting<std::string>{path_from(working_directory, value), origin};
  }
  return flags;
}

Result<void> KubeletFields::merge(const TextFile& file, bool null_deletes, std::vector<std::string>& warnings) {
  const TreeNode document = TRY(read_kubelet_document(file, warnings));
  for (const TreeNode& value : document.children) {
    const FieldRule* const rule = rule_with(&FieldRule::name, value.key);
    if (rule == nullptr || rule->name == kIgnoreEviction) continue;
    if (value.is_null()) {
      fields_.erase(rule->name);
      continue;
    }
    KubeletField& field = fields_[rule->name];
    field.origin = fmt::format("{}:{}: {}", file.name(), value.line, rule->name);
    if (rule->shape == Shape::kMap) {
      TRY(merge_entries(value, file.name(), null_deletes, field));
    } else if (rule->shape == Shape::kList) {
      field.items = TRY(blame(field.origin, items_of(value)));
    } else if (value.is_scalar()) {
      field.text = trim(value.text);
    } else {
      return bad_input(field.origin + ": it must be a single value; write one, not a list or a map");
    }
  }
  return {};
}

Result<void> KubeletFields::load_config(const TextFile& file, std::vector<std::string>& warnings) {
  TRY(merge(file, false, warnings));
  // The default thresholds come with this file alone: a drop-in merges into them, and without the file there are none.
  const KubeletField merges = get("mergeDefaultEvictionSettings");
  const bool keeps_defaults = !merges.text.empty() && TRY(blame(merges.origin, parse_boolean(merges.text)));
  if (keeps_defaults || !has("evictionHard")) {
    fields_["evictionHard"].entries.emplace("memory.available", Setting<std::string>{threshold_text(kDefaultEviction)});
  }
  return {};
}

void KubeletFields::begin_drop_ins() {
  // The kubelet turns what it has into JSON to patch it. That leaves out an empty list, so the default comes back.
  if (get("enforceNodeAllocatable").items.empty()) fields_.erase("enforceNodeAllocatable");
}

Result<void> KubeletFields::merge_drop_in(const TextFile& file, std::vector<std::string>& warnings) {
  return merge(file, true, warnings);
}

Result<void> KubeletFields::apply_flags(const std::vector<KubeletFlag>& flags) {
  std::set<std::string_view> replaced;
  for (const KubeletFlag& flag : flags) {
    const FieldRule* const rule = rule_with(&FieldRule::flag, flag.name);
    if (rule == nullptr) continue;
    // A flag replaces all that the files gave, and its repeats add up.
    if (replaced.insert(rule->name).second) fields_.erase(rule->name);
    TRY(add_flag_value(flag, *rule, fields_[rule->name]));
  }
  return {};
}

KubeletField KubeletFields::get(std::string_view name) const {
  const auto field = fields_.find(name);
  return field == fields_.end() ? KubeletField() : field->second;
}

}  // namespace coreward
