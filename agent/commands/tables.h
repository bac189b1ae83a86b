#pragma once

#include <string>

#include <CLI/CLI.hpp>

namespace coreward {

// The commands and the settings as JSON, from which packaging/generate.py writes the completions, the man pages, the
// commented TOML and its schema.
std::string describe_tables(const CLI::App& app);

}  // namespace coreward
