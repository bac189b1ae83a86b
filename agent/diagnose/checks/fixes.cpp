#include "agent/diagnose/checks/fixes.h"

#include <algorithm>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward::fixes {
namespace {

std::string discard_checkpoint(const Facts& facts, const std::string& file) {
  return fmt::format("systemctl stop {0}\nmv {1} {1}.old\nsystemctl start {0}\n", kubelet_unit(facts),
                     shell_word(file));
}

}  // namespace

// A shell with comments off runs "#" as a command and expands the rest of the line, so special characters are quoted.
// An unmatched quote would also invert the quoting of every later line.
std::string comment(std::string_view text) {
  const std::string line = printable(text);
  if (line.find_first_of("$`\\\"!") != std::string::npos) return "# " + shell_word(line) + "\n";
  const bool is_plain = line.find_first_of("';&|<>(){}[]*?~^#") == std::string::npos;
  return is_plain ? "# " + line + "\n" : "# \"" + line + "\"\n";
}

std::string show_config(std::string_view advice) {
  return comment(fmt::format("{}This shows which file has each setting:", advice)) + "coreward config\n";
}

std::string show_usage() {
  return comment("This shows who uses what, and the reservation that would do:") + "coreward usage\n";
}

std::string restrain_pods(Kind kind) {
  return comment(
      kind == Kind::kMemory
          ? "Move pods away, or give the largest ones a memory limit."
          : "Restart the pod that leaks tasks. With podPidsLimit, the kubelet keeps one pod from taking all.");
}

// k3s and RKE2 run the kubelet from a unit of their own.
std::string kubelet_unit(const Facts& facts) {
  if (facts.kubelet_unit && *facts.kubelet_unit) return shell_word((*facts.kubelet_unit)->name);
  for (const char* name : kKubeletNames) {
    const Task* task = facts.host_process(name);
    if (task != nullptr && task->cgroups.path.ends_with(".service"))
      return shell_word(file_name_of(task->cgroups.path));
  }
  return "kubelet.service";
}

std::string restart_kubelet(const Facts& facts) {
  if (facts.decision && facts.decision->checkpoint_overrules) return reconcile_cpu_policy(facts);
  return fmt::format("systemctl restart {}\n", kubelet_unit(facts));
}

// Where our TOML goes with the checkpoint, it is the kubelet's files that were changed behind our back.
std::string reconcile_cpu_policy(const Facts& facts) {
  const Config& config = facts.node.config;
  const bool places = config.settings.own.pods.places();
  const bool was_migrated = std::ranges::count(config.own_files, kMigrationToml, &TextFile::path) > 0;
  const bool files_say_static = config.settings.kubelet && config.settings.kubelet->static_policy.value;
  const bool are_files_wrong = places ? files_say_static : was_migrated && !files_say_static;
  return are_files_wrong && config.editable_kubelet_file != "" ? migrate_again(facts) : discard_cpu_state(facts);
}

std::string migrate_again(const Facts& facts) {
  const bool places = facts.node.config.settings.own.pods.places();
  const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
  // Nobody pins containers here, and a migration would change that.
  if (!places && kubelet && !kubelet->static_policy.value && !facts.node.root.exists(kMigrationToml) &&
      facts.node.root.exists(kSetupFile))
    return comment("This brings the drop-ins of coreward up to date:") + "coreward setup\n";
  return comment("This puts the CPU policy into drop-ins of coreward, and restarts the kubelet only if it is down:") +
         fmt::format("coreward migrate --to {}\n",
                     name_of(places ? MigrationTarget::kPlacement : MigrationTarget::kStatic));
}

std::string discard_cpu_state(const Facts& facts) {
  return comment("Running containers may get other CPUs, so drain the node first if that matters.") +
         discard_checkpoint(facts, facts.node.config.cpu_state_file());
}

std::string discard_memory_state(const Facts& facts) {
  return comment("Running containers may be counted on other NUMA nodes, so drain the node first if that matters.") +
         discard_checkpoint(facts, facts.memory_state_file());
}

std::string recreate(const SeenPod& pod) {
  if (pod.name.empty()) return comment("Then delete the pod with the uid " + pod.uid + ".");
  return fmt::format("kubectl delete pod --namespace={} -- {}\n", shell_word(pod.namespace_name), shell_word(pod.name));
}

std::string apply(const Facts& facts) {
  const Setting<Mode>& mode = facts.node.config.settings.own.mode;
  return (mode.value == Mode::kObserve ? comment("First set " + mode.origin + " to \"enforce\".") : "") +
         "coreward apply\n";
}

std::string change_kubelet(const Facts& facts, std::string_view change) {
  const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
  std::string fix = comment(change) +
                    comment("It ends pods that then no longer fit; `coreward render kubelet` checks that beforehand.");
  if (kubelet && (kubelet->kube_reserved.cgroup || kubelet->system_reserved.cgroup))
    fix += comment("It refuses a list of CPUs beside reserved cgroups: name those in coreward.toml instead.");
  if (kubelet && kubelet->static_policy.value)
    fix += comment("Stop it, delete " + facts.node.config.cpu_state_file() + ", and start it.");
  return fix + show_config();
}

std::string change_boot_argument(const Facts& facts, std::string_view argument, std::string_view change) {
  std::string place = "Change the kernel's arguments with your boot loader's tool, such as update-grub or grubby.";
  for (const WrittenArgument& written : facts.boot.written.value_or(std::vector<WrittenArgument>())) {
    if (written.dropped_by.empty() && fmt::format("{} ", argument).starts_with(written.text + ' '))
      place = fmt::format("It comes from {}. After the change there, update the boot loader's menu.", written.file);
  }
  return comment(change) + comment(place) + reboot();
}

std::string reboot() {
  return comment("Drain the node, and reboot it. This then shows what the kernel was given:") + "cat /proc/cmdline\n";
}

std::string set_and_apply(const Facts& facts, std::string_view key, std::string_view value) {
  // cpus.reserved and cpus.reserved_count override each other, so a later fix must overwrite the same file.
  const std::string_view file = key == "cpus.reserved_count" ? "cpus.reserved" : key;
  return fmt::format("mkdir -p /etc/coreward/conf.d\necho {} >/etc/coreward/conf.d/zz-{}.toml\n",
                     shell_word(fmt::format("{} = {}", key, value)), file) +
         apply(facts);
}

std::optional<std::string> make_quiet(const Facts& facts, QuietItem item) {
  const QuietSettings& settings = facts.node.config.settings.own.quiet;
  if (!facts.decision || !facts.owners || !facts.neighbours || facts.neighbours->contains(item) ||
      !settings.moves(item) || !(facts.owners->exclusive | facts.pools.isolated).includes(facts.pinned()))
    return std::nullopt;
  if (settings.is_enabled()) return apply(facts);
  return comment("The coreward service keeps the kernel's work off pinned CPUs from then on.") +
         set_and_apply(facts, "quiet.enable", "true");
}

std::string confine_to_pools(const Facts& facts) {
  const std::string lasting = comment("The coreward service keeps it so, also after a reboot.");
  if (!facts.pools.reserved.empty()) return lasting + apply(facts);
  const CpuSet& shared = facts.pools.shared;
  const int whole_core = shared.empty() ? 1 : facts.node.machine.whole_cores({shared.lowest()}).size();
  const int count = std::max(2, whole_core);
  return lasting + set_and_apply(facts, "cpus.reserved_count", std::to_string(shared.size() > count ? count : 1));
}

std::string remove_cgroup(const Facts& facts, const std::string& path) {
  std::string folders;
  for (const std::string& folder : facts.node.hierarchy.folders(path)) folders += " " + shell_word(folder);
  // This is safe, because the kernel refuses to remove a cgroup that still has a process.
  return fmt::format("for folder in{}; do [ ! -d \"$folder\" ] || find \"$folder\" -depth -type d -delete; done\n",
                     folders);
}

std::string set_limit(const Facts& facts, const std::string& cgroup, Controller controller, const char* file,
                      const std::string& value, const std::string& property) {
  if (facts.naming.systemd_is_init &&
      (cgroup.ends_with(".slice") || cgroup.ends_with(".scope") || cgroup.ends_with(".service")))
    return fmt::format("systemctl set-property --runtime -- {} {}\n", shell_word(file_name_of(cgroup)),
                       shell_word(property));
  return fmt::format("echo {} >{}\n", shell_word(value),
                     shell_word(facts.node.hierarchy.folder(controller, cgroup) + "/" + file));
}

}  // namespace coreward::fixes
