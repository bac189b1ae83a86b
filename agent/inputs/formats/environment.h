#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "agent/inputs/formats/config_files.h"
#include "topology/base/diagnostic.h"
#include "topology/base/error.h"

namespace coreward {

// A word of a command line, and the printable name of the file to edit to change it.
struct CommandWord {
  std::string text;
  std::string file;
};

// To a shell a "#" starts a comment. To systemd it does so only at the start of a line.
enum class Hash { kStartsComment, kIsText };

// Splits at white space, and removes quotes, backslashes and comments.
std::vector<CommandWord> command_words(std::string_view text, const std::string& file,
                                       Hash hash = Hash::kStartsComment);

struct Definition {
  std::string name;
  std::string value;
  std::string file;       // printable
  bool exported = false;  // the line starts with "export", so a shell reads it and systemd does not
  std::size_t line = 0;
  bool has_comment = false;  // a # follows the quotes; `value` leaves it out, but systemd keeps it
};

// Whether a line sets a variable.
bool is_assignment(std::string_view line);
// Parses a file as systemd's EnvironmentFile= does, where a value needs no quotes:
// https://github.com/systemd/systemd/blob/main/src/basic/env-file.c
Result<std::vector<Definition>> parse_assignments(const TextFile& file, Diagnostics* warnings = nullptr);
// The names in every "$NAME" and "${NAME}".
std::vector<std::string> variables_named_in(std::string_view text);
// The warning for a line that starts with a flag, because the line before it lacks its backslash.
Diagnostic lost_line(const std::string& place, std::string_view line);

class Variables {
 public:
  void set(Definition assignment);
  const std::vector<Definition>& all() const { return assignments_; }
  // Null if it is not set.
  const Definition* find(std::string_view name) const;
  // Empty if it is not set.
  std::string value_of(const std::string& name) const;

  // As in ExecStart=: a word "$NAME" becomes the words of the value, and "${NAME}" the value itself.
  Result<std::vector<CommandWord>> expand(const std::vector<CommandWord>& command) const;
  // Collects the words of every variable that holds flags. Use it when no ExecStart= says which variables count.
  std::vector<CommandWord> flag_words() const;

 private:
  CommandWord substitute(const CommandWord& word, std::size_t& size) const;

  std::vector<Definition> assignments_;
  std::map<std::string, std::size_t, std::less<>> places_;
};

}  // namespace coreward
