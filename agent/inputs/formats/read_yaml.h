#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "agent/inputs/formats/tree.h"
#include "topology/base/error.h"

namespace coreward {

// The limits apply to all documents together, with their aliases expanded.
struct YamlLimits {
  std::size_t bytes = std::size_t{1} << 20;
  std::size_t depth = 64;
  std::size_t values = 100'000;  // keys count too
  // The most entries in one list or map, and the most documents and anchors. A growing vector briefly triples in size.
  static constexpr std::size_t kEntries = 100'000;

  std::string too_deep() const;
  std::string too_many_values() const;
  static std::string too_many_entries();
};

// Called for each entry that is a list or a map, innermost first. False drops its children, to save memory.
using KeepsChildren = bool (*)(const TreeNode& entry);

// Parses YAML or JSON into its documents, without the empty ones. Aliases and merge keys are resolved. A repeated key
// takes the later value, and has `earlier_line` set. Errors start with `name` and the line.
Result<std::vector<TreeNode>> read_yaml(std::string_view bytes, const std::string& name, const YamlLimits& limits = {},
                                        KeepsChildren keeps = nullptr);
// The same for Kubernetes objects that a tool may have printed, with its own messages around them.
Result<std::vector<TreeNode>> read_printed_objects(std::string_view bytes, const std::string& name,
                                                   const YamlLimits& limits = {}, KeepsChildren keeps = nullptr);

}  // namespace coreward
