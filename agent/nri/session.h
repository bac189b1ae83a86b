#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/nri/placer.h"
#include "agent/nri/wire.h"

namespace coreward {

// One connection's conversation with a runtime: bytes in, bytes out. It only ever answers, because an update that a
// plugin sends by itself can deadlock the runtime.
class Session {
 public:
  // The most pods, and the most containers, that a runtime may list.
  static constexpr std::size_t kMostListed = 20'000;

  explicit Session(Placer& placer) : placer_(placer) {}

  // What to send first.
  static std::string greeting();
  // What to send in return. After an error the connection has to be closed.
  Result<std::string> receive(std::string_view bytes);

  // The conversation so far and the placer's memory, for the next service. `unsent` has yet to reach the runtime.
  Result<std::string> hand_over(const std::string& unsent) const;
  // For a new session with a new placer, in place of the greeting: what to send first. After an error the connection
  // has to be closed, and the placer is as it was.
  Result<std::string> take_over(const std::string& state);

  bool is_configured() const { return !runtime_.empty() || synchronized_; }
  bool is_synchronized() const { return synchronized_; }
  // Its name and version.
  const std::string& runtime() const { return runtime_; }

 private:
  struct Reply {
    int code = 0;
    std::string text;  // the payload, or the message of a code that is not 0
  };

  Result<Reply> answer(const std::string& method, const std::string& payload);
  Result<Reply> synchronize(const std::string& payload);

  Placer& placer_;
  WireDecoder decoder_;
  std::string runtime_;
  std::vector<Sandbox> sandboxes_;
  std::vector<RuntimeContainer> containers_;
  bool synchronized_ = false;
};

}  // namespace coreward
