#pragma once

#include <array>
#include <chrono>
#include <stdexcept>
#include <string>

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "support/nri_calls.h"
#include "support/support.h"

namespace coreward {

// The runtime's end of an NRI socket, in a temporary folder.
class RuntimeSocket {
 public:
  RuntimeSocket() {
    sockaddr_un address{AF_UNIX, {}};
    path().copy(address.sun_path, sizeof address.sun_path - 1);
    if (::bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        ::listen(listener_.get(), 1) != 0)
      throw std::runtime_error("cannot listen at " + path());
  }

  std::string path() const { return folder_.path() + "/nri.sock"; }

  // Drops any earlier connection, and tells the plugin that nothing runs.
  void accept() {
    accept_silently();
    call(runtime_call("Synchronize", ""));
  }

  void hang_up() { connection_ = Descriptor(); }

  void accept_silently() {
    hang_up();
    connection_ = Descriptor(::accept(listener_.get(), nullptr, nullptr));
    decoder_ = {};
  }

  bool sees_hang_up_within(std::chrono::milliseconds time) const {
    pollfd closed{connection_.get(), POLLRDHUP, 0};
    return ::poll(&closed, 1, static_cast<int>(time.count())) == 1;
  }

  void send(std::string_view bytes) {
    if (::send(connection_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) < 0)
      throw std::runtime_error("the plugin has gone");
  }

  // Returns the body of the reply.
  std::string call(std::string_view request) {
    send(request);
    while (true) {
      const ssize_t count = ::recv(connection_.get(), buffer_.data(), buffer_.size(), 0);
      if (count <= 0) throw std::runtime_error("the plugin has gone");
      for (WireMessage& message : must(decoder_.feed({buffer_.data(), static_cast<std::size_t>(count)}))) {
        if (message.type == WireMessage::kResponse) return std::move(message.body);
      }
    }
  }

 private:
  TempTree folder_;
  Descriptor listener_{::socket(AF_UNIX, SOCK_STREAM, 0)};
  Descriptor connection_;
  WireDecoder decoder_;
  std::array<char, 65536> buffer_{};
};

}  // namespace coreward
