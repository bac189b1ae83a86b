#include "agent/config/config.h"

#include <fmt/core.h>

#include "agent/config/config_files.h"
#include "agent/config/kubelet_config.h"
#include "agent/config/kubelet_launch.h"
#include "agent/config/openshift_pinning.h"
#include "agent/config/own_config.h"
#include "agent/config/runtime_driver.h"
#include "agent/config/saved_config.h"
#include "topology/text.h"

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
      config.warnings.push_back(fmt::format("{}: {} does not exist, so there is no kubelet configuration yet",
                                            path->origin, in_quotes(path->value)));
      return KubeletConfig();
    }
  }
  return load_kubelet_config(files, launch, named, config.warnings);
}

Result<Config> load_neighbours(ConfigFiles& files, const ConfigOverrides& overrides, const OwnSettings& own) {
  Config config;
  const KubeletLaunch launch = TRY(find_kubelet_launch(files));
  config.warnings = launch.warnings;
  config.settings.own = own;
  if (launch.flags.root_dir) config.kubelet_folder = launch.flags.root_dir->value;
  KubeletConfig kubelet = TRY(load_kubelet(files, launch, overrides, config));
  config.settings.kubelet = std::move(kubelet.settings);
  config.kubelet_files = std::move(kubelet.files);
  config.runtime_driver = find_runtime_driver(files, kubelet.runtime_endpoint, launch.rancher_folder, config.warnings);
  return config;
}

Result<Config> load(const Root& root, ConfigFiles& files, const ConfigOverrides& overrides) {
  std::vector<TextFile> own_files;
  if (!overrides.own) own_files = TRY(read_own_files(files, overrides.config));
  OwnSettings own = overrides.own ? *overrides.own : TRY(parse_own_settings(own_files));
  MaybeSetting<CpuSet> openshift_cpus = TRY(read_openshift_pinning(files));

  std::optional<Result<Config>> saved = TRY(load_saved_config(root));
  Config config = TRY(saved && !overrides.kubelet_config ? std::move(*saved) : load_neighbours(files, overrides, own));
  config.settings.own = std::move(own);
  config.settings.openshift_cpus = std::move(openshift_cpus);
  for (const TextFile& file : own_files) {
    if (file.is_under_root) config.own_files.push_back(file.path);
  }
  return config;
}

}  // namespace

Result<std::vector<TextFile>> read_own_files(ConfigFiles& files, const std::optional<std::string>& named) {
  std::vector<TextFile> found;
  if (named) {
    found.push_back(TRY(files.read_named(*named, "--config")));
    return found;
  }
  std::optional<TextFile> first = TRY(files.read_if_present("/etc/coreward/coreward.toml"));
  if (first) found.push_back(*std::move(first));
  const std::vector<std::string> drop_ins = TRY(files.glob("/etc/coreward/conf.d/*.toml"));
  for (const std::string& path : drop_ins) found.push_back(TRY(files.read(path)));
  return found;
}

Result<Config> load_config(const Root& root, const ConfigOverrides& overrides, std::vector<std::string>* consulted) {
  ConfigFiles files(root);
  Result<Config> config = load(root, files, overrides);
  if (consulted != nullptr) consulted->insert(consulted->end(), files.consulted().begin(), files.consulted().end());
  return config;
}

}  // namespace coreward
