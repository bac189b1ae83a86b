#include "agent/inputs/node/migrated_kubelet.h"

#include <fmt/core.h>

#include "agent/inputs/kubelet/kubelet_config.h"
#include "agent/inputs/kubelet/unit_drop_ins.h"
#include "agent/state/migration_file.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// Release 0.2.0 edited the kubelet's own file. It wrote no TOML where placement was on already, but it quoted the
// policy, which kubeadm never does.
bool was_migrated(const Root& root, const Config& config) {
  if (root.exists(kMigrationToml)) return true;
  if (!config.settings.own.pods.places()) return false;
  const TextFile file = ConfigFiles(root).read(*config.editable_kubelet_file).value_or(TextFile());
  return has_part(file.text, "\ncpuManagerPolicy: \"none\"");
}

}  // namespace

bool lacks_config_dir(const Config& config) {
  const std::string file = config.editable_kubelet_file.value_or("");
  return !file.empty() && file_name_of(file) != kDropInName;
}

std::optional<Diagnostic> check_migrated_kubelet(const Root& root, const Config& config) {
  if (lacks_config_dir(config) && was_migrated(root, config) && !root.exists(kMigrationFile)) {
    return Diagnostic{
        "kubelet-file-edited",
        fmt::format("this node was migrated, and only {} has the kubelet's CPU policy; once a tool such as "
                    "`kubeadm upgrade` writes that file anew, the kubelet will not start",
                    printable(*config.editable_kubelet_file))};
  }
  const std::optional<std::string> actual = root.read_if_present(kConfigDirDropIn).value_or(std::nullopt);
  if (!actual || config.is_saved || config_dir_drop_in(root).value_or(actual) == actual) return std::nullopt;
  return Diagnostic{"kubelet-unit-changed",
                    fmt::format("{} repeats a line of {} that has changed since, and hides that change",
                                kConfigDirDropIn, kKubeletUnit)};
}

}  // namespace coreward
