#include "agent/inputs/node/config.h"

#include <filesystem>

#include <fmt/core.h>

#include "agent/inputs/config/own_config.h"
#include "agent/inputs/kubelet/distributions.h"
#include "agent/inputs/kubelet/kubelet_config.h"
#include "agent/inputs/kubelet/kubelet_launch.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "agent/inputs/node/read_inputs.h"
#include "agent/inputs/node/saved_config.h"
#include "policy/plan/unknown.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

Result<KubeletConfig> load_kubelet(ConfigFiles& files, const KubeletLaunch& launch, const ConfigOverrides& overrides,
                                   Config& config) {
  std::optional<TextFile> named;
  if (overrides.kubelet_config) {
    named = TRY(files.read_named(*overrides.kubelet_config, "--kubelet-config"));
  } else if (const MaybeSetting<std::string>& path = config.settings.own.kubelet_config) {
    named = TRY(files.read_if_present(path->value));
    if (!named) {
      config.warnings.push_back(
          {"configuration", fmt::format("{}: {} does not exist, so there is no kubelet configuration yet", path->origin,
                                        in_quotes(path->value))});
      return KubeletConfig();
    }
  }
  return load_kubelet_config(files, launch, named, config.warnings);
}

Result<Config> load_neighbours(ConfigFiles& files, const ConfigOverrides& overrides, const OwnSettings& own,
                               const std::optional<KubeletRun>& run) {
  Config config;
  const KubeletLaunch launch = TRY(
      find_kubelet_launch(files, run ? std::optional(describe_kubelet_process(files.root(), run->pid)) : std::nullopt));
  config.warnings = launch.warnings;
  config.settings.own = own;
  KubeletConfig kubelet = TRY(load_kubelet(files, launch, overrides, config));
  if (const auto& folder = launch.flags.root_dir ? launch.flags.root_dir : kubelet.named_root_dir)
    config.kubelet_folder = folder->value;
  config.settings.kubelet = std::move(kubelet.settings);
  if (!config.settings.kubelet) config.settings.unknown_kubelet = launch.unknown;
  config.kubelet_files = std::move(kubelet.files);
  config.kubelet_flags = std::move(kubelet.flags);
  config.editable_kubelet_file = std::move(kubelet.editable_file);
  config.max_pods = kubelet.max_pods;
  config.pods_per_core = kubelet.pods_per_core;
  config.kubelet_start = std::move(kubelet.start);
  config.kubelet_program = launch.program;
  config.missing_kubelet_file = launch.missing_file;
  config.is_from_process = launch.is_from_process;
  const std::string& endpoint = kubelet.runtime_endpoint;
  const auto driver_in_use = [&] {
    Node node = node_without_settings(files.root());
    node.config.settings = config.settings;
    return locate_pods(node).driver_in_use;
  };
  config.runtime_driver = find_runtime_driver(
      files, {endpoint, config.settings.kubelet ? config.settings.kubelet->driver : std::nullopt, driver_in_use},
      launch.containerd_config, config.warnings);
  if (!config.settings.kubelet) drop_runtime_faults(config.warnings);
  config.may_use_crio = endpoint.empty() ? !launch.containerd_config : endpoint.find("crio") != std::string::npos;
  if (config.may_use_crio) config.settings.crio_cpus = crio_cpus(files);
  return config;
}

Result<Config> load(const Root& root, ConfigFiles& files, const ConfigOverrides& overrides) {
  std::vector<TextFile> own_files;
  if (!overrides.own) own_files = TRY(read_own_files(files, overrides.config));
  OwnSettings own = overrides.own ? *overrides.own : TRY(parse_own_settings(own_files));
  MaybeSetting<CpuSet> openshift_cpus = TRY(read_openshift_pinning(files));

  const Result<std::optional<KubeletRun>> search = search_for_kubelet(root, std::nullopt);
  const std::optional<KubeletRun> run = search.value_or(std::nullopt);
  std::optional<Result<Config>> saved = TRY(load_saved_config(root));
  Config config =
      TRY(saved && !overrides.kubelet_config ? std::move(*saved) : load_neighbours(files, overrides, own, run));
  // A snapshot has CRI-O's files only if they counted on its node.
  if (config.is_saved) config.settings.crio_cpus = crio_cpus(files);
  config.kubelet_run = run;
  if (run && !config.settings.kubelet && !config.settings.unknown_kubelet)
    config.settings.unknown_kubelet =
        fmt::format("a kubelet runs as process {}, and its configuration was not found", run->pid);
  if (!search) {
    const std::string cause = "whether a kubelet runs is unknown: " + search.error().message;
    config.warnings.push_back({kNodeUnreadable, cause + "; the values that come from its settings are left alone"});
    if (!config.settings.kubelet && !config.settings.unknown_kubelet) config.settings.unknown_kubelet = cause;
  }
  config.settings.own = std::move(own);
  config.own_files = std::move(own_files);
  config.settings.openshift_cpus = std::move(openshift_cpus);
  config.settings.workload_partitioning = files.exists(kWorkloadPinningFile);
  return config;
}

}  // namespace

std::vector<Result<TextFile>> read_each_own_file(ConfigFiles& files, const std::optional<std::string>& named) {
  std::error_code ignored;
  const bool is_under_root = !named || files.root().is_live() || (named->starts_with('/') && files.exists(*named));
  const std::string folder = named ? std::string(std::filesystem::current_path(ignored) / *named) : "/etc/coreward";
  ConfigFiles of_this_machine{Root()};
  ConfigFiles& source = is_under_root ? files : of_this_machine;
  if (named && !source.root().list(folder)) return {files.read_named(*named, "--config")};
  std::vector<Result<TextFile>> found;
  const Result<std::optional<TextFile>> first = source.read_if_present(path_from(folder, "coreward.toml"));
  if (!first) found.emplace_back(Failure(first.error()));
  if (first && *first) found.emplace_back(**first);
  const Result<std::vector<std::string>> drop_ins = source.glob(path_from(folder, "conf.d/*.toml"));
  if (!drop_ins) found.emplace_back(Failure(drop_ins.error()));
  for (const std::string& path : drop_ins.value_or(std::vector<std::string>())) found.push_back(source.read(path));
  if (named && found.empty())
    found.emplace_back(bad_input(
        fmt::format("--config: {} has no coreward.toml and no conf.d/*.toml; name a folder that has, or a file",
                    printable(*named))));
  return found;
}

Result<std::vector<TextFile>> read_own_files(ConfigFiles& files, const std::optional<std::string>& named) {
  std::vector<TextFile> found;
  for (Result<TextFile>& file : read_each_own_file(files, named)) found.push_back(TRY(std::move(file)));
  return found;
}

Result<Config> load_config(const Root& root, const ConfigOverrides& overrides, std::vector<std::string>* consulted) {
  ConfigFiles files(root, overrides.drafts);
  Result<Config> config = load(root, files, overrides);
  if (consulted != nullptr) consulted->insert(consulted->end(), files.consulted().begin(), files.consulted().end());
  return config;
}

}  // namespace coreward
