#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/inputs/formats/tree.h"
#include "policy/settings.h"

// The table of our TOML's keys. The man page, the commented example and the JSON Schema are generated from it.
namespace coreward {

struct ValueForm {
  const char* name;  // "boolean", "count", "cpus", "quantity", "text" or "texts"
  std::vector<std::string_view> choices{};
};

struct KeyHelp {
  const char* example;  // as TOML
  const char* text;     // a sentence a line; it says the default only if that depends on the node
};

struct Key {
  std::string name;
  std::function<Result<void>(const TreeNode& value, const std::string& origin)> read;
  std::function<Setting<std::string>()> show;
  ValueForm (*form)();
  KeyHelp help;
};

// Every key, bound to its place in `own`.
std::vector<Key> keys_of(OwnSettings& own);

}  // namespace coreward
