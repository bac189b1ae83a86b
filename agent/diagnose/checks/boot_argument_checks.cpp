// The kernel boots whatever its arguments say, and mentions a wrong one at most in its log. Its rules are in
// https://github.com/torvalds/linux: kernel/sched/isolation.c, kernel/time/tick-sched.c, kernel/rcu/tree_nocb.h and
// kernel/irq/irqdesc.c.
#include <algorithm>
#include <array>
#include <map>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "agent/inputs/formats/spelling.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

constexpr int kBootCpu = 0;

// Why one argument does not do what it says.
struct BootFault {
  std::string cause;
  std::string change;  // a sentence
  std::string seen{};  // what the kernel shows
  Severity severity = Severity::kWarning;
  std::string at_once{};  // a command that helps without a reboot
};
using MaybeFault = std::optional<BootFault>;

bool takes_cpus(std::string_view name) {
  return name == "isolcpus" || name == "nohz_full" || name == "rcu_nocbs" || name == "irqaffinity";
}

// nohz_full= reads like an isolcpus= that has only the flag nohz.
IsolcpusValue value_of(const BootArgument& argument) {
  if (argument.name == "isolcpus") return parse_isolcpus(argument.value.value_or(""));
  return {.has_nohz = argument.name == "nohz_full", .unknown_flags = {}, .list = argument.value.value_or("")};
}

MaybeFault fault_in_spelling(const BootArgument& argument) {
  const std::string_view name = intended_argument(argument.name);
  if (name != argument.name)
    return BootFault{"the kernel has no argument of that name", fmt::format("Spell it {}=.", name)};
  if (argument.is_for_init)
    return BootFault{"it stands after --, and the kernel leaves all that follows to init", "Put it before the --."};
  if (name == "nohz" && argument.value == "full")
    return BootFault{"nohz= takes only on and off", "Write nohz_full= with a list of CPUs."};
  if (!takes_cpus(name)) return std::nullopt;
  if (has_part(argument.text, ' ') && !has_part(argument.value.value_or(""), ' '))
    return BootFault{"a space ends an argument, so the kernel does not see the rest", "Remove the spaces from it."};
  const IsolcpusValue value = value_of(argument);
  if (!value.unknown_flags.empty())
    return BootFault{in_quotes(value.unknown_flags.front()) +
                         " is no flag that the kernel knows, so it skips that flag or the whole argument",
                     "Write the flags domain, nohz or managed_irq, each with a comma, and then CPUs by their numbers."};
  // A bare rcu_nocbs only prepares for offloading CPUs later.
  if (value.list.empty() && name != "rcu_nocbs") return BootFault{"it names no CPU", "Give it a list, or remove it."};
  return std::nullopt;
}

class BootJudge {
 public:
  BootJudge(const Facts& facts, const std::vector<BootArgument>& arguments)
      : facts_(facts), boot_(facts.boot), machine_(facts.node.machine), arguments_(arguments) {}

  Result<MaybeFault> fault_in(const BootArgument& argument) const {
    if (MaybeFault fault = fault_in_spelling(argument)) return fault;
    if (!takes_cpus(argument.name)) return std::nullopt;
    const Result<CpuSet> cpus = cpus_of(argument);
    if (!cpus) {
      return BootFault{argument.name == "rcu_nocbs" ? "the kernel cannot read the list, and then offloads every CPU"
                                                    : "the kernel cannot read the list",
                       "Correct the list. Any flags go before it.", cpus.error().message};
    }
    if (argument.name == "isolcpus" || argument.name == "nohz_full") return fault_in_isolation(argument, *cpus);
    if (const BootArgument* last = boot_.find(argument.name); last != &argument) {
      if (cpus_of(*last).value_or(CpuSet()) == *cpus) return std::nullopt;
      return BootFault{"it is given again as " + last->text + ", and only the last one counts", "Keep one of the two."};
    }
    if (!possible().includes(*cpus)) return beyond_the_machine(*cpus);
    if (argument.name == "rcu_nocbs") return fault_in_offloading(*cpus);
    return fault_in_irq_affinity(*cpus);
  }

 private:
  CpuSet possible() const { return CpuSet::range(0, boot_.last_possible_cpu); }

  Result<CpuSet> cpus_of(const BootArgument& argument) const {
    return CpuSet::parse_boot_list(value_of(argument).list, boot_.last_possible_cpu);
  }

  BootFault beyond_the_machine(const CpuSet& cpus) const {
    return {fmt::format("this machine has no CPU {}, and for that the kernel may reject the whole list",
                        (cpus - possible()).str()),
            fmt::format("Choose its CPUs from {}.", machine_.present.str())};
  }

  BootFault not_built(std::string_view option, std::string otherwise_seen) const {
    return {fmt::format("this kernel is built without {}", option),
            fmt::format("Install a kernel that has {}=y, or remove what needs it.", option),
            boot_.not_built.contains(option) ? fmt::format("{} does not set {}", boot_.config_file, option)
                                             : std::move(otherwise_seen)};
  }

  // The first of two that set the same thing wins. Before Linux 5.18 all of them had to name the same CPUs.
  const BootArgument* earlier_rival_of(const BootArgument& argument, const CpuSet& cpus, bool for_managed_irq) const {
    for (const BootArgument& earlier : arguments_) {
      if (&earlier == &argument) break;
      if ((earlier.name != "isolcpus" && earlier.name != "nohz_full") || fault_in_spelling(earlier)) continue;
      const CpuSet others = cpus_of(earlier).value_or(cpus);
      if (others != cpus && possible().includes(others) && (!for_managed_irq || value_of(earlier).has_managed_irq))
        return &earlier;
    }
    return nullptr;
  }

  static BootFault overruled_by(const BootArgument& rival) {
    return {"its CPUs differ from those of " + rival.text + ", which comes first and so counts",
            "Give both the same CPUs, or keep one of the two."};
  }

  // `missing` are the CPUs that it names in vain.
  BootFault why_not_isolated(const BootArgument& argument, const CpuSet& cpus, const CpuSet& missing) const {
    const IsolcpusValue value = value_of(argument);
    if (value.has_nohz && !boot_.built.contains("CONFIG_NO_HZ_FULL") && machine_.nohz_full.empty() &&
        (!boot_.has_nohz_full_file || boot_.not_built.contains("CONFIG_NO_HZ_FULL")))
      return not_built("CONFIG_NO_HZ_FULL", "/sys/devices/system/cpu/nohz_full does not exist");
    if (boot_.not_built.contains("CONFIG_CPU_ISOLATION")) return not_built("CONFIG_CPU_ISOLATION", "");
    if (!possible().includes(cpus)) return beyond_the_machine(cpus);
    const BootArgument* rival = earlier_rival_of(argument, cpus, false);
    if (missing == CpuSet{kBootCpu} && cpus.includes(machine_.present)) {
      return {"it names every CPU, so the kernel keeps CPU 0 for its own work", "Leave out the core of CPU 0.", "",
              value.list == "all" ? Severity::kInfo : Severity::kWarning};
    }
    if (missing == CpuSet{kBootCpu} && value.has_nohz)
      return {"the kernel keeps the tick of CPU 0, on which it boots", "Leave out the core of CPU 0."};
    if (rival != nullptr) return overruled_by(*rival);
    return {"the kernel did not take it for CPU " + missing.str(),
            "Correct it as the kernel's log says: journalctl -kb --grep='Housekeeping|NO_HZ|isolcpus'"};
  }

  MaybeFault fault_in_isolation(const BootArgument& argument, const CpuSet& cpus) const {
    const IsolcpusValue value = value_of(argument);
    const CpuSet ticking = value.has_nohz ? cpus - machine_.nohz_full : CpuSet();
    const CpuSet balanced = value.has_domain ? cpus - machine_.kernel_isolated : CpuSet();
    const std::string seen = ticking.empty() && value.has_domain
                                 ? "the CPUs in /sys/devices/system/cpu/isolated: " + machine_.kernel_isolated.shown()
                                 : "the CPUs in /sys/devices/system/cpu/nohz_full: " + machine_.nohz_full.shown();
    if (const CpuSet missing = (ticking | balanced) & possible(); !missing.empty()) {
      BootFault fault = why_not_isolated(argument, cpus, missing);
      if (fault.seen.empty()) fault.seen = seen;
      return fault;
    }
    if (!possible().includes(cpus)) return beyond_the_machine(cpus);
    const bool has_rival_twin = std::ranges::count(arguments_, argument.name, &BootArgument::name) > 1;
    // No file shows what managed_irq has done, and a list within the one that counts leaves no CPU missing.
    const bool has_other_effect = (value.has_nohz && cpus != (machine_.nohz_full & possible())) ||
                                  (value.has_domain && has_rival_twin && cpus != machine_.kernel_isolated);
    if (const BootArgument* rival = earlier_rival_of(argument, cpus, !has_other_effect);
        rival != nullptr && (has_other_effect || value.has_managed_irq))
      return overruled_by(*rival);
    if (boot_.not_built.contains("CONFIG_CPU_ISOLATION")) return not_built("CONFIG_CPU_ISOLATION", "");
    if (const BootArgument* nohz = boot_.find("nohz"); value.has_nohz && nohz != nullptr && nohz->value == "off")
      return BootFault{"nohz=off keeps the tick on every CPU", "Remove nohz=off."};
    // With nohz_full= beside it, managed_irq alone is how CPUs are made quiet and kept in the shared pool.
    if (argument.name == "isolcpus" && !value.has_domain && !machine_.kernel_isolated.includes(cpus) &&
        (value.has_nohz || boot_.find("nohz_full") == nullptr)) {
      return BootFault{"it has flags and domain is not among them, so the scheduler still puts any task on these CPUs",
                       "If they are to be isolated, add the flag domain.",
                       "the CPUs in /sys/devices/system/cpu/isolated: " + machine_.kernel_isolated.shown(),
                       Severity::kInfo};
    }
    return std::nullopt;
  }

  // Each offloaded CPU has a thread such as rcuop/3. Newer kernels start one for the other CPUs too.
  Result<MaybeFault> fault_in_offloading(const CpuSet& cpus) const {
    constexpr std::string_view kOption = "CONFIG_RCU_NOCB_CPU";
    if (cpus.empty()) return std::nullopt;
    if (boot_.not_built.contains(kOption)) return not_built(kOption, "");
    CpuSet offloaded;
    bool sees_kernel_threads = false;
    for (const Task& task : *TRY(seen(facts_.tasks))) {
      const std::string& name = task.process.name;
      if (!task.process.is_kernel_thread && !task.cgroups.path.empty()) continue;
      sees_kernel_threads = sees_kernel_threads || task.process.is_kernel_thread || name == "kthreadd";
      if (!name.starts_with("rcuo") || !fits_glob(name, "rcuo[bps]/*")) continue;
      if (const auto cpu = parse_integer<unsigned>(split(name, '/').back()); cpu && *cpu < kMaxCpus)
        offloaded.insert(static_cast<int>(*cpu));
    }
    if (const CpuSet missing = (cpus & machine_.online) - offloaded; !offloaded.empty() && !missing.empty()) {
      return BootFault{"the kernel did not take it for CPU " + missing.str(),
                       "Correct it as the kernel's log says: journalctl -kb --grep=rcu",
                       "the CPUs that have an rcuo thread: " + offloaded.str()};
    }
    if (!offloaded.empty() || boot_.built.contains(kOption) || boot_.has_nohz_full_file) return std::nullopt;
    if (!sees_kernel_threads) return system_failure("/proc does not show the kernel's threads");
    return not_built(kOption, "the kernel has no rcuo thread");
  }

  Result<MaybeFault> fault_in_irq_affinity(const CpuSet& cpus) const {
    const CpuSet& actual = *TRY(seen(boot_.default_irq_affinity));
    const std::string shown = "the CPUs in /proc/irq/default_smp_affinity: " + actual.shown();
    const CpuSet undisturbed = machine_.isolated_online_or_not() | machine_.nohz_full;
    CpuSet added = (actual & machine_.online) - cpus - CpuSet{kBootCpu};
    // Quiet CPUs and TuneD choose the mask themselves, which is no fault while it spares the isolated CPUs.
    if (facts_.quiet || (facts_.neighbours && facts_.neighbours->contains(QuietItem::kInterrupts)))
      added &= undisturbed;
    if (!added.empty()) {
      return BootFault{
          fmt::format("the mask has been changed since the boot, so new interrupts may go to CPU {}", added.str()), "",
          shown, Severity::kWarning,
          comment("This sets it again. Find the program that wrote it, or the change will come back.") +
              fmt::format("echo {} >/proc/irq/default_smp_affinity\n", cpus.mask())};
    }
    if (actual.contains(kBootCpu) && !cpus.contains(kBootCpu)) {
      return BootFault{"the kernel adds CPU 0, on which it boots", "Add CPU 0 to it, and pin nothing there.", shown,
                       facts_.pinned().contains(kBootCpu) ? Severity::kWarning : Severity::kInfo};
    }
    if (const CpuSet both = actual & undisturbed; !both.empty()) {
      return BootFault{fmt::format("it lists where interrupts go, and CPU {} is meant to be left alone", both.str()),
                       "List the other CPUs.", shown};
    }
    return std::nullopt;
  }

  const Facts& facts_;
  const BootFacts& boot_;
  const Machine& machine_;
  const std::vector<BootArgument>& arguments_;
};

std::string tell_boot_loader(const std::string& file, const std::string& arguments) {
  if (file.starts_with("/etc/default/grub")) {
    return fmt::format("if command -v update-grub; then update-grub; else grubby --update-kernel=ALL --args={}; fi\n",
                       shell_word(arguments));
  }
  if (file == kGrubbyFile) return fmt::format("grubby --update-kernel=ALL --args={}\n", shell_word(arguments));
  if (file.starts_with("/etc/tuned/"))
    return comment("TuneD tells the boot loader when it applies its profile:") + "systemctl restart tuned\n";
  return comment("Have the boot entries made anew from that file. On Proxmox, run proxmox-boot-tool refresh.") +
         "kernel-install add \"$(uname -r)\" \"/boot/vmlinuz-$(uname -r)\"\n";
}

}  // namespace

Verdict boot_argument_ignored(const Facts& facts) {
  const std::optional<std::vector<BootArgument>>& arguments = *TRY(seen(facts.boot.arguments));
  if (!arguments) return {};
  const BootJudge judge(facts, *arguments);
  Diagnostics findings;
  Result<void> is_known;
  for (const BootArgument& argument : *arguments) {
    const Result<MaybeFault> judged = judge.fault_in(argument);
    if (!judged) is_known = Failure(judged.error());
    if (!judged || !*judged) continue;
    const BootFault& fault = **judged;
    Diagnostic finding{
        .message = fmt::format("the boot argument {} does not have its full effect: {}", argument.text, fault.cause),
        .severity = fault.severity,
        .evidence = {"/proc/cmdline has " + argument.text + (argument.is_for_init ? " after --" : "")},
        .fix = fault.at_once.empty() ? fixes::change_boot_argument(facts, argument.text, fault.change) : fault.at_once};
    if (!fault.seen.empty()) finding.evidence.push_back(fault.seen);
    if (!is_among(findings, finding)) findings.push_back(std::move(finding));
  }
  return findings.empty() ? passes_if_known(is_known) : findings;
}

Verdict boot_argument_pending(const Facts& facts) {
  const std::vector<WrittenArgument>& written = *TRY(seen(facts.boot.written));
  if (written.empty()) return {};
  const std::optional<std::vector<BootArgument>>& running = *TRY(seen(facts.boot.arguments));
  if (!running) return system_failure("cannot read /proc/cmdline");
  std::map<std::pair<std::string, std::string>, std::vector<const WrittenArgument*>> absent;  // by the two files
  for (const WrittenArgument& argument : written) {
    // In the running one, the rest of a list may follow a space.
    const auto is_same = [&](const BootArgument& one) { return (one.text + ' ').starts_with(argument.text + ' '); };
    if (std::ranges::none_of(*running, is_same)) absent[{argument.file, argument.dropped_by}].push_back(&argument);
  }
  Diagnostics findings;
  for (const auto& [files, arguments] : absent) {
    const auto& [file, dropped_by] = files;
    Diagnostic finding;
    std::string texts;
    for (const WrittenArgument* argument : arguments) {
      texts.append(texts.empty() ? "" : " ").append(argument->text);
      const BootArgument* other = facts.boot.find(split(argument->text, '=').front());
      finding.evidence.push_back(other != nullptr
                                     ? fmt::format("/proc/cmdline has {}, not {}", other->text, argument->text)
                                     : "/proc/cmdline lacks " + argument->text);
    }
    const bool needs_only_reboot = dropped_by.empty() && arguments.front()->is_from_this_setup;
    finding.message =
        fmt::format("the kernel runs without {}, which {} has: {}", texts, file,
                    !dropped_by.empty() ? fmt::format("a later line in {} sets that variable anew", dropped_by)
                    : needs_only_reboot ? "the node has not been rebooted since `coreward setup`"
                                        : "the node has not been rebooted since, or the boot loader was not updated");
    // `setup` has said so, and the node works without them.
    if (needs_only_reboot) finding.severity = Severity::kInfo;
    if (!dropped_by.empty()) {
      finding.fix = comment(
          fmt::format("First let that line in {} keep the earlier value, as in NAME=\"$NAME more\".", dropped_by));
    }
    if (!needs_only_reboot) finding.fix += tell_boot_loader(file, texts);
    finding.fix += fixes::reboot();
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace coreward::checks
