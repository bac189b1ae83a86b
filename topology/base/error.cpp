#include "topology/base/error.h"

#include <cstring>

namespace coreward {

Failure bad_input(std::string message) { return Failure(Error{.fault = Fault::kInput, .message = std::move(message)}); }

Failure system_failure(std::string message, int error_number) {
  if (error_number != 0) message.append(": ").append(std::strerror(error_number));
  return Failure(Error{.fault = Fault::kSystem, .message = std::move(message), .error_number = error_number});
}

Failure within(std::string_view context, Error error) {
  error.message = std::string(context).append(": ").append(error.message);
  return Failure(std::move(error));
}

}  // namespace coreward
