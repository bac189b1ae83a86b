#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "agent/config/config_files.h"
#include "topology/error.h"

namespace coreward {

// A word of a command line, and the printable name of the file to edit to change it.
struct CommandWord {
  std::string text;
  std::string file;
};

// Splits at white space, and removes quotes, backslashes and comments.
std::vector<CommandWord> command_words(std::string_view text, const std::string& file);

struct Definition {
  std::string name;
  std::string value;
  std::string file;       // printable
  bool exported = false;  // a shell takes such a line, and systemd does not
};

// Whether a line sets a variable.
bool is_assignment(std::string_view line);
// By the rules of systemd's EnvironmentFile=, under which a value needs no quotes.
Result<std::vector<Definition>> parse_assignments(const TextFile& file);

class Variables {
 public:
  void set(Definition assignment);
  // Empty if it is not set.
  std::string value_of(const std::string& name) const;

  // As in ExecStart=: a word "$NAME" becomes the words of the value, and "${NAME}" the value itself.
  Result<std::vector<CommandWord>> expand(const std::vector<CommandWord>& command) const;
  // For when no command line says which variables count: the words of all whose value starts with a flag.
  std::vector<CommandWord> flag_words() const;

 private:
  const Definition* find(std::string_view name) const;
  CommandWord substitute(const CommandWord& word, std::size_t& size) const;

  std::vector<Definition> assignments_;
  std::map<std::string, std::size_t, std::less<>> places_;
};

}  // namespace coreward
