#include "agent/service/events/kernel_events.h"

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include <arpa/inet.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

// The first four letters, in the order in which a filter loads them.
constexpr std::uint32_t word_of(std::string_view text) {
  std::uint32_t word = 0;
  for (const char letter : text.substr(0, 4)) word = word << 8 | static_cast<unsigned char>(letter);
  return word;
}

// At an offset, a message must have one of these words.
struct Match {
  std::uint32_t offset = 0;
  std::vector<std::uint32_t> words;
};

// The kernel drops all other messages, such as the uevents of each new pod's network devices, so they do not wake us.
Result<Descriptor> subscribe(int protocol, std::uint32_t groups, const std::vector<Match>& matches) {
  std::vector<sock_filter> code;
  for (const Match& match : matches) {
    code.push_back({BPF_LD | BPF_W | BPF_ABS, 0, 0, match.offset});
    for (std::size_t left = match.words.size(); left > 0; --left)
      code.push_back({BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint8_t>(left), 0, match.words[left - 1]});
    code.push_back({BPF_RET | BPF_K, 0, 0, 0});
  }
  code.push_back({BPF_RET | BPF_K, 0, 0, UINT32_MAX});
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_pad = 0, .nl_pid = 0, .nl_groups = groups};
  Descriptor socket(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol));
  const bool listens = socket &&
                       ::setsockopt(socket.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0 &&
                       ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  if (listens) return socket;
  const int error_number = errno;
  return system_failure("cannot listen to the kernel's events", error_number);
}

}  // namespace

Result<Descriptor> listen_for_hotplug() {
  return subscribe(NETLINK_KOBJECT_UEVENT, 1, {{0, {word_of("online"), word_of("offline")}}});
}
Result<Descriptor> listen_for_drivers() { return subscribe(NETLINK_KOBJECT_UEVENT, 1, {{0, {word_of("bind")}}}); }
Result<Descriptor> listen_for_links() { return subscribe(NETLINK_ROUTE, RTMGRP_LINK, {}); }

// https://github.com/torvalds/linux/blob/master/drivers/connector/cn_proc.c
Result<Descriptor> listen_for_kernel_threads() {
  constexpr std::uint32_t kEvent = NLMSG_HDRLEN + sizeof(cn_msg);
  constexpr std::uint32_t kForkEvent = 1;
  constexpr std::uint32_t kKthreadd = 2;
  const std::vector<Match> forks_of_kthreadd{
      {kEvent + offsetof(proc_event, what), {htonl(kForkEvent)}},
      {kEvent + offsetof(proc_event, event_data.fork.parent_tgid), {htonl(kKthreadd)}}};
  Descriptor socket = TRY(subscribe(NETLINK_CONNECTOR, CN_IDX_PROC, forks_of_kthreadd));
  const proc_cn_mcast_op operation = PROC_CN_MCAST_LISTEN;
  std::array<char, kEvent + sizeof operation> request{};
  const nlmsghdr header{
      .nlmsg_len = request.size(), .nlmsg_type = NLMSG_DONE, .nlmsg_flags = 0, .nlmsg_seq = 0, .nlmsg_pid = 0};
  const cb_id id{.idx = CN_IDX_PROC, .val = CN_VAL_PROC};
  const std::uint16_t length = sizeof operation;
  std::memcpy(request.data(), &header, sizeof header);
  std::memcpy(request.data() + NLMSG_HDRLEN + offsetof(cn_msg, id), &id, sizeof id);
  std::memcpy(request.data() + NLMSG_HDRLEN + offsetof(cn_msg, len), &length, sizeof length);
  std::memcpy(request.data() + kEvent, &operation, sizeof operation);
  if (::send(socket.get(), request.data(), request.size(), 0) < 0)
    return system_failure("cannot listen for kernel threads", errno);
  return socket;
}

std::optional<CpuSet> drain_hotplug(const Descriptor& socket) {
  constexpr std::string_view kCpuOnline = "online@/devices/system/cpu/cpu";
  bool happened = false;
  CpuSet came_online;
  while (true) {
    std::array<char, 256> message{};
    sockaddr_nl sender{};
    socklen_t size = sizeof sender;
    if (::recvfrom(socket.get(), message.data(), message.size() - 1, 0, reinterpret_cast<sockaddr*>(&sender), &size) <
        0) {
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

void drain_kernel_events(const Descriptor& socket) {
  // ENOBUFS says that messages were lost, which changes nothing for us.
  for (char byte = 0; ::recv(socket.get(), &byte, 1, 0) >= 0 || errno == ENOBUFS;) {
  }
}

}  // namespace coreward
