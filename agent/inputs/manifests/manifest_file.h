#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "agent/inputs/manifests/manifest_keys.h"
#include "policy/quantity.h"
#include "topology/base/diagnostic.h"
#include "topology/base/error.h"

namespace coreward {

// The API server's limit. It also bounds our memory, because each replica has a copy of the name.
inline constexpr std::size_t kLongestName = 253;

// Reads typed values from the trees of one file, and names that file in each error and warning.
class ManifestFile {
 public:
  using Path = std::initializer_list<std::string_view>;

  ManifestFile(std::string name, Diagnostics& warnings) : name_(std::move(name)), warnings_(&warnings) {}

  Failure wrong(const TreeNode& node, std::string_view key, std::string_view cause) const;
  Result<void> refuse(const std::optional<Slip>& slip) const { return refuse_slip(slip, name_); }
  // Gives each warning once a file, because every pod of a long list may have the same mistake.
  void warn(const char* id, const Slip& slip) const;
  void warn_of_repeats(const TreeNode& node) const;
  Result<void> check_keys(const TreeNode& map, ManifestLevel level) const;

  // A missing or null child is returned as an empty node.
  Result<const TreeNode*> child(const TreeNode& parent, Path path, TreeNode::Kind kind = TreeNode::Kind::kMap) const;
  Result<const TreeNode*> list(const TreeNode& parent, Path path) const {
    return child(parent, path, TreeNode::Kind::kList);
  }
  // A missing name is returned as empty.
  Result<std::string> name_at(const TreeNode& parent, Path path) const;
  Result<std::optional<std::size_t>> count_at(const TreeNode& parent, Path path) const;
  Result<std::optional<bool>> flag_at(const TreeNode& parent, Path path) const;
  Result<std::optional<Quantity>> quantity(const TreeNode& parent, std::string_view map,
                                           std::string_view resource) const;

 private:
  std::string name_;
  Diagnostics* warnings_;
  mutable std::set<std::string> warned_;
};

}  // namespace coreward
