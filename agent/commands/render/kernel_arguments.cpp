#include <fmt/core.h>

#include "agent/commands/render/render.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

Result<void> check_isolatable(const Machine& machine, const CpuSet& isolated) {
  if (isolated.empty()) return bad_input("no CPU is to be isolated; give a list, such as 4-7");
  if (const CpuSet missing = isolated - machine.online; !missing.empty())
    return bad_input(
        fmt::format("cannot isolate CPU {}, which is not online; choose from {}", missing.str(), machine.online.str()));
  if (const CpuSet whole = machine.whole_cores(isolated); whole != isolated) {
    return bad_input(
        fmt::format("isolating {} splits a core, whose other thread would disturb it; add CPU {}, to make {}",
                    isolated.str(), (whole - isolated).str(), whole.str()));
  }
  if (isolated == machine.online)
    return bad_input("isolating every CPU leaves none for housekeeping; leave out a core");
  return {};
}

}  // namespace

Result<Rendering> render_kernel_arguments(Machine machine, const Settings& settings, const CpuSet& isolated,
                                          bool keeps_load_balancing) {
  TRY(check_isolatable(machine, isolated));
  Diagnostics warnings;
  if (machine.ignore_isolcpus && !keeps_load_balancing)
    warnings.push_back(
        {"ignore-isolcpus", fmt::format("while {} exists, these CPUs are used as ordinary ones", kIgnoreIsolcpusFile)});
  if (isolated.contains(0))
    warnings.push_back(
        {"boot-cpu-isolated", "the kernel keeps the tick of CPU 0, on which it boots; leave its core out"});

  // The pools as they will be after the reboot.
  machine.kernel_isolated = keeps_load_balancing ? CpuSet() : isolated;
  machine.ignore_isolcpus = false;
  Baseline baseline = Baseline::of(machine);
  const CpuPools pools = TRY(divide_cpus(machine, settings, baseline, warnings));
  if (pools.reserved.intersects(isolated))
    return bad_input(fmt::format("CPU {} is reserved by {}, and does the kernel's work; leave it out",
                                 (pools.reserved & isolated).str(), pools.reserved_source));
  // Any shared CPU may become an exclusive one, so interrupts belong on the reserved ones.
  const CpuSet housekeeping = pools.reserved.empty() ? pools.shared - isolated : pools.reserved;
  const std::string line = fmt::format("isolcpus=managed_irq,{2}{0} nohz_full={0} rcu_nocbs={0} irqaffinity={1}\n",
                                       isolated.str(), housekeeping.str(), keeps_load_balancing ? "" : "domain,");
  return Rendering{.files = {{"kernel-args", line}}, .text = line, .warnings = warnings};
}

}  // namespace coreward
