#include <algorithm>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

// Shared libraries are charged to whoever read them first, so every small daemon has a few mebibytes elsewhere.
constexpr std::uint64_t kLeastStrayCode = 16 << 20;

// A restart gives a service a new cgroup. Its code stays charged to the removed one, which still counts in the slice
// and under its floor. It shows as what the slice maps beyond its present children.
std::uint64_t mapped_by_removed_children(const NodeLoad& load, const std::string& slice) {
  const auto found = load.host.find(slice);
  std::uint64_t bytes = found == load.host.end() ? 0 : found->second.mapped_bytes;
  for (const auto& [path, cgroup] : load.host) {
    if (parent_of(path) == slice) bytes -= std::min(bytes, cgroup.mapped_bytes);
  }
  return bytes;
}

std::string reread_binary(const Task& daemon) {
  if (!daemon.cgroups.path.ends_with(".service"))
    return comment("Reboot, or stop it, run dd if=BINARY iflag=nocache count=0, and start it. This shows the binary:") +
           fmt::format("readlink /proc/{}/exe\n", daemon.process.pid);
  return comment("Reboot, or have the daemon read its binary itself:") +
         fmt::format(R"(binary=$(readlink /proc/{0}/exe); systemctl stop -- {1}; )"
                     R"sh(dd if="${{binary% (deleted)}}" iflag=nocache count=0; systemctl start -- {1})sh"
                     "\n",
                     daemon.process.pid, shell_word(file_name_of(daemon.cgroups.path)));
}

}  // namespace

// A page is charged to the cgroup that first read it, such as a login that unpacked or ran the binary.
Verdict code_outside_floor(const Facts& facts) {
  const NodeLoad& load = *TRY(seen(facts.load));
  Diagnostics findings;
  Result<void> is_measured = facts.tasks ? load.is_legible() : Failure(facts.tasks.error());
  for (const Task* daemon : facts.daemons()) {
    const std::string& path = daemon->cgroups.memory;
    const auto own = load.host.find(path);
    // The journal's files, which journald maps, are no code.
    if (own == load.host.end() || load.floor_above(path) == 0 || daemon->process.name == "systemd-journal") continue;
    const std::optional<std::uint64_t> charged = own->second.file_bytes;
    const std::optional<std::uint64_t> resident = daemon->rss_file_bytes;
    if (!charged || !resident) {
      is_measured = system_failure("the kernel does not tell where the code of " + daemon->label() + " is charged");
      continue;
    }
    const std::uint64_t covered = *charged + mapped_by_removed_children(load, parent_of(path));
    if (covered >= *resident / 2 || *resident - covered < kLeastStrayCode) continue;
    findings.push_back(
        {.message = fmt::format("the code of {} is charged to another cgroup, so the memory.min of {} does not keep it "
                                "in memory",
                                daemon->label(), levels_of(path).front()),
         .evidence = {fmt::format("it maps {} of files, and only {} of files is charged to {}", human_bytes(*resident),
                                  human_bytes(*charged), path)},
         .fix = reread_binary(*daemon)});
  }
  return findings.empty() ? passes_if_known(is_measured) : findings;
}

}  // namespace coreward::checks
