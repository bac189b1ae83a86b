#include "agent/nri/wire.h"

#include <fmt/core.h>

namespace coreward {
namespace {

constexpr std::size_t kFrameHeader = 8;     // connection, length
constexpr std::size_t kMessageHeader = 10;  // length, stream, type, flags
// The runtime reads a frame into a buffer of this size, and closes the connection if it does not fit.
constexpr std::size_t kLargestFrameToSend = 4096;

std::uint32_t number_at(std::string_view bytes, std::size_t offset) {
  std::uint32_t number = 0;
  for (const char byte : bytes.substr(offset, 4)) number = number << 8 | static_cast<unsigned char>(byte);
  return number;
}

void append_number(std::string& bytes, std::size_t number) {
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(number >> shift);
}

std::string in_frames(std::uint32_t connection, std::string_view bytes) {
  std::string frames;
  for (std::size_t offset = 0; offset < bytes.size(); offset += kLargestFrameToSend) {
    const std::string_view piece = bytes.substr(offset, kLargestFrameToSend);
    append_number(frames, connection);
    append_number(frames, piece.size());
    frames.append(piece);
  }
  return frames;
}

Failure too_large(std::size_t size) {
  return system_failure(fmt::format("the runtime sent {} bytes at once; the limit is {}", size, kLargestMessage));
}

// Gives back the memory of a large message, such as the first Synchronize.
void drop_front(std::string& buffer, std::size_t size) {
  buffer.erase(0, size);
  if (buffer.empty() && buffer.capacity() > 16 * kLargestFrameToSend) buffer.shrink_to_fit();
}

}  // namespace

Result<std::vector<WireMessage>> WireDecoder::feed(std::string_view bytes) {
  std::vector<WireMessage> messages;
  std::string_view rest = frames_.append(bytes);
  while (rest.size() >= kFrameHeader) {
    const std::uint32_t connection = number_at(rest, 0);
    const std::size_t size = number_at(rest, 4);
    if (size > kLargestMessage + kMessageHeader) return too_large(size);
    if (rest.size() < kFrameHeader + size) break;
    if (connection == WireMessage::kRuntimeCalls || connection == WireMessage::kPluginCalls) {
      streams_.at(connection - 1).append(rest.substr(kFrameHeader, size));
      TRY(take_messages(connection, messages));
    }
    rest.remove_prefix(kFrameHeader + size);
  }
  drop_front(frames_, frames_.size() - rest.size());
  return messages;
}

Result<void> WireDecoder::take_messages(std::uint32_t connection, std::vector<WireMessage>& messages) {
  std::string& stream = streams_.at(connection - 1);
  std::string_view rest = stream;
  while (rest.size() >= kMessageHeader) {
    const std::size_t size = number_at(rest, 0);
    if (size > kLargestMessage) return too_large(size);
    if (rest.size() < kMessageHeader + size) break;
    messages.push_back({connection, number_at(rest, 4), static_cast<std::uint8_t>(rest[8]),
                        std::string(rest.substr(kMessageHeader, size))});
    rest.remove_prefix(kMessageHeader + size);
  }
  drop_front(stream, stream.size() - rest.size());
  return {};
}

std::string WireDecoder::unread() const {
  return in_frames(WireMessage::kRuntimeCalls, streams_[0]) + in_frames(WireMessage::kPluginCalls, streams_[1]) +
         frames_;
}

std::string encode(const WireMessage& message) {
  std::string whole;
  append_number(whole, message.body.size());
  append_number(whole, message.stream);
  whole.append({static_cast<char>(message.type), '\0'}).append(message.body);
  return in_frames(message.connection, whole);
}

}  // namespace coreward
