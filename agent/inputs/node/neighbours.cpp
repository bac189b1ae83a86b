#include "agent/inputs/node/neighbours.h"

#include <algorithm>

#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "agent/inputs/node/tuned_profile.h"
#include "topology/base/text.h"
#include "topology/process.h"

namespace coreward {
namespace {

Result<bool> has_process(const Root& root, std::string_view name) {
  const ProcessList processes = list_processes(root);
  if (std::ranges::count(processes.found, name, &Process::name) > 0) return true;
  TRY(processes.is_complete);
  return false;
}

Result<void> add_tuned(ConfigFiles& files, Neighbours& neighbours) {
  const Root& root = files.root();
  const std::optional<TextFile> active = TRY(files.read_if_present(kTunedProfileFile));
  // On OpenShift TuneD runs in a pod, and leaves only its boot arguments on the host. Where the host has TuneD's files
  // they are the better sign, since a boot argument outlasts its profile until the next boot.
  if (!active &&
      TRY(root.read_if_present("/proc/cmdline")).value_or("").find("tuned.non_isolcpus=") != std::string::npos) {
    for (const QuietItem item : items_set_by_isolating_profiles())
      neighbours[item] = "TuneD, which has set tuned.non_isolcpus= at boot";
  }
  const std::optional<TextFile> last = TRY(files.read_if_present(kTunedLastProfileFile));
  const std::string names(trim((active ? active->text : "") + (last ? " " + last->text : "")));
  const std::set<QuietItem> items = TRY(items_set_by_profiles(files, names));
  // An enabled TuneD counts even before it runs: at boot it may start after us, and would save our masks as originals.
  if (items.empty() ||
      !(files.exists(kTunedPidFile) || files.exists(kTunedEnabledFile) || TRY(has_process(root, "tuned"))))
    return {};
  for (const QuietItem item : items)
    neighbours[item] = "TuneD and its profile " + in_quotes(comma_separated(words(names)));
  return {};
}

// StarlingX moves workqueues only on a low-latency worker. Without a subfunction line we assume that it does. See
// https://github.com/starlingx/utilities/blob/master/utilities/worker-utils/worker-utils/affine-platform.sh.
bool starlingx_spares_workqueues(std::string_view platform) {
  return std::ranges::any_of(split(platform, '\n'), [](std::string_view line) {
    return line.starts_with("subfunction=") && !has_part(line, "worker,lowlatency");
  });
}

Result<void> add_starlingx(ConfigFiles& files, Neighbours& neighbours) {
  const std::optional<TextFile> platform = TRY(files.read_if_present(kStarlingxFile));
  if (!platform) return {};
  for (const QuietItem item : {QuietItem::kInterrupts, QuietItem::kWorkqueues, QuietItem::kKernelThreads}) {
    if (item != QuietItem::kWorkqueues || !starlingx_spares_workqueues(platform->text))
      neighbours[item] = "StarlingX's affine-platform.service";
  }
  return {};
}

}  // namespace

Result<Neighbours> find_neighbours(const Root& root, const Config& config) {
  ConfigFiles files(root);
  Neighbours neighbours;
  TRY(add_starlingx(files, neighbours));
  // The folder stays after the plugin is removed, so we also look for its process. We cannot read its settings.
  if (files.exists(kNriPolicyFolder) && TRY(has_process(root, "nri-resource-po"))) {
    for (const QuietItem item : {QuietItem::kInterrupts, QuietItem::kLatency, QuietItem::kGovernor})
      neighbours[item] = "the NRI resource policy plugin";
  }
  // CRI-O's files outlast a change to another runtime.
  if (config.may_use_crio) {
    if (const std::optional<std::string> file = TRY(crio_file_that_allows(files, kCrioIrqAnnotation)))
      neighbours[QuietItem::kInterrupts] = kCrioHook + *file + " allows";
  }
  TRY(add_tuned(files, neighbours));
  return neighbours;
}

std::optional<std::string> redact_neighbour_file(const std::string& path, std::string_view text) {
  if (path == kStarlingxFile) return starlingx_spares_workqueues(text) ? "subfunction=worker\n" : "";
  return redact_tuned_file(path, text);
}

}  // namespace coreward
