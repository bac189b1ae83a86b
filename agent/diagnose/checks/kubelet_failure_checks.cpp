// Says why the kubelet's unit has failed, and what to do about the messages that we know.
#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

struct KnownMessage {
  const char* part;  // in lower case
  const char* advice;
  const char* command = "";
  // The finding that knows more about this cause, such as the file and the key. Its fix is taken if it is there.
  std::string_view finding = "kubelet-will-not-start";
  const char* second_part = "";
};

// The first that fits counts, so a message that wraps others comes after them.
constexpr std::array kKnownMessages{
    KnownMessage{"running with swap on", "Turn swap off, also in /etc/fstab, or give the kubelet failSwapOn: false.",
                 "swapoff --all"},
    KnownMessage{"unknown flag", "Remove that flag. Older nodes have it in /var/lib/kubelet/kubeadm-flags.env."},
    KnownMessage{"flag provided but not defined", "Remove that flag. A flag for the kubelet goes after --kubelet-arg."},
    KnownMessage{"unrecognized feature gate", "Remove that gate from featureGates or --feature-gates."},
    KnownMessage{"cannot set feature gate", "Remove that gate from featureGates or --feature-gates."},
    KnownMessage{"feature gate", "Switch that gate on in featureGates, or remove the setting that needs it."},
    KnownMessage{"unknown command",
                 "Remove that word from its arguments. A flag's value may need quotes, or an = sign."},
    KnownMessage{"policy option", "Correct that policy option, or switch on the feature gate for its level."},
    KnownMessage{"unsupported options", "Remove cpuManagerPolicyOptions, which only the static policy takes."},
    KnownMessage{"unable to determine reserved cpu",
                 "The static policy needs reservedSystemCPUs, or cpu in a reservation."},
    KnownMessage{"not a subset of online-cpus", "Bring those CPUs online, or correct reservedSystemCPUs.", "",
                 "kubelet-reserved-not-online"},
    KnownMessage{"grace period must be", "Give that signal a line in evictionSoftGracePeriod too."},
    KnownMessage{"invalid kernel flag", "Set those sysctls as the message says, or drop protectKernelDefaults."},
    KnownMessage{"machines with more than", "Set the topology policy none, or its option max-allowable-numa-nodes."},
    KnownMessage{"start cpu manager error", "If it fails so again, drain the node and remove its cpu_manager_state.",
                 "", "stale-cpu-manager-state"},
    KnownMessage{"start memory manager error",
                 "If it fails so again, drain the node and remove its memory_manager_state.", "",
                 "stale-memory-manager-state"},
    KnownMessage{"the total amount", "Make reservedMemory the sum of the reservations and the eviction threshold.", "",
                 "reserved-memory-mismatch"},
    KnownMessage{"failed to enforce", "A reserved cgroup is missing, or lacks a controller.", "coreward apply",
                 "missing-reserved-cgroup"},
    KnownMessage{"host using cgroup v1", "Boot with systemd.unified_cgroup_hierarchy=1, or set failCgroupV1: false.",
                 "", "cgroup-v1-refused"},
    KnownMessage{"cgroup subsystem not mounted", "Switch that controller on among the boot arguments.", "",
                 "missing-controller"},
    KnownMessage{"failed to find memory cgroup", "Boot with cgroup_memory=1 cgroup_enable=memory.", "",
                 "missing-controller"},
    KnownMessage{"kubelet cgroup driver", "Give the kubelet and the runtime the same cgroup driver.", "",
                 "driver-mismatch"},
    KnownMessage{"invalid node allocatable", "Lower kubeReserved, systemReserved or evictionHard to fit this machine."},
    KnownMessage{
        "unknown service runtime.v1",
        "The runtime runs without its CRI plugin, or is too old. Mend that and restart it. containerd says why here:",
        "journalctl --unit containerd --boot --priority info --grep cri --lines 5 --no-pager || true",
        "runtime-will-not-start"},
    KnownMessage{"cri v1 runtime api",
                 "The runtime does not answer at that socket. Start it, or correct containerRuntimeEndpoint.",
                 "systemctl start containerd.service 2>/dev/null || systemctl start crio.service",
                 "runtime-will-not-start"},
    KnownMessage{"bootstrap kubeconfig",
                 "The kubelet has no valid credentials: its certificate has expired, or the node never joined. Renew "
                 "kubelet.conf, or join the cluster again.",
                 "", ""},
    KnownMessage{"client ca file", "Put the cluster's CA certificate back there, or join the cluster again.", "", ""},
    KnownMessage{"address already in use", "Another program has the kubelet's port, such as a second kubelet. Stop it:",
                 "ss --listening --tcp --numeric --processes", ""},
    KnownMessage{"inotify_init: too many open files",
                 "The node is out of inotify instances. To last, set this in /etc/sysctl.d.",
                 "sysctl fs.inotify.max_user_instances=$((2 * $(sysctl --values fs.inotify.max_user_instances)))", ""},
    KnownMessage{"inotify_add_watch", "The node is out of inotify watches. To last, set this in /etc/sysctl.d.",
                 "sysctl fs.inotify.max_user_watches=$((2 * $(sysctl --values fs.inotify.max_user_watches)))", "",
                 "no space left"},
    KnownMessage{"no space left on device", "Make room on that file system.", "df --human-readable /var/lib /run", ""},
    KnownMessage{"failed to load environment files",
                 "Restore the unit's EnvironmentFile=, or put a dash before its name."},
    KnownMessage{"status=203/exec", "The program in the unit's ExecStart= is missing or cannot run. Install it again.",
                 "", ""},
    KnownMessage{"oom killer", "It was killed for lack of memory. This shows who uses it:", "coreward usage", ""},
    KnownMessage{"failed to read kubelet config file",
                 "Its configuration file is missing. That is normal before `kubeadm join` or `init`, which writes it.",
                 "", ""},
    KnownMessage{"failed to load kubelet config", "Correct that file as the message says.", "", "configuration-broken"},
    KnownMessage{"invalid configuration", "Correct the setting that the message names."},
};

const KnownMessage* known_message_in(const LastWords& last) {
  std::string text = lower_case(last.fatal);
  for (const std::string& line : last.ending) text += '\n' + lower_case(line);
  const auto* const found = std::ranges::find_if(kKnownMessages, [&](const KnownMessage& known) {
    return has_part(text, known.part) && has_part(text, known.second_part);
  });
  return found == kKnownMessages.end() ? nullptr : found;
}

std::string fix_for_failure(const Facts& facts, const LastWords& last, const Diagnostics& obstacles) {
  const std::string unit = fixes::kubelet_unit(facts);
  const KnownMessage* const known = known_message_in(last);
  std::vector<std::string> parts;
  if (known != nullptr && std::ranges::count(obstacles, known->finding, &Diagnostic::id) == 0) {
    parts.push_back(comment(known->advice) + known->command + (*known->command == '\0' ? "" : "\n"));
  } else if (obstacles.empty()) {
    parts.push_back(comment("Remove the cause that the message names. This shows what came before it:") +
                    fmt::format("journalctl --unit {} --boot --lines 30 --no-pager\n", unit));
  }
  for (const Diagnostic& obstacle : obstacles) {
    if (!is_among(parts, obstacle.fix)) parts.push_back(obstacle.fix);
  }
  // systemd refuses to start a unit that has just failed too often.
  std::string fix = fmt::format("systemctl reset-failed {}\n", unit);
  for (const std::string& part : parts) fix += part.ends_with('\n') ? part : part + '\n';
  const bool starts = fix.ends_with(fmt::format("start {}\n", unit));
  return starts ? fix : fix + fmt::format("systemctl restart {}\n", unit);
}

}  // namespace

Verdict kubelet_failed(const Facts& facts, const Diagnostics& obstacles) {
  using State = KubeletUnit::State;
  const std::optional<KubeletUnit>& unit = *TRY(seen(facts.kubelet_unit));
  if (!unit || !unit->is_failing()) return {};
  const LastWords& last = unit->last_words;
  const char* const how = unit->state == State::kFailed       ? "has failed"
                          : unit->state == State::kRestarting ? "keeps restarting"
                                                              : "has just been restarted after it ended";
  Diagnostic finding{.message = fmt::format("{} {}: {}", unit->name, how,
                                            last.fatal.empty() ? "the journal does not say why" : last.fatal),
                     .severity = Severity::kError,
                     .evidence = last.ending,
                     .fix = fix_for_failure(facts, last, obstacles)};
  if (unit->restarts > 0) finding.evidence.push_back("systemd has restarted it " + counted(unit->restarts, "time"));
  return Diagnostics{finding};
}

// Somebody may have stopped it on purpose.
Verdict kubelet_stopped(const Facts& facts) {
  const std::optional<KubeletUnit>& unit = *TRY(seen(facts.kubelet_unit));
  if (!unit || unit->state != KubeletUnit::State::kStopped) return {};
  return Diagnostics{
      {.message = unit->name + " does not run: it was stopped, is not enabled, or needs a unit that has failed",
       .severity = Severity::kInfo,
       .fix = comment("Unless that is meant, mend any error above, and then:") +
              fmt::format("systemctl enable --now {}\n", fixes::kubelet_unit(facts))}};
}

}  // namespace coreward::checks
