#include "agent/commands/migrate/drop_in_place.h"

#include <algorithm>

#include "agent/inputs/kubelet/distributions.h"
#include "agent/inputs/kubelet/kubelet_config.h"
#include "agent/inputs/node/migrated_kubelet.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::array kKnownKubeletFiles{"/var/lib/kubelet/config.yaml", "/etc/kubernetes/kubelet/config.json"};
constexpr std::string_view kRancherDropIns = "/agent/etc/kubelet.conf.d";

Failure unknown_distribution() { return bad_input("this node is none of kubeadm, EKS's AL2023, k3s and RKE2"); }

// A snapshot has neither the kubelet's files nor its unit, only their names.
Result<DropInPlace> place_in_snapshot(const Config& config, const std::string& unit) {
  for (const std::string program : {"k3s", "rke2"}) {
    if (unit.starts_with(program))
      return DropInPlace{.path = path_from("/var/lib/rancher/" + program + std::string(kRancherDropIns), kDropInName),
                         .unit = unit};
  }
  const auto is_known = [](const std::string& file) { return is_among(kKnownKubeletFiles, file); };
  const std::string editable = config.editable_kubelet_file.value_or("");
  if (editable.empty() || std::ranges::none_of(config.kubelet_files, is_known)) return unknown_distribution();
  if (!lacks_config_dir(config)) return DropInPlace{.path = editable};
  return DropInPlace{.path = path_from(kConfigDir, kDropInName), .needs_flag = true};
}

Result<DropInPlace> place_in_rancher(ConfigFiles& files, const std::string& folder, bool kubelet_has_run) {
  // They pass the folder to the kubelet from 1.32, and then write their own defaults into it at each start.
  if (kubelet_has_run && TRY(files.glob(folder + "/00-*-defaults.conf")).empty())
    return bad_input("before 1.32, k3s and RKE2 give their kubelet no drop-ins, only the flags of kubelet-arg");
  const std::vector<std::string> units = TRY(find_units_in_use(files, {"k3s*.service", "rke2-*.service"}));
  return DropInPlace{.path = path_from(folder, kDropInName), .unit = units.empty() ? "its service" : units.front()};
}

}  // namespace

Result<DropInPlace> find_drop_in_place(const Node& node, bool kubelet_has_run) {
  const Config& config = node.config;
  std::optional<KubeletProcess> process;
  if (config.kubelet_run) process = describe_kubelet_process(node.root, config.kubelet_run->pid);
  if (config.is_saved) return place_in_snapshot(config, process ? process->unit : "");
  ConfigFiles files(node.root);
  const KubeletLaunch launch = TRY(find_kubelet_launch(files, process));
  const MaybeSetting<std::string>& folder = launch.flags.config_dir;
  if (launch.rancher_folder)
    return place_in_rancher(files, *launch.rancher_folder + "/kubelet.conf.d", kubelet_has_run);
  // RKE2's kubelet is a process of its own.
  if (folder && folder->value.ends_with(kRancherDropIns))
    return place_in_rancher(files, folder->value, kubelet_has_run);
  if (!config.settings.kubelet && !config.settings.unknown_kubelet && !launch.flags.config) return DropInPlace();
  if (launch.is_from_process || launch.containerd_config || !launch.flags.config ||
      !is_among(kKnownKubeletFiles, launch.flags.config->value))
    return unknown_distribution();
  return DropInPlace{.path = path_from(folder ? folder->value : kConfigDir, kDropInName), .needs_flag = !folder};
}

}  // namespace coreward
