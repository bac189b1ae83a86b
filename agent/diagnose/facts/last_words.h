#pragma once

#include <string>
#include <vector>

namespace coreward {

// What a service or systemd has logged about that service.
struct JournalLine {
  std::string text;
  std::string run{};  // the invocation id; the journal may lack it for a process that was gone at once
  bool is_systemds = false;
  bool is_routine = false;  // systemd's word on a start or a stop
  bool ends_run = false;
};

// Why a run of a service has ended. The texts are short and printable, and credentials in them are masked.
struct LastWords {
  std::string fatal;                  // empty if the journal has nothing of that run
  std::vector<std::string> ending{};  // what else systemd has said

  bool operator==(const LastWords&) const = default;
};

// Of the last run that has ended. The oldest line comes first.
LastWords last_words_in(const std::vector<JournalLine>& lines);

}  // namespace coreward
