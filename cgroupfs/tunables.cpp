#include "cgroupfs/tunables.h"

#include <cerrno>

#include <fmt/core.h>

#include "cgroupfs/observe.h"
#include "topology/base/text.h"
#include "topology/process.h"

namespace coreward {
namespace {

using Form = TunableFile::Form;
using Writer = TunableFile::Writer;

Result<std::optional<std::string>> read_of_process(const Root& root, const TunableId& id) {
  const std::optional<Process> process = TRY(find_process(root, id.pid()));
  if (!process || process->has_exited || TunableId::of_process(id.tunable, process->pid, process->start_ticks) != id)
    return std::nullopt;
  if (file_for(id.tunable).writer == Writer::kIrqbalanceSocket) return "";
  const std::optional<CpuSet> allowed =
      parse_allowed_cpus(TRY(read_process_file(root, id.pid(), "status")).value_or(""));
  return allowed ? std::optional(allowed->str()) : std::nullopt;
}

// "NULL" lets irqbalance choose again by its own configuration.
std::string irqbalance_message(const WantedTunable& want) {
  const bool is_cpus = want.id.tunable == Tunable::kIrqbalanceCpus;
  const std::string value = !want.value.empty() ? want.value : is_cpus ? "NULL" : "NONE";
  return fmt::format("settings {} {}", file_for(want.id.tunable).file, value);
}

Result<void> write_value(Kernel& kernel, const WantedTunable& want, const std::string& value) {
  const TunableFile& file = file_for(want.id.tunable);
  if (file.writer == Writer::kIrqbalanceSocket)
    return kernel.tell_irqbalance(want.id.folder(), irqbalance_message(want));
  if (file.writer == Writer::kSchedSetaffinity) return kernel.set_affinity(want.id.pid(), TRY(CpuSet::parse(value)));
  // The kernel judges an invalid partition again only after it has been a member.
  if (want.id.tunable == Tunable::kPartition && want.actual.starts_with(value + " invalid"))
    TRY(kernel.write_attribute(want.id.path(), "member"));
  return kernel.write_attribute(want.id.path(), file.form == Form::kMask ? TRY(CpuSet::parse(value)).mask() : value);
}

}  // namespace

Result<std::optional<std::string>> read_tunable(const Root& root, const TunableId& id) {
  const TunableFile& file = file_for(id.tunable);
  if (file.writer != Writer::kFile) return read_of_process(root, id);
  // From Linux 6.8 the mask reads as the request less the isolated partitions, and the request has a file of its own.
  const std::string requested = id.path() + "_requested";
  const std::string path = id.tunable == Tunable::kWorkqueueCpus && root.exists(requested) ? requested : id.path();
  std::optional<std::string> text = TRY(read_cgroup_file(root, path));
  if (!text || file.form == Form::kText) return text;
  const Result<CpuSet> cpus = file.form == Form::kMask ? CpuSet::parse_mask(*text) : CpuSet::parse(*text);
  if (!cpus) return system_failure(root.display(path) + " holds no set of CPUs");
  return cpus->str();
}

Result<std::string> write_tunable(Kernel& kernel, const WantedTunable& want) {
  std::string value = want.value;
  Result<void> written = write_value(kernel, want, value);
  for (const std::string& fallback : want.fallbacks) {
    if (written || written.error().error_number != ENOSPC) break;
    written = write_value(kernel, want, value = fallback);
  }
  if (!written && written.error().error_number == ENOSPC && want.id.tunable == Tunable::kInterruptAffinity) {
    return system_failure(
        fmt::format("the CPUs {} have no free interrupt vector; give the devices fewer queues, as with "
                    "`ethtool -L`, or pin fewer CPUs",
                    value),
        ENOSPC);
  }
  return written.map([&] { return value; });
}

// A managed interrupt gives EIO on Linux 6.1 and EPERM later.
bool is_lasting_refusal(Tunable tunable, const Error& error) {
  if (tunable == Tunable::kInterruptAffinity) return error.error_number == EIO || error.error_number == EPERM;
  return tunable == Tunable::kThreadAffinity && error.error_number == EINVAL;
}

}  // namespace coreward
