#include "agent/formats/read_stream.h"

#include <array>
#include <cerrno>

#include <fcntl.h>
#include <fmt/core.h>

#include "topology/base/descriptor.h"
#include "topology/base/text.h"

namespace coreward {

Result<std::string> read_stream(const std::string& file, std::size_t limit) {
  const Descriptor input(file == "-" ? ::dup(STDIN_FILENO) : ::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 65536> buffer;
  ssize_t count = input ? 1 : -1;
  while (count > 0 && text.size() <= limit && (count = ::read(input.get(), buffer.data(), buffer.size())) > 0) {
    text.append(buffer.data(), static_cast<std::size_t>(count));
  }
  const int error_number = errno;
  if (count < 0) return bad_input(system_failure("cannot read " + stream_name(file), error_number).value().message);
  if (count > 0)
    return bad_input(
        fmt::format("{}: it is larger than the limit of {}B; split it", stream_name(file), human_bytes(limit)));
  return text;
}

std::string stream_name(const std::string& file) { return file == "-" ? "standard input" : printable(file); }

}  // namespace coreward
