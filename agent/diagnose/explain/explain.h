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

  Row summary;
  std::vector<Section> sections;
  Diagnostics warnings{};
};

// `subject` is "1234" or "pid:1234"; "cpu6" or "cpu:6"; or a pod's name, namespace/name or uid, after "pod:" if need
// be. A number that is no process's is taken for a CPU.
Result<Explanation> explain(const Facts& facts, std::string_view subject);

// Reads every cgroup file that `explain` could need, so that a snapshot records them.
void read_all_levels(const Facts& facts);

}  // namespace coreward
