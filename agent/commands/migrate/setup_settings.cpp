#include "agent/commands/migrate/setup_settings.h"

#include <algorithm>

#include <fmt/format.h>

#include "agent/commands/init/init.h"
#include "agent/commands/migrate/blockers.h"
#include "agent/commands/migrate/boot_arguments.h"
#include "agent/commands/migrate/set_keys.h"
#include "agent/commands/migrate/setup_record.h"
#include "agent/commands/render/render.h"
#include "agent/inputs/config/own_config.h"
#include "agent/inputs/formats/read_toml.h"
#include "agent/inputs/kubelet/kubelet_config.h"
#include "agent/inputs/kubelet/kubelet_json.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "policy/plan/plan_in_force.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kMainToml = "/etc/coreward/coreward.toml";
constexpr const char* kCgroupsToml = "/etc/coreward/conf.d/10-kubelet-cgroups.toml";

bool has_settings(std::string_view toml) { return !trim(toml_without_comments(toml)).empty(); }

// It tells a second run that the file was made for the same options. Measuring again would give other amounts.
std::string first_line_for(const MigrationOptions& options) {
  if (options.from)
    return fmt::format("# From `coreward setup --from`, with a file whose checksum is {:08x}.\n",
                       fnv1a(options.from->text));
  return fmt::format("# From `coreward setup --for {}`.\n",
                     options.for_low_latency == true ? "low-latency" : "general");
}

// Returns the CPUs for the boot arguments.
Result<std::optional<BootCpus>> add_main_toml(const Node& node, const ConfigOverrides& overrides,
                                              const Migration& record, Migration& migration, MigrationReport& report) {
  const MigrationOptions& options = report.options;
  std::optional<BootCpus> recorded = boot_cpus_in(record.boot_file.later);
  const bool is_asked = options.from || options.for_low_latency.has_value();
  if (overrides.config && is_asked)
    return bad_input("--config: with --for or --from, setup writes the TOML itself; give only one");
  ConfigFiles files(node.root);
  const std::vector<TextFile> present = TRY(read_own_files(files, overrides.config));
  if (overrides.config || (!is_asked && std::ranges::any_of(present, has_settings, &TextFile::text))) return recorded;
  const auto main = std::ranges::find(present, kMainToml, &TextFile::path);
  const std::string earlier = main != present.end() ? main->text : "";
  const std::string first_line = first_line_for(options);
  if (earlier.starts_with(first_line)) return recorded;

  const InitialConfig proposed = TRY(initial_config(node, options.for_low_latency == true, options.from));
  std::ranges::copy(proposed.warnings, std::back_inserter(report.warnings));
  const std::string old_settings = toml_without_comments(earlier);
  const std::string new_settings = toml_without_comments(proposed.settings);
  const FileChange change = TRY(change_to(node.root, kMainToml, first_line + proposed.settings));
  const FileChange* ours = find_change(record, kMainToml);
  if (has_settings(earlier) && words(old_settings) != words(new_settings) &&
      (ours == nullptr || ours->later != change.earlier)) {
    block_unless_forced(
        {"file-edited",
         fmt::format("{} has settings, which this would replace; `coreward setup` alone goes by them", kMainToml)},
        report);
  }
  migration.own_files.push_back(change);
  for (const TextFile& file : present) {
    if (file.path != kMainToml && file.path != kCgroupsToml && has_settings(file.text))
      report.warnings.push_back(
          {"overridden", fmt::format("{} is read after {}, so its settings prevail", file.name(), kMainToml)});
  }
  // None are proposed for a kernel that runs with ours already.
  return proposed.boot_cpus || (!options.from && options.for_low_latency != true) ? proposed.boot_cpus : recorded;
}

// The pools come from our TOML, which under the static policy may fit only the kubelet that comes next.
Result<Decision> decide_for_next_kubelet(Node node) {
  Result<Decision> decision = decide(node);
  std::optional<KubeletSettings>& kubelet = node.config.settings.kubelet;
  if (decision || !kubelet || !kubelet->static_policy.value) return decision;
  kubelet->static_policy.value = false;
  return decide(node);
}

// As `render kubelet` has them, less what would restart the kubelet for nothing.
Result<KubeletSettings> rendered_settings(const Node& node, const Decision& decision, const KubeletSettings& base,
                                          MigrationReport& report) {
  const Rendering rendering = TRY(render_kubelet(node, decision));
  // Setup itself sees to the differences that these tell of.
  std::ranges::copy_if(rendering.warnings, std::back_inserter(report.warnings),
                       [](const Diagnostic& warning) { return warning.id != "differs-from-kubelet"; });
  KubeletSettings wanted = TRY(with_drop_in(base, {kDropInName, rendering.text}, {}));
  // Another driver would move every pod's cgroup.
  wanted.driver = base.driver;
  const bool picks_the_same = base.static_policy.value && wanted.static_policy.value && wanted.reserved_cpus &&
                              wanted.reserved_cpus->value == decision.next.pools.kubelet_reserved &&
                              wanted.kube_reserved.amounts == base.kube_reserved.amounts &&
                              wanted.system_reserved.amounts == base.system_reserved.amounts;
  return picks_the_same ? base : wanted;
}

// The kubelet refuses a list of CPUs beside a reserved cgroup, so our TOML takes over the cgroups that it had.
std::string cgroups_taken_over(const KubeletSettings& base, const Settings& wanted) {
  std::string lines;
  const auto add = [&](const char* table, const KubeletReservation& from, const KubeletReservation& to,
                       const OwnReservation& own) {
    if (!from.cgroup || to.cgroup) return;
    if (!own.cgroup) lines += fmt::format("{}.cgroup = {}\n", table, KeyValues(from.cgroup->value).dump());
    if (own.enforce || from.enforcement.value == Enforcement::kNone) return;
    std::vector<std::string> kinds{"cpuset"};
    const bool enforces_all = from.enforcement.value == Enforcement::kAll;
    if (from.amounts.cpu) kinds.emplace_back("cpu");
    if (enforces_all && from.amounts.memory) kinds.emplace_back("memory");
    if (enforces_all && from.amounts.pids) kinds.emplace_back("pids");
    lines += fmt::format("{}.enforce = {}\n", table, KeyValues(kinds).dump());
  };
  add("kube_reserved", base.kube_reserved, wanted.kubelet->kube_reserved, wanted.own.kube_reserved);
  add("system_reserved", base.system_reserved, wanted.kubelet->system_reserved, wanted.own.system_reserved);
  return lines.empty() ? ""
                       : "# From `coreward setup`, which writes this file anew. These were the kubelet's.\n" + lines;
}

Drafts own_drafts(const Migration& migration) {
  Drafts drafts;
  for (const FileChange& file : migration.own_files) drafts[file.path] = file.later;
  if (migration.toml.is_change()) drafts[migration.toml.path] = migration.toml.later;
  return drafts;
}

}  // namespace

Result<Config> config_with_own_files(const Node& node, const ConfigOverrides& overrides, const Migration& migration) {
  Config config = node.config;
  ConfigFiles files(node.root, own_drafts(migration));
  config.own_files = TRY(read_own_files(files, overrides.config));
  config.settings.own = TRY(parse_own_settings(config.own_files));
  return config;
}

Result<std::optional<SetupSettings>> choose_settings(const Facts& facts, const ConfigOverrides& overrides,
                                                     const KubeletBase& base, const Migration& record,
                                                     Migration& migration, MigrationReport& report) {
  Node node = facts.node;
  std::optional<KubeletSettings>& kubelet = node.config.settings.kubelet;
  // The CPU policy that a migration has given the kubelet since the first setup stays.
  if (kubelet)
    kubelet = kubelet->static_policy == base.settings.static_policy && kubelet->cpu_options == base.settings.cpu_options
                  ? base.settings
                  : with_cpu_policy_of(*kubelet, base.settings);
  node.config.settings.own = {};
  const std::optional<BootCpus> boot_cpus = TRY(add_main_toml(node, overrides, record, migration, report));
  // What was taken over from the kubelet is worked out anew.
  if (const FileChange* ours = find_change(record, kCgroupsToml))
    migration.own_files.push_back(TRY(change_to(node.root, kCgroupsToml, ours->earlier)));
  node.config = TRY(config_with_own_files(node, overrides, migration));
  Settings& settings = node.config.settings;
  check_enforces(settings.own, report);

  const bool ends_static_policy =
      settings.kubelet && settings.kubelet->static_policy.value && settings.own.pods.places();
  if (ends_static_policy) {
    Settings carried = carried_over(settings, facts.decision->in_force.pools, MigrationTarget::kPlacement);
    // The CPUs that the TOML names stand against those that the static policy had.
    if (settings.own.reserved_cpus || settings.own.reserved_count)
      carried.own.reserved_cpus = settings.own.reserved_cpus;
    ConfigOverrides with_drafts = overrides;
    with_drafts.drafts = own_drafts(migration);
    const Result<FileChange> toml = toml_change(node, with_drafts, carried.own);
    if (!toml) {
      report.blockers.push_back({"cannot-change-setting", toml.error().message});
      return std::nullopt;
    }
    migration.toml = *toml;
    settings = std::move(carried);
  }
  const Decision decision = TRY(decide_for_next_kubelet(node));
  const Result<KubeletSettings> rendered =
      rendered_settings(node, decision, settings.kubelet.value_or(base.settings), report);
  if (!rendered) {
    report.blockers.push_back({"no-plan", rendered.error().message});
    return std::nullopt;
  }
  SetupSettings wanted{
      .settings = settings, .boot_cpus = boot_cpus, .names_slice = settings.own.kube_reserved.cgroup.has_value()};
  wanted.settings.kubelet = *rendered;
  if (wanted.boot_cpus) wanted.boot_cpus->cpus -= node.machine.whole_cores(decision.next.pools.reserved);
  if (const std::string lines = cgroups_taken_over(base.settings, wanted.settings);
      !lines.empty() && !overrides.config) {
    std::erase_if(migration.own_files, [](const FileChange& file) { return file.path == kCgroupsToml; });
    migration.own_files.push_back(TRY(change_to(node.root, kCgroupsToml, lines)));
    wanted.settings.own = TRY(config_with_own_files(node, overrides, migration)).settings.own;
  }
  std::erase_if(migration.own_files, [](const FileChange& file) { return !file.is_change(); });
  return wanted;
}

}  // namespace coreward
