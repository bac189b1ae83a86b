#include "agent/inputs/formats/read_stream.h"

#include <cerrno>

#include <fcntl.h>
#include <fmt/core.h>

#include "topology/base/root.h"
#include "topology/base/text.h"

namespace coreward {

Result<std::string> read_stream(const std::string& file, std::size_t limit) {
  const Descriptor input(file == "-" ? ::dup(STDIN_FILENO) : ::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  tl::expected<std::string, int> text = input ? read_to_end(input, limit) : tl::unexpected(errno);
  if (text) return *std::move(text);
  if (text.error() != EFBIG)
    return bad_input(system_failure("cannot read " + stream_name(file), text.error()).value().message);
  return bad_input(
      fmt::format("{}: it is larger than the limit of {}B; split it", stream_name(file), human_bytes(limit)));
}

std::string stream_name(const std::string& file) { return file == "-" ? "standard input" : printable(file); }

}  // namespace coreward
