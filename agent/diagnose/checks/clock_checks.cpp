// See arch/x86/kernel/tsc.c and kernel/sched/clock.c in https://github.com/torvalds/linux.
#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "agent/inputs/formats/spelling.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

// What x86 falls back on without the TSC. A hypervisor's clock, such as kvm-clock, lets the tick stop as the TSC does.
constexpr std::array<std::string_view, 5> kFallbackClocks{"hpet", "acpi_pm", "pit", "jiffies", "refined-jiffies"};
constexpr std::array<std::string_view, 6> kTscSettings{"reliable",   "noirqtime",   "unstable",
                                                       "nowatchdog", "recalibrate", "watchdog"};

std::vector<const BootArgument*> tsc_arguments(const Facts& facts) {
  std::vector<const BootArgument*> found;
  if (!*facts.boot.arguments) return found;
  for (const BootArgument& argument : **facts.boot.arguments) {
    if ((argument.name == "tsc" || argument.name == "notsc") && !argument.is_for_init) found.push_back(&argument);
  }
  return found;
}

const BootArgument* with_setting(const std::vector<const BootArgument*>& arguments, std::string_view setting) {
  const auto found = std::ranges::find_if(arguments, [&](const BootArgument* one) {
    return one->value == setting || (setting == "unstable" && one->name == "notsc");
  });
  return found == arguments.end() ? nullptr : *found;
}

std::string trust_the_tsc(const Facts& facts) {
  return comment("This shows why the kernel gave the TSC up. Newer firmware often mends that.") +
         "journalctl -kb --grep='TSC|tsc|clocksource' || true\n" +
         fixes::change_boot_argument(facts, "", "Only if you know the TSC to be sound, add tsc=reliable.");
}

std::optional<Diagnostic> tick_kept_on(const Facts& facts, const ClockSources& clock) {
  const CpuSet& tickless = facts.node.machine.nohz_full;
  if (tickless.empty() || !is_among(kFallbackClocks, clock.current) || is_among(clock.available, "tsc"))
    return std::nullopt;
  const BootArgument* unstable = with_setting(tsc_arguments(facts), "unstable");
  return Diagnostic{
      .message =
          fmt::format("the tick never stops on the nohz_full CPUs {}: {}, and the clock source is {}", tickless.str(),
                      unstable != nullptr ? "the boot argument " + unstable->text + " marks the TSC unstable"
                                          : "the kernel has found the TSC unstable",
                      clock.current),
      .fix = unstable != nullptr ? fixes::change_boot_argument(facts, unstable->text, "Remove " + unstable->text + ".")
                                 : trust_the_tsc(facts)};
}

std::optional<Diagnostic> other_clock_in_use(const Facts& facts, const ClockSources& clock) {
  const BootArgument* asked = facts.boot.find("clocksource");
  std::string wanted = asked != nullptr ? asked->value.value_or("") : "";
  // tsc= chooses no clock source, but whoever vouches for the TSC does not expect the HPET.
  if (asked == nullptr && is_among(kFallbackClocks, clock.current)) {
    wanted = "tsc";
    for (const char* setting : {"nowatchdog", "reliable"}) {
      if (const BootArgument* found = with_setting(tsc_arguments(facts), setting)) asked = found;
    }
  }
  if (asked == nullptr || wanted == clock.current || clock.current == wanted + "-early") return std::nullopt;
  Diagnostic finding{
      .message = fmt::format("the clock source is {}, in spite of the boot argument {}", clock.current, asked->text)};
  if (is_among(clock.available, wanted)) {
    finding.fix =
        comment("This switches now. If a program chose the other one, as TuneD can, tell that too.") +
        fmt::format("echo {} >/sys/devices/system/clocksource/clocksource0/current_clocksource\n", shell_word(wanted));
  } else if (wanted == "tsc" && is_among(kFallbackClocks, clock.current) &&
             with_setting(tsc_arguments(facts), "reliable") == nullptr) {
    finding.fix = trust_the_tsc(facts);
  } else {
    finding.fix = fixes::change_boot_argument(
        facts, asked->text, fmt::format("Remove {}, since the kernel does not offer that clock here.", asked->text));
    // A fleet often gives the arguments of x86 to arm64 too, which has only this clock.
    if (clock.current == "arch_sys_counter") finding.severity = Severity::kInfo;
  }
  return finding;
}

}  // namespace

Verdict clock_source(const Facts& facts) {
  TRY(seen(facts.boot.arguments));
  const ClockSources& clock = *TRY(seen(facts.boot.clock));
  Diagnostics findings;
  std::optional<Diagnostic> finding = tick_kept_on(facts, clock);
  if (!finding) finding = other_clock_in_use(facts, clock);
  if (!finding && !(facts.node.machine.nohz_full | facts.pinned()).empty() &&
      is_among(kFallbackClocks, clock.current)) {
    finding = Diagnostic{
        .message = fmt::format("the clock source is {}, which is far slower to read than the TSC", clock.current),
        .severity = Severity::kInfo,
        .fix = fixes::change_boot_argument(facts, "", "Unless it is meant, boot with clocksource=tsc.")};
  }
  if (finding) {
    finding->evidence = {"the clock source in use: " + clock.current,
                         "those that the kernel offers: " + comma_separated(clock.available)};
    findings.push_back(*std::move(finding));
  }
  for (const BootArgument* argument : tsc_arguments(facts)) {
    const std::string value = argument->value.value_or("");
    if (argument->name != "tsc" || is_among(kTscSettings, value)) continue;
    // A word that is like none of these may be a later kernel's.
    const bool is_slip = has_part(value, ',') || std::ranges::any_of(kTscSettings, [&](std::string_view setting) {
                           return is_slip_for(value, setting);
                         });
    findings.push_back(
        {.message = fmt::format("the boot argument {} has no effect: the TSC has no such setting", argument->text),
         .severity = is_slip ? Severity::kWarning : Severity::kInfo,
         .evidence = {"each tsc= takes one of " + comma_separated(kTscSettings)},
         .fix = fixes::change_boot_argument(facts, argument->text, "Write a tsc= of its own for each setting.")});
  }
  return findings;
}

}  // namespace coreward::checks
