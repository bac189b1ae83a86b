#include "cgroupfs/irqbalance.h"

#include <array>

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "support/support.h"

namespace coreward {
namespace {

// Version 1.8.0 copies just the bytes that it received, and then reads them as a C string.
TEST(IrqbalanceSocket, AMessageEndsInANulWithinTheBufferOfOldVersions) {
  const TempTree tree{{"/run/empty", ""}};
  const std::string path = tree.root().display("/run/sock");
  sockaddr_un address{AF_UNIX, {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const Descriptor listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ASSERT_EQ(::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0) << path;
  ASSERT_EQ(::listen(listener.get(), 1), 0);

  const std::string longest = "settings ban irqs " + std::string(481, '1');
  for (const std::string& message : {std::string("settings cpus 4-5"), longest}) {
    must(call_irqbalance(path, message));
    const Descriptor connection(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    std::array<char, 500> buffer{};
    const ssize_t size = ::recv(connection.get(), buffer.data(), buffer.size(), 0);
    ASSERT_GT(size, 0);
    EXPECT_EQ(std::string(buffer.data(), static_cast<std::size_t>(size)), message + '\0');
  }
  EXPECT_FALSE(call_irqbalance(path, longest + "1"));
}

}  // namespace
}  // namespace coreward
