#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/formats/read_yaml.h"
#include "agent/formats/slips.h"

namespace coreward {

struct JsonDocuments {
  std::vector<TreeNode> documents;
  // Where the text stops being JSON. It may still be YAML, and there are then no documents.
  std::optional<Slip> stop;
};

// For read_yaml: one value, or objects that follow one another. It fails only at a limit.
Result<JsonDocuments> read_json_documents(std::string_view text, const std::string& name, const YamlLimits& limits,
                                          KeepsChildren keeps);

}  // namespace coreward
