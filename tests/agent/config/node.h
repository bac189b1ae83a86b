#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/commands/describe.h"
#include "agent/inputs/node/config.h"
#include "support/support.h"

namespace coreward {

// Paths and their contents.
using NodeFiles = std::map<std::string, std::string>;
// Keys of `describe`, and what they hold.
using Described = std::map<std::string, std::string>;

inline Result<Config> load_node(const NodeFiles& files, const ConfigOverrides& overrides = {},
                                std::vector<std::string>* consulted = nullptr) {
  const TempTree tree;
  for (const auto& file : files) tree.write(file.first, file.second);
  return load_config(tree.root(), overrides, consulted);
}

// The values, or the origins, of the keys that `wanted` has.
inline Described described(const Config& config, const Described& wanted,
                           std::string ConfigEntry::*part = &ConfigEntry::value) {
  Described found;
  for (const ConfigEntry& entry : describe(config)) {
    if (wanted.contains(entry.key)) found[entry.key] = entry.*part;
  }
  return found;
}

inline std::string repeated(const std::string& text, std::size_t times) {
  std::string whole;
  while (times-- > 0) whole += text;
  return whole;
}

}  // namespace coreward
