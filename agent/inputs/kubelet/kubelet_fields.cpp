#include "agent/inputs/kubelet/kubelet_fields.h"

#include <iterator>
#include <set>

#include <fmt/core.h>

#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/formats/slips.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

bool sets_a_field(const TreeNode& document) {
  return std::ranges::any_of(kFieldRules, [&](const FieldRule& rule) { return document.find({rule.name}) != nullptr; });
}

// kubeadm keeps documents of other kinds in the same file.
Result<TreeNode> read_kubelet_document(const TextFile& file, Diagnostics& warnings) {
  constexpr std::string_view kHeader = "apiVersion: kubelet.config.k8s.io/v1beta1 and kind: KubeletConfiguration";
  std::vector<TreeNode> documents = TRY(read_yaml(file.text, file.name()));
  for (TreeNode& document : documents) {
    const std::string kind = document.text_at({"kind"});
    if (kind != "KubeletConfiguration" && !(kind.empty() && sets_a_field(document))) continue;
    if (kind.empty() || document.text_at({"apiVersion"}) != "kubelet.config.k8s.io/v1beta1") {
      warnings.push_back({kKubeletWillNotStart,
                          fmt::format("{}: a kubelet will refuse this file without {}; put those two lines at its top",
                                      file.name(), kHeader)});
    }
    for (const TreeNode& later : documents) {
      if (&later <= &document || !sets_a_field(later)) continue;
      warnings.push_back(
          {kKubeletIgnoresKey, fmt::format("{}:{}: the kubelet reads only the first document; remove the ---, "
                                           "and the keys that are then repeated",
                                           file.name(), later.line)});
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
  if (!list.is_list() || !std::ranges::all_of(list.children, [](const TreeNode& item) { return item.is_scalar(); })) {
    return bad_input("it must be a list of names; write it like [pods]");
  }
  std::vector<std::string> items;
  items.reserve(list.children.size());
  for (const TreeNode& item : list.children) items.emplace_back(trim(item.text));
  return items;
}

// Keeps each amount under the key "NODE:RESOURCE". A later list replaces an earlier one whole.
Result<void> read_node_limits(const TreeNode& list, KubeletField& field) {
  constexpr const char* kForm = ": write it like [{numaNode: 0, limits: {memory: 1Gi}}]";
  if (!list.is_list()) return bad_input(field.origin + kForm);
  field.entries.clear();
  for (const TreeNode& node : list.children) {
    const TreeNode* const limits = node.find({"limits"});
    if (limits == nullptr || !limits->is_map()) return bad_input(field.origin + kForm);
    const std::string id = node.find({"numaNode"}) != nullptr ? node.text_at({"numaNode"}) : "0";
    for (const TreeNode& limit : limits->children) {
      if (!field.entries.insert({id + ":" + limit.key, {limit.text, field.origin}}).second)
        return bad_input(fmt::format("{}: NUMA node {} has {} twice, which a kubelet refuses; keep one", field.origin,
                                     in_quotes(id), in_quotes(limit.key)));
    }
  }
  return {};
}

// "0:memory=1Gi,hugepages-1Gi=2Gi;1:memory=1Gi"
Result<void> add_node_limits(const KubeletFlag& flag, KubeletField& field) {
  for (const std::string_view node : split(flag.value, ';')) {
    const std::vector<std::string_view> halves = split(node, ':');
    for (const std::string_view limit : split(halves.back(), ',')) {
      const std::vector<std::string_view> pair = split(limit, '=');
      if (halves.size() != 2 || pair.size() != 2) return bad_input(flag.origin + ": write it like 0:memory=1Gi");
      field.entries[fmt::format("{}:{}", trim(halves[0]), trim(pair[0]))] = {std::string(trim(pair[1])), flag.origin};
    }
  }
  return {};
}

Result<void> add_flag_value(const KubeletFlag& flag, const FieldRule& rule, KubeletField& field) {
  field.origin = flag.origin;
  if (rule.shape == Shape::kNodeLimits) return add_node_limits(flag, field);
  if (rule.shape != Shape::kList && rule.shape != Shape::kMap && rule.shape != Shape::kGates) {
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

// A flag takes fewer spellings of a boolean than a file does.
Result<void> check_booleans_in(const KubeletFlag& flag, Shape shape) {
  if (shape != Shape::kBoolean && shape != Shape::kGates) return {};
  for (const std::string_view part : split(flag.value, ',')) {
    const std::string_view value = trim(part.substr(part.find('=') + 1));
    if (!is_go_boolean(value) && !(shape == Shape::kGates && part.empty()))
      return bad_input(fmt::format("{}: the kubelet exits on {}; write true or false", flag.origin, in_quotes(part)));
  }
  return {};
}

}  // namespace

Result<void> KubeletFields::merge_section(const TextFile& file, std::string_view key, Diagnostics& warnings) {
  const std::vector<TreeNode> documents = TRY(read_yaml(file.text, file.name()));
  for (const TreeNode& document : documents) {
    const TreeNode* const section = document.find({key});
    if (const std::optional<Slip> slip = section != nullptr ? repeated_key(*section) : std::nullopt)
      warnings.push_back({kKubeletIgnoresKey, slip->cite(file.name())});
    if (section != nullptr && section->is_map()) TRY(merge(*section, file, /*null_deletes=*/true, warnings));
  }
  return {};
}

Result<void> KubeletFields::merge_field(const TreeNode& value, const FieldRule& rule, const TextFile& file,
                                        bool null_deletes) {
  const std::string name(rule.name);
  if (value.is_null()) {
    fields_.erase(name);
    return {};
  }
  KubeletField& field = fields_[name];
  field.origin = fmt::format("{}:{}: {}", file.name(), value.line, name);
  if (rule.shape == Shape::kMap || rule.shape == Shape::kGates)
    return merge_entries(value, file.name(), null_deletes, field);
  if (rule.shape == Shape::kNodeLimits) return read_node_limits(value, field);
  if (rule.shape == Shape::kList) {
    field.items = TRY(blame(field.origin, items_of(value)));
  } else if (value.is_scalar()) {
    field.text = trim(value.text);
  } else {
    return bad_input(field.origin + ": it must be a single value; write one, not a list or a map");
  }
  return {};
}

Result<void> KubeletFields::merge(const TreeNode& document, const TextFile& file, bool null_deletes,
                                  Diagnostics& warnings) {
  warn_of_slips(document, file.name(), warnings);
  for (const TreeNode& value : document.children) {
    if (value.key.starts_with("--")) continue;
    if (is_among(kListFields, value.key) && !value.is_list() && !value.is_null())
      malformed_.push_back(
          fmt::format("{}:{}: {}: the kubelet needs a list there, and exits; write it in square brackets", file.name(),
                      value.line, value.key));
    const FieldRule* const planned = rule_with(&FieldRule::name, value.key);
    const FieldRule* const checked = checked_field_with(&FieldRule::name, value.key);
    if (planned != nullptr) TRY(merge_field(value, *planned, file, null_deletes));
    if (checked == nullptr || (planned != nullptr && planned->shape != Shape::kNumber)) continue;
    std::ranges::move(wrong_types_in(value, checked->shape, file.name()), std::back_inserter(malformed_));
    if (const Result<void> merged = merge_field(value, *checked, file, /*null_deletes=*/true); !merged)
      malformed_.push_back(merged.error().message);
  }
  return {};
}

Result<void> KubeletFields::load_config(const TextFile& file, Diagnostics& warnings) {
  const TreeNode document = TRY(read_kubelet_document(file, warnings));
  TRY(merge(document, file, /*null_deletes=*/false, warnings));
  // The kubelet adds its default thresholds only when it loads --config. Drop-ins merge into them; flags alone get
  // none.
  const KubeletField merges = get("mergeDefaultEvictionSettings");
  const bool keeps_defaults = !merges.text.empty() && TRY(blame(merges.origin, parse_boolean(merges.text)));
  if (keeps_defaults || !has("evictionHard")) {
    fields_["evictionHard"].entries.emplace("memory.available", Setting<std::string>{threshold_text(kDefaultEviction)});
  }
  return {};
}

Result<void> KubeletFields::merge_drop_ins(const std::vector<TextFile>& drop_ins, Diagnostics& warnings) {
  // The kubelet turns what it has into JSON to patch it. That leaves out an empty list, so the default comes back.
  if (get("enforceNodeAllocatable").items.empty()) fields_.erase("enforceNodeAllocatable");
  KubeletField options = get("cpuManagerPolicyOptions");
  for (const TextFile& file : drop_ins)
    TRY(merge(TRY(read_kubelet_document(file, warnings)), file, /*null_deletes=*/true, warnings));
  if (!options.entries.empty() && !has("cpuManagerPolicyOptions"))
    fields_[std::string(kClearedOptions)] = std::move(options);
  return {};
}

Result<void> KubeletFields::apply_flags(const std::vector<KubeletFlag>& flags) {
  std::set<std::string_view> replaced;
  for (const KubeletFlag& flag : flags) {
    const FieldRule* const planned = rule_with(&FieldRule::flag, flag.name);
    const FieldRule* const rule = planned != nullptr ? planned : checked_field_with(&FieldRule::flag, flag.name);
    if (rule == nullptr) continue;
    const std::string name(rule->name);
    // A flag replaces all that the files gave, and its repeats add up. Only the gates merge with those of the files.
    if (rule->shape != Shape::kGates && replaced.insert(rule->name).second) fields_.erase(name);
    if (name == "cpuManagerPolicyOptions") fields_.erase(std::string(kClearedOptions));
    Result<void> added = add_flag_value(flag, *rule, fields_[name]);
    if (planned != nullptr) TRY(added);
    if (added && planned == nullptr) added = check_booleans_in(flag, rule->shape);
    if (!added) malformed_.push_back(added.error().message);
  }
  return {};
}

FieldsByName KubeletFields::checked() const {
  FieldsByName found;
  for (const auto& field : fields_) {
    if (checked_field_with(&FieldRule::name, field.first) != nullptr) found.insert(field);
  }
  return found;
}

KubeletField KubeletFields::get(std::string_view name) const {
  const auto field = fields_.find(name);
  return field == fields_.end() ? KubeletField() : field->second;
}

}  // namespace coreward
