#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace coreward {

// A value in a YAML, JSON or TOML document. Scalars stay text, so that "0.1" reaches Quantity unrounded.
struct TreeNode {
  enum class Kind {
    kNull,
    kQuoted,
    kBare,  // a number, a boolean, or a YAML string without quotes
    kList,
    kMap,
  };

  Kind kind = Kind::kNull;
  int line = 0;     // from 1; in a map, the line of the key
  std::string key;  // in a map, where no two are the same
  std::string text;
  std::vector<TreeNode> children;
  int earlier_line = 0;  // the line of an earlier entry with this key, which this one replaced; else 0

  bool is_null() const { return kind == Kind::kNull; }
  bool is_scalar() const { return kind == Kind::kQuoted || kind == Kind::kBare; }
  bool is_list() const { return kind == Kind::kList; }
  bool is_map() const { return kind == Kind::kMap; }

  // The value at the end of a path of keys, or null.
  const TreeNode* find(std::initializer_list<std::string_view> path) const;
  // The text of the scalar at that path; empty if there is none.
  std::string text_at(std::initializer_list<std::string_view> path) const;
  // Counts this node and all nodes below it.
  std::size_t count_values() const;
};

// Like `find` with one key, but ignoring case, as containerd and CRI-O do. `table` may be null.
const TreeNode* child_in_any_case(const TreeNode* table, const char* key);

// Removes repeated keys from a map's entries. The later value replaces the earlier, as in Go's decoders.
void keep_later_of_equal_keys(std::vector<TreeNode>& entries);

}  // namespace coreward
