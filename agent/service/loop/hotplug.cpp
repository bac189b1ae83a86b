#include "agent/service/loop/hotplug.h"

#include <array>
#include <cerrno>

#include <linux/filter.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::uint32_t word_of(std::string_view four) {
  std::uint32_t word = 0;
  for (const char letter : four) word = word << 8 | static_cast<unsigned char>(letter);
  return word;
}

// Each new pod causes uevents for its network devices. This filter drops them in the kernel, so they do not wake us.
void keep_only_online_and_offline(int socket) {
  std::array<sock_filter, 5> code{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, 0},
                                   {BPF_JMP | BPF_JEQ | BPF_K, 2, 0, word_of("onli")},
                                   {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, word_of("offl")},
                                   {BPF_RET | BPF_K, 0, 0, 0},
                                   {BPF_RET | BPF_K, 0, 0, UINT32_MAX}}};
  const sock_fprog program{code.size(), code.data()};
  ::setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

}  // namespace

Result<HotplugSocket> HotplugSocket::open() {
  HotplugSocket hotplug;
  hotplug.socket_ = Descriptor(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT));
  const sockaddr_nl kernel_events{.nl_family = AF_NETLINK, .nl_pad = 0, .nl_pid = 0, .nl_groups = 1};
  if (!hotplug.socket_ ||
      ::bind(hotplug.fd(), reinterpret_cast<const sockaddr*>(&kernel_events), sizeof kernel_events) != 0) {
    const int error_number = errno;
    return system_failure("cannot listen for CPU hotplug", error_number);
  }
  keep_only_online_and_offline(hotplug.fd());
  return hotplug;
}

std::optional<CpuSet> HotplugSocket::drain() const {
  constexpr std::string_view kCpuOnline = "online@/devices/system/cpu/cpu";
  bool happened = false;
  CpuSet came_online;
  while (true) {
    std::array<char, 256> message{};
    sockaddr_nl sender{};
    socklen_t size = sizeof sender;
    if (::recvfrom(fd(), message.data(), message.size() - 1, 0, reinterpret_cast<sockaddr*>(&sender), &size) < 0) {
      if (errno != ENOBUFS) break;
      happened = true;  // the socket overflowed, so events were lost
      continue;
    }
    const std::string_view summary = message.data();
    if (sender.nl_pid != 0 || summary.find("line@/devices/system/") == std::string_view::npos) continue;
    happened = true;
    const auto cpu =
        summary.starts_with(kCpuOnline) ? parse_integer<unsigned>(summary.substr(kCpuOnline.size())) : std::nullopt;
    if (cpu && *cpu < kMaxCpus) came_online.insert(static_cast<int>(*cpu));
  }
  return happened ? std::optional(came_online) : std::nullopt;
}

}  // namespace coreward
