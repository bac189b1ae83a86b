#include "agent/node/neighbours.h"

#include <array>
#include <deque>

#include <fmt/core.h>

#include "agent/formats/spelling.h"
#include "agent/kubelet/runtime_driver.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using Items = std::set<QuietItem>;

constexpr std::size_t kMostProfiles = 32;
constexpr std::array kMasks{QuietItem::kInterrupts, QuietItem::kWorkqueues, QuietItem::kKernelThreads};
// In TuneD's order of preference. From 2.23 profiles have a folder of their own.
constexpr std::array kProfileFolders{"/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned"};

// What a key of a profile makes TuneD set.
// https://github.com/redhat-performance/tuned/tree/master/tuned/plugins
Items items_of_key(std::string_view key) {
  if (key == "isolated_cores") return {kMasks.begin(), kMasks.end()};
  if (key == "banned_cpus" || key == "default_irq_smp_affinity" || key == "affinity") return {QuietItem::kInterrupts};
  if (key.ends_with("workqueue/cpumask")) return {QuietItem::kWorkqueues};
  if (key.ends_with("rps_cpus")) return {QuietItem::kRps};
  if (key == "kernel.watchdog_cpumask") return {QuietItem::kWatchdog};
  if (key == "vm.stat_interval") return {QuietItem::kVmstat};
  if (key == "kernel.timer_migration") return {QuietItem::kTimers};
  if (key.ends_with("default.interval_probe_time_ms")) return {QuietItem::kNeighbourProbes};
  if (key == "pm_qos_resume_latency_us") return {QuietItem::kLatency};
  if (key == "governor") return {QuietItem::kGovernor};
  return {};
}

std::vector<std::pair<std::string_view, std::string_view>> assignments_in(std::string_view text) {
  std::vector<std::pair<std::string_view, std::string_view>> assignments;
  for (std::string_view line : split(text, '\n')) {
    line = line.substr(0, line.find('#'));
    const std::size_t equals = line.find('=');
    if (equals != std::string_view::npos)
      assignments.emplace_back(trim(line.substr(0, equals)), trim(line.substr(equals + 1)));
  }
  return assignments;
}

// Of the active profiles, and of all that they include.
Result<Items> items_of_profiles(ConfigFiles& files, std::string_view active) {
  Items items;
  std::deque<std::string> names;
  const auto add_names = [&](std::string list) {
    // A function such as ${f:virt_check:one:other} chooses among profiles, so each that it names counts.
    std::ranges::replace_if(
        list, [](char letter) { return is_among(std::string_view(",;:{}\"'"), letter); }, ' ');
    for (std::string_view name : words(list)) {
      // A dash marks a profile that need not exist.
      if (name.starts_with('-')) name.remove_prefix(1);
      if (!is_among(names, name) && names.size() < kMostProfiles && name.find('/') == std::string_view::npos)
        names.emplace_back(name);
    }
  };
  add_names(std::string(active));
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string& name = names[i];
    // These isolate CPUs, wherever their files are.
    for (const char* pattern :
         {"cpu-partitioning*", "realtime*", "microshift-baseline", "openshift-node-performance*"}) {
      if (fits_glob(name, pattern)) items.insert(kMasks.begin(), kMasks.end());
    }
    // A profile in /etc may include the packaged one of its own name, so each counts.
    for (const char* folder : kProfileFolders) {
      const std::optional<TextFile> file = TRY(files.read_if_present(fmt::format("{}/{}/tuned.conf", folder, name)));
      if (!file) continue;
      for (const auto& [key, value] : assignments_in(file->text)) {
        if (key == "include") add_names(std::string(value));
        items.merge(items_of_key(key));
      }
    }
  }
  return items;
}

bool has_process(const Root& root, std::string_view name_prefix) {
  return std::ranges::any_of(root.subdirectories("/proc"), [&](const std::string& name) {
    const std::optional<int> pid = parse_integer<int>(name);
    return pid && read_process(root, *pid).value_or(Process()).name.starts_with(name_prefix);
  });
}

Result<void> add_tuned(ConfigFiles& files, Neighbours& neighbours) {
  const Root& root = files.root();
  // On OpenShift TuneD runs in a pod, and leaves only its boot arguments on the host.
  if (root.attribute("/proc/cmdline").value_or("").find("tuned.non_isolcpus=") != std::string::npos) {
    for (const QuietItem item : kMasks) neighbours[item] = "TuneD, which has set tuned.non_isolcpus= at boot";
  }
  const std::optional<TextFile> active = TRY(files.read_if_present(kTunedProfileFile));
  const std::optional<TextFile> last = TRY(files.read_if_present(kTunedLastProfileFile));
  const std::string names(trim((active ? active->text : "") + (last ? " " + last->text : "")));
  const Items items = TRY(items_of_profiles(files, names));
  // At boot we may start before it, and it would then take our masks for the originals.
  if (items.empty() || !(root.exists(kTunedPidFile) || root.exists(kTunedEnabledFile) || has_process(root, "tuned")))
    return {};
  for (const QuietItem item : items)
    neighbours[item] = "TuneD and its profile " + in_quotes(comma_separated(words(names)));
  return {};
}

}  // namespace

Result<Neighbours> find_neighbours(const Root& root) {
  ConfigFiles files(root);
  Neighbours neighbours;
  if (root.exists(kStarlingxFile)) {
    for (const QuietItem item : kMasks) neighbours[item] = "StarlingX's affine-platform.service";
  }
  // The folder outlasts the plugin, and its settings are in the API server.
  if (root.exists(kNriPolicyFolder) && has_process(root, "nri-resource-po")) {
    for (const QuietItem item : {QuietItem::kInterrupts, QuietItem::kLatency, QuietItem::kGovernor})
      neighbours[item] = "the NRI resource policy plugin";
  }
  if (const std::optional<std::string> file = TRY(crio_file_with_irq_hook(files)))
    neighbours[QuietItem::kInterrupts] = "CRI-O, whose irq-load-balancing annotation " + *file + " allows";
  TRY(add_tuned(files, neighbours));
  return neighbours;
}

std::string bare_tuned_profile(std::string_view text) {
  std::string kept;
  for (const auto& [key, value] : assignments_in(text)) {
    if (key == "include" || !items_of_key(key).empty())
      kept += fmt::format("{}={}\n", key, key == "include" ? value : "");
  }
  return kept;
}

}  // namespace coreward
