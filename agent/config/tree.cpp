#include "agent/config/tree.h"

#include <algorithm>

namespace coreward {

const TreeNode* TreeNode::find(std::initializer_list<std::string_view> path) const {
  const TreeNode* node = this;
  for (const std::string_view step : path) {
    if (!node->is_map()) return nullptr;
    const auto child = std::find_if(node->children.begin(), node->children.end(),
                                    [&](const TreeNode& candidate) { return candidate.key == step; });
    if (child == node->children.end()) return nullptr;
    node = &*child;
  }
  return node;
}

std::string TreeNode::text_at(std::initializer_list<std::string_view> path) const {
  const TreeNode* const node = find(path);
  return node != nullptr ? node->text : "";
}

}  // namespace coreward
