#include "agent/commands/migrate/next_start.h"

#include <utility>

#include <fmt/core.h>

#include "agent/inputs/formats/slips.h"
#include "agent/inputs/kubelet/kubelet_config.h"
#include "agent/inputs/kubelet/unit_drop_ins.h"
#include "agent/inputs/node/kubelet_start.h"
#include "agent/inputs/node/migrated_kubelet.h"

namespace coreward {
namespace {

// The running kubelet lacks a flag that the draft of its unit adds, so then only the files tell its next start.
Result<Config> config_at_next_start(const Node& node, const ConfigOverrides& overrides) {
  if (!overrides.drafts.contains(kConfigDirDropIn)) return load_config(node.root, overrides);
  ConfigFiles files(node.root, overrides.drafts);
  const KubeletLaunch launch = TRY(find_kubelet_launch(files, std::nullopt));
  Config config;
  KubeletConfig kubelet = TRY(load_kubelet_config(files, launch, std::nullopt, config.warnings));
  config.settings.kubelet = std::move(kubelet.settings);
  config.kubelet_start = std::move(kubelet.start);
  return config;
}

// Two limits of old kubelets that only the operator can get around. True if one blocks.
bool block_if_too_old(const Node& node, int release, const Migration& migration, MigrationReport& report) {
  if (release < kFirstWithConfigDir && migration.unit_file.is_change() && migration.unit_file.later) {
    report.blockers.push_back(
        {"cannot-change-setting",
         fmt::format("before 1.{} the kubelet takes no drop-in; put {} into its own file, and restart it",
                     kFirstWithConfigDir, migration.kubelet_keys)});
    return true;
  }
  const Setting<CpuOptions>& options = node.config.settings.kubelet->cpu_options;
  const bool is_inherited = options.value != CpuOptions() && !options.origin.starts_with(migration.kubelet_file.path);
  if (release >= kFirstThatClearsOptions || migration.to != MigrationTarget::kPlacement || !is_inherited) return false;
  report.blockers.push_back(
      {"cannot-change-setting",
       fmt::format("{}: before 1.{} no drop-in can clear this, and without the static policy the kubelet exits on it; "
                   "take it out of that file and of whatever writes the file, list the options in pods.options, and "
                   "restart the kubelet",
                   options.origin, kFirstThatClearsOptions)});
  return true;
}

}  // namespace

// A snapshot has neither the kubelet's files nor its unit, and another capture may lack the unit.
bool can_read_back(const Node& node) {
  if (node.config.is_saved) return false;
  ConfigFiles files(node.root);
  return node.root.is_live() || !lacks_config_dir(node.config) ||
         !read_service_unit(files, kKubeletUnit).value_or(ServiceUnit()).command.empty();
}

Result<KubeletSettings> settings_at_next_start(const Node& node, ConfigOverrides overrides, const FileChange& change) {
  overrides.drafts[change.path] = change.later;
  return TRY(config_at_next_start(node, overrides)).settings.kubelet.value_or(KubeletSettings());
}

void check_kubelet_would_start(const Node& node, ConfigOverrides overrides, const Migration& migration,
                               MigrationReport& report) {
  const Config& now = node.config;
  const bool changes_files = migration.kubelet_file.is_change() || migration.unit_file.is_change();
  if (!now.settings.kubelet || !now.kubelet_host || (!changes_files && !migration.restarts_kubelet)) return;
  const std::optional<KubeletVersion>& version = now.kubelet_host->version;
  if (version && block_if_too_old(node, version->minor, migration, report)) return;
  for (const FileChange* const file : {&migration.kubelet_file, &migration.unit_file}) {
    if (file->is_change()) overrides.drafts[file->path] = file->later;
  }
  const Result<Config> later = changes_files && can_read_back(node) ? config_at_next_start(node, overrides) : now;
  if (!later) return report.blockers.push_back({"cannot-change-setting", later.error().message});
  const StartOutlook outlook = outlook_after_change(node, later->kubelet_start, later->settings.kubelet);
  for (const KubeletRefusal& refusal : outlook.added)
    report.blockers.push_back({kKubeletWillNotStart, refusal.message()});
  if (!migration.restarts_kubelet) return;
  for (const KubeletRefusal& refusal : outlook.staying)
    report.blockers.push_back({kKubeletWillNotStart, refusal.message()});
  if (outlook.doubt)
    report.warnings.push_back({"not-checked", "could not check that the kubelet would start: " + *outlook.doubt});
}

}  // namespace coreward
