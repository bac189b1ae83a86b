#pragma once

#include <algorithm>

#include <strings.h>

#include "agent/formats/tree.h"

namespace coreward {

// containerd and CRI-O match the keys of their structures in any case. `table` may be null.
inline const TreeNode* child_in_any_case(const TreeNode* table, const char* key) {
  if (table == nullptr) return nullptr;
  const auto found = std::find_if(table->children.begin(), table->children.end(),
                                  [&](const TreeNode& child) { return ::strcasecmp(child.key.c_str(), key) == 0; });
  return found == table->children.end() ? nullptr : &*found;
}

}  // namespace coreward
