#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/formats/slips.h"

namespace coreward {

struct JsonDocuments {
  std::vector<TreeNode> documents;
  // Set if the text is not valid JSON. `documents` is then empty, and the text may still be YAML.
  std::optional<Slip> stop;
};

// Parses one JSON value, or several objects in a row, for read_yaml. Only a passed limit is returned as an error.
Result<JsonDocuments> read_json_documents(std::string_view text, const std::string& name, const YamlLimits& limits,
                                          KeepsChildren keeps);

// For JSON with a comment or a trailing comma, which only the YAML parser reads. JSON escapes a character beyond U+FFFF
// as a surrogate pair, such as \ud83d\ude00, which YAML refuses. This puts the character itself in its place.
std::string decode_surrogate_pairs(std::string_view text);

}  // namespace coreward
