#include "cgroupfs/affinity.h"

#include <array>
#include <cerrno>

#include <fmt/core.h>
#include <sched.h>

namespace coreward {

Result<void> set_live_affinity(int pid, const CpuSet& cpus) {
  std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE> mask{};
  for (const int cpu : cpus) CPU_SET_S(static_cast<std::size_t>(cpu), sizeof mask, mask.data());
  if (::sched_setaffinity(pid, sizeof mask, mask.data()) == 0) return {};
  const int error_number = errno;
  return system_failure(fmt::format("cannot move process {} to the CPUs {}", pid, cpus.str()), error_number);
}

}  // namespace coreward
