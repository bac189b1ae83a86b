#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/inputs/formats/tree.h"
#include "topology/base/error.h"

namespace coreward {

// Parses TOML into a map whose entries are in the order of their lines. Errors start with `name` and the line.
Result<TreeNode> read_toml(std::string_view text, const std::string& name);

// The line of an error that lenient parsers refuse too, such as Go's. They take some of what `read_toml` does not.
std::optional<int> line_that_no_parser_takes(std::string_view text);

// Lines keep their numbers, so that a snapshot gives each setting the same origin as the node does.
std::string toml_without_comments(std::string_view text);

}  // namespace coreward
