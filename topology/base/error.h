#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <tl/expected.hpp>

namespace coreward {

// Whose fault a failure is, which decides the exit status.
enum class Fault {
  kInput,   // bad usage or configuration
  kSystem,  // the node could not be read or changed
};

// An expected failure. The message says what failed, on which file or key, and what to do.
struct Error {
  Fault fault = Fault::kSystem;
  std::string message;
  int error_number = 0;
};

template <class T>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

// Whether a file could not be used because of its content. If not, it is a later release's or could not be read, and
// may well be sound.
inline bool is_damage(const Error& error) { return error.error_number == 0; }

Failure bad_input(std::string message);
// Appends the description of `error_number`, unless that is 0.
Failure system_failure(std::string message, int error_number = 0);
// The same error, with "`context`: " before its message.
Failure within(std::string_view context, Error error);

namespace detail {
template <class T, class E>
T unwrap(tl::expected<T, E>&& result) {
  return *std::move(result);
}
template <class E>
void unwrap(tl::expected<void, E>&& /*result*/) {}
}  // namespace detail

}  // namespace coreward

// Gives the value of a Result or any other tl::expected. On failure it returns the error from the enclosing function.
// Never use it in a braced initialiser after another element: GCC does not destroy what was built so far.
#define TRY(...)                                                        \
  __extension__({                                                       \
    auto tried = (__VA_ARGS__);                                         \
    if (!tried) return ::tl::make_unexpected(std::move(tried.error())); \
    ::coreward::detail::unwrap(std::move(tried));                       \
  })
