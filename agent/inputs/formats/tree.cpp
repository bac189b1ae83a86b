#include "agent/inputs/formats/tree.h"

#include <algorithm>
#include <map>

#include <strings.h>

namespace coreward {

const TreeNode* TreeNode::find(std::initializer_list<std::string_view> path) const {
  const TreeNode* node = this;
  for (const std::string_view step : path) {
    if (!node->is_map()) return nullptr;
    const auto child = std::ranges::find(node->children, step, &TreeNode::key);
    if (child == node->children.end()) return nullptr;
    node = &*child;
  }
  return node;
}

std::string TreeNode::text_at(std::initializer_list<std::string_view> path) const {
  const TreeNode* const node = find(path);
  return node != nullptr ? node->text : "";
}

std::size_t TreeNode::count_values() const {
  std::size_t count = 1;
  for (const TreeNode& child : children) count += child.count_values();
  return count;
}

const TreeNode* child_in_any_case(const TreeNode* table, const char* key) {
  if (table == nullptr) return nullptr;
  const auto found = std::ranges::find_if(
      table->children, [&](const TreeNode& child) { return ::strcasecmp(child.key.c_str(), key) == 0; });
  return found == table->children.end() ? nullptr : &*found;
}

void keep_later_of_equal_keys(std::vector<TreeNode>& entries) {
  // Sorted keys, as kubectl prints them, cannot repeat, which saves building the index.
  const auto out_of_order = [](const TreeNode& a, const TreeNode& b) { return a.key >= b.key; };
  if (std::adjacent_find(entries.begin(), entries.end(), out_of_order) == entries.end()) return;
  std::map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const auto [place, is_new] = places.try_emplace(entries[i].key, places.size());
    if (!is_new) entries[i].earlier_line = entries[place->second].line;
    if (place->second != i) entries[place->second] = std::move(entries[i]);
  }
  entries.resize(places.size());
}

}  // namespace coreward
