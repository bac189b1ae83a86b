#pragma once

#include <mutex>
#include <utility>

#include <sys/eventfd.h>

#include "topology/base/descriptor.h"

namespace coreward {

// Hands one value from a thread to another's event loop. The sender changes the value that waits instead of queueing
// a new one, so it never waits for the receiver, and a receiver that is late sees only the latest.
template <class Value>
class Mailbox {
 public:
  // Readable while a value waits. Negative if the system has no descriptor left.
  int fd() const { return ready_.get(); }

  template <class Edit>
  void post(Edit edit) {
    const std::scoped_lock lock(mutex_);
    edit(value_);
    ::eventfd_write(ready_.get(), 1);
  }
  Value take() {
    const std::scoped_lock lock(mutex_);
    eventfd_t count = 0;
    ::eventfd_read(ready_.get(), &count);
    return std::exchange(value_, {});
  }

 private:
  std::mutex mutex_;
  Value value_;
  Descriptor ready_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

}  // namespace coreward
