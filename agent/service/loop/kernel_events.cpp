#include "agent/service/loop/kernel_events.h"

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

namespace coreward {
namespace {

// Four bytes that a message must have at an offset, in the order in which a filter loads them.
struct Match {
  std::uint32_t offset = 0;
  std::uint32_t word = 0;
};

// The kernel drops all other messages, so they do not wake us.
Descriptor subscribe(int protocol, std::uint32_t groups, const std::vector<Match>& matches) {
  std::vector<sock_filter> code;
  for (const Match& match : matches) {
    code.push_back({BPF_LD | BPF_W | BPF_ABS, 0, 0, match.offset});
    code.push_back({BPF_JMP | BPF_JEQ | BPF_K, 1, 0, match.word});
    code.push_back({BPF_RET | BPF_K, 0, 0, 0});
  }
  code.push_back({BPF_RET | BPF_K, 0, 0, UINT32_MAX});
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_pad = 0, .nl_pid = 0, .nl_groups = groups};
  Descriptor socket(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol));
  const bool listens = socket &&
                       ::setsockopt(socket.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0 &&
                       ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  return listens ? std::move(socket) : Descriptor();
}

// https://github.com/torvalds/linux/blob/master/drivers/connector/cn_proc.c
Descriptor subscribe_to_kernel_threads() {
  constexpr std::uint32_t kEvent = NLMSG_HDRLEN + sizeof(cn_msg);
  constexpr std::uint32_t kForkEvent = 1;
  constexpr std::uint32_t kKthreadd = 2;
  Descriptor socket = subscribe(NETLINK_CONNECTOR, CN_IDX_PROC,
                                {{kEvent + offsetof(proc_event, what), htonl(kForkEvent)},
                                 {kEvent + offsetof(proc_event, event_data.fork.parent_tgid), htonl(kKthreadd)}});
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
  return socket && ::send(socket.get(), request.data(), request.size(), 0) >= 0 ? std::move(socket) : Descriptor();
}

}  // namespace

KernelEvents open_kernel_events() {
  constexpr std::uint32_t kBind = 'b' << 24 | 'i' << 16 | 'n' << 8 | 'd';
  return {.drivers = subscribe(NETLINK_KOBJECT_UEVENT, 1, {{0, kBind}}),
          .links = subscribe(NETLINK_ROUTE, RTMGRP_LINK, {}),
          .threads = subscribe_to_kernel_threads()};
}

void drain_kernel_events(const Descriptor& socket) {
  // ENOBUFS says that messages were lost, which changes nothing for us.
  for (char byte = 0; ::recv(socket.get(), &byte, 1, 0) >= 0 || errno == ENOBUFS;) {
  }
}

}  // namespace coreward
