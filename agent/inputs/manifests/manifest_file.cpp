#include "agent/inputs/manifests/manifest_file.h"

#include <fmt/core.h>

#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "topology/base/text.h"

namespace coreward {

Failure ManifestFile::wrong(const TreeNode& node, std::string_view key, std::string_view cause) const {
  return bad_input(fmt::format("{}:{}: {}: {}", name_, node.line, printable(key), cause));
}

void ManifestFile::warn(const char* id, const Slip& slip) const {
  constexpr std::size_t kMostWarnings = 100;
  if (warnings_->size() < kMostWarnings && warned_.insert(slip.message).second)
    warnings_->push_back({id, slip.cite(name_)});
}

void ManifestFile::warn_of_repeats(const TreeNode& node) const {
  if (const std::optional<Slip> slip = repeated_key(node)) warn("repeated-key", *slip);
  for (const TreeNode& inner : node.children) warn_of_repeats(inner);
}

Result<void> ManifestFile::check_keys(const TreeNode& map, ManifestLevel level) const {
  TRY(refuse(find_wrong_key(map, level)));
  if (!map.is_map()) return {};
  for (const TreeNode& entry : map.children) {
    if (const std::optional<Slip> slip = unknown_key(entry, level)) warn("unknown-key", *slip);
  }
  return {};
}

Result<const TreeNode*> ManifestFile::child(const TreeNode& parent, Path path, TreeNode::Kind kind) const {
  static const TreeNode kAbsent;
  const TreeNode* node = &parent;
  std::size_t left = path.size();
  for (const std::string_view key : path) {
    node = node->find({key});
    if (node == nullptr || node->is_null()) return &kAbsent;
    const TreeNode::Kind wanted = --left == 0 ? kind : TreeNode::Kind::kMap;
    if (node->kind != wanted)
      return wrong(*node, key, wanted == TreeNode::Kind::kList ? "it must be a list" : "it must be a map");
  }
  return node;
}

Result<std::string> ManifestFile::name_at(const TreeNode& parent, Path path) const {
  const TreeNode* node = parent.find(path);
  if (node == nullptr) return "";
  if (node->is_list() || node->is_map() || node->text.size() > kLongestName)
    return wrong(*node, node->key, fmt::format("it must be a name of at most {} characters", kLongestName));
  return node->text;
}

Result<std::optional<std::size_t>> ManifestFile::count_at(const TreeNode& parent, Path path) const {
  const TreeNode* node = parent.find(path);
  if (node == nullptr || node->is_null()) return std::nullopt;
  // Some generators write every number as a float, and kubectl takes that.
  const std::string_view text = node->text;
  const std::optional<std::size_t> count =
      parse_integer<std::size_t>(text.substr(0, text.size() - (text.ends_with(".0") ? 2 : 0)));
  if (!count) return wrong(*node, node->key, "it must be a whole number");
  return count;
}

Result<std::optional<bool>> ManifestFile::flag_at(const TreeNode& parent, Path path) const {
  const TreeNode* node = parent.find(path);
  if (node == nullptr || node->is_null()) return std::nullopt;
  const Result<bool> flag = parse_boolean(node->text);
  if (!flag) return wrong(*node, node->key, flag.error().message);
  return std::optional(*flag);
}

Result<std::optional<Quantity>> ManifestFile::quantity(const TreeNode& parent, std::string_view map,
                                                       std::string_view resource) const {
  const TreeNode* node = TRY(child(parent, {map}))->find({resource});
  if (node == nullptr || node->is_null()) return std::nullopt;
  const Result<Quantity> amount = parse_amount(node->text);
  if (!amount) return wrong(*node, fmt::format("{}.{}", map, resource), amount.error().message);
  return std::optional(*amount);
}

}  // namespace coreward
