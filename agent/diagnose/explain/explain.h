#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "topology/base/diagnostic.h"
#include "topology/base/error.h"

namespace coreward {

struct Facts;

// The answer of `explain`, in a form that prints both as text and as JSON.
struct Explanation {
  struct Field {
    const char* key;
    std::variant<std::string, std::int64_t> value;  // empty text is unknown
  };
  using Row = std::vector<Field>;
  struct Section {
    const char* key;
    const char* title;
    std::vector<Row> rows;
  };
  // Whether a container is pinned, quiet or tuned, and the one reason that decides it.
  struct Answer {
    std::string container;  // empty if none of the pod's is known
    std::string label;      // with the pod
    const char* question;
    const char* verdict;  // "yes", "no" or "partly"; empty if it is unknown
    std::string reason;   // its id
    std::string why;
    std::string remedy;
  };

  Row summary;
  std::vector<Section> sections;
  Diagnostics warnings{};
  std::vector<Answer> answers{};
};

// `subject` is "1234" or "pid:1234"; "cpu6" or "cpu:6"; or a pod or container as `find_pod` takes it, after "pod:" if
// need be. A number that is no process's is taken for a CPU.
Result<Explanation> explain(const Facts& facts, std::string_view subject);

// Reads every file that `explain` could need, so that a snapshot records them.
void read_all_levels(const Facts& facts);

}  // namespace coreward
