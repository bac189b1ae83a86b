#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "topology/base/error.h"

// NRI's socket carries two ttrpc connections, each cut into multiplexer frames.
namespace coreward {

inline constexpr std::size_t kLargestMessage = std::size_t{4} << 20;

struct WireMessage {
  enum Connection : std::uint32_t { kRuntimeCalls = 1, kPluginCalls = 2 };
  enum Type : std::uint8_t { kRequest = 1, kResponse = 2 };

  std::uint32_t connection = kRuntimeCalls;
  std::uint32_t stream = 0;
  std::uint8_t type = kRequest;
  std::string body;

  bool operator==(const WireMessage&) const = default;
};

class WireDecoder {
 public:
  // The messages that these bytes complete. After an error the stream is beyond repair.
  Result<std::vector<WireMessage>> feed(std::string_view bytes);
  // The bytes that bring a new decoder to where this one is. They complete no message.
  std::string unread() const;

 private:
  Result<void> take_messages(std::uint32_t connection, std::vector<WireMessage>& messages);

  std::string frames_;
  std::array<std::string, 2> streams_;
};

std::string encode(const WireMessage& message);

}  // namespace coreward
