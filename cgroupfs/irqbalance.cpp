#include "cgroupfs/irqbalance.h"

#include <array>
#include <cerrno>
#include <cstring>

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

// Before 1.9.5 its buffer has 500 bytes, which must hold our NUL too. It acts on as much of a message as fits.
constexpr std::size_t kLongestMessage = 499;
constexpr timeval kPatienceToSend{.tv_sec = 0, .tv_usec = 50'000};
constexpr timeval kPatienceToHear{.tv_sec = 2, .tv_usec = 0};

bool send_with_credentials(const Descriptor& socket, std::string message) {
  const ucred credentials{.pid = ::getpid(), .uid = ::geteuid(), .gid = ::getegid()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof credentials)> control{};
  // Up to 1.8.0 it does not end the text itself, and reads on past it. So the string's NUL is sent too.
  iovec text{.iov_base = message.data(), .iov_len = message.size() + 1};
  msghdr header{};
  header.msg_iov = &text;
  header.msg_iovlen = 1;
  header.msg_control = control.data();
  header.msg_controllen = control.size();
  cmsghdr& part = *reinterpret_cast<cmsghdr*>(control.data());
  part.cmsg_level = SOL_SOCKET;
  part.cmsg_type = SCM_CREDENTIALS;
  part.cmsg_len = CMSG_LEN(sizeof credentials);
  std::memcpy(CMSG_DATA(&part), &credentials, sizeof credentials);
  return ::sendmsg(socket.get(), &header, MSG_NOSIGNAL) >= 0;
}

}  // namespace

Result<std::optional<Irqbalance>> find_irqbalance(const Root& root, const Hierarchy& hierarchy) {
  constexpr std::string_view kPrefix = "irqbalance";
  for (const DirectoryEntry& entry : TRY(root.list_if_present(kIrqbalanceFolder))) {
    if (!entry.name.starts_with(kPrefix) || !entry.name.ends_with(".sock")) continue;
    const std::optional<int> pid = parse_integer<int>(split(entry.name, '.').front().substr(kPrefix.size()));
    if (!pid) continue;
    // One that was killed leaves its socket behind.
    const std::optional<Process> process = TRY(find_process(root, *pid));
    if (process && process->name == kPrefix && !process->has_exited)
      return Irqbalance{.pid = *pid, .start_ticks = process->start_ticks};
  }
  const std::string members =
      hierarchy.folder(Controller::kSystemd, "/system.slice/irqbalance.service") + "/cgroup.procs";
  if (TRY(read_cgroup_file(root, members)).value_or("").empty()) return std::nullopt;
  return system_failure(
      "irqbalance has no socket in /run/irqbalance, so it may move interrupts back to quiet CPUs; if that lasts, give "
      "its unit RuntimeDirectory=irqbalance, or stop it");
}

Result<std::string> call_irqbalance(const std::string& socket, const std::string& message) {
  if (message.size() > kLongestMessage) {
    return system_failure(
        fmt::format("irqbalance takes no message longer than {} bytes; ban those interrupts with its "
                    "option --banmod, or stop it",
                    kLongestMessage));
  }
  sockaddr_un address{AF_UNIX, {}};
  socket.copy(address.sun_path, sizeof address.sun_path - 1);
  const Descriptor connection(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ::setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &kPatienceToSend, sizeof kPatienceToSend);
  ::setsockopt(connection.get(), SOL_SOCKET, SO_RCVTIMEO, &kPatienceToHear, sizeof kPatienceToHear);
  const bool is_sent = ::connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
                       send_with_credentials(connection, message);
  // Version 1.9.2 sleeps for 10 s after new bans. A setting waits in the socket meanwhile, and we do not.
  if (is_sent && message.starts_with("settings ")) return "";
  const tl::expected<std::string, int> reply =
      is_sent ? read_to_end(connection, Root::kLargestFile) : tl::unexpected(errno);
  if (!reply) return system_failure("irqbalance does not answer at " + printable(socket), reply.error());
  return *reply;
}

Result<IrqbalanceBans> parse_irqbalance_setup(std::string_view reply) {
  IrqbalanceBans bans;
  const std::vector<std::string_view> fields = words(reply);
  for (std::size_t i = 0; i + 1 < fields.size(); ++i) {
    if (const std::optional<int> number = parse_integer<int>(fields[i + 1]); number && fields[i] == "IRQ")
      bans.interrupts.insert(*number);
    if (fields[i] != "BANNED") continue;
    bans.cpus = TRY(CpuSet::parse_mask(fields[i + 1]));
    return bans;
  }
  return system_failure("irqbalance does not say which CPUs it bans");
}

}  // namespace coreward
