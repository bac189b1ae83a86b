#include "agent/config/kubelet_launch.h"

#include <algorithm>
#include <array>

#include "agent/config/rancher.h"
#include "agent/config/read_yaml.h"
#include "agent/config/service_unit.h"
#include "topology/text.h"

namespace coreward {
namespace {

// Where a distribution keeps what its unit would have named. Flags override it.
struct Layout {
  const char* config;
  const char* config_dir;
  std::array<const char*, 3> environment_files;
};

constexpr Layout kKubeadm{"/var/lib/kubelet/config.yaml",
                          nullptr,
                          {"/var/lib/kubelet/kubeadm-flags.env", "/etc/default/kubelet", "/etc/sysconfig/kubelet"}};
constexpr Layout kEks{
    "/etc/kubernetes/kubelet/config.json", "/etc/kubernetes/kubelet/config.json.d", {"/etc/eks/kubelet/environment"}};
constexpr Layout kOlderEks{"/etc/kubernetes/kubelet/kubelet-config.json", nullptr, {"/etc/sysconfig/kubelet"}};
constexpr Layout kOpenShift{"/etc/kubernetes/kubelet.conf", "/etc/openshift/kubelet.conf.d", {"/etc/node-sizing.env"}};

bool is_flag(const CommandWord& word) { return word.text.starts_with('-'); }

// The words after the kubelet's own name, which a wrapper may precede.
std::optional<std::vector<CommandWord>> kubelet_arguments(const std::vector<CommandWord>& command) {
  for (auto word = command.begin(); word != command.end(); ++word) {
    if (is_flag(*word) || file_name_of(word->text) != "kubelet") continue;
    // As in "--root-dir /var/lib/kubelet".
    const std::string_view before = word == command.begin() ? std::string_view() : (word - 1)->text;
    const bool is_value = before.size() > 2 && before.starts_with("--") && before.find('=') == std::string_view::npos;
    if (!is_value) return std::vector(word + 1, command.end());
  }
  return std::nullopt;
}

// Nothing if the unit passes no flags.
Result<std::optional<KubeletLaunch>> launch_by_unit(ConfigFiles& files, const ServiceUnit& unit) {
  const std::optional<std::vector<CommandWord>> arguments = kubelet_arguments(unit.command);
  KubeletLaunch launch{{}, false, std::nullopt, unit.files, unit.warnings};
  launch.flags = TRY(parse_kubelet_flags(arguments.value_or(unit.command), unit.working_directory));
  // A script by another name may have flags of its own, so there only those that we know are evidence.
  const bool has_flags = arguments ? std::any_of(arguments->begin(), arguments->end(), is_flag) : !launch.flags.empty();
  if (!has_flags) return std::optional<KubeletLaunch>();
  launch.is_configured = unit.can_start && (!launch.flags.config || files.exists(launch.flags.config->value));
  return std::optional(std::move(launch));
}

// Outside OpenShift that file is a kubeconfig.
Result<bool> is_openshift(ConfigFiles& files) {
  const std::optional<TextFile> file = TRY(files.read_if_present(kOpenShift.config));
  if (!file) return false;
  const std::vector<TreeNode> documents = TRY(read_yaml(file->text, file->name()));
  return !documents.empty() && documents.front().text_at({"kind"}) == "KubeletConfiguration";
}

// Null if no layout's configuration file is there.
Result<const Layout*> find_layout(ConfigFiles& files) {
  for (const Layout* const layout : {&kKubeadm, &kEks, &kOlderEks}) {
    if (files.exists(layout->config)) return layout;
  }
  return TRY(is_openshift(files)) ? &kOpenShift : nullptr;
}

// The flag that OpenShift's unit makes of its sizing file, until a drop-in took that over.
std::optional<CommandWord> node_sizing_flag(ConfigFiles& files, const Variables& variables) {
  if (files.exists(path_from(kOpenShift.config_dir, "20-auto-sizing.conf"))) return std::nullopt;
  std::string pairs;
  const auto add = [&](const char* key, const char* variable) {
    const std::string value = variables.value_of(variable);
    if (!value.empty()) pairs.append(key).append("=").append(value).append(",");
  };
  add("cpu", "SYSTEM_RESERVED_CPU");
  add("memory", "SYSTEM_RESERVED_MEMORY");
  add("ephemeral-storage", "SYSTEM_RESERVED_ES");
  if (pairs.empty()) return std::nullopt;
  return CommandWord{"--system-reserved=" + pairs, kOpenShift.environment_files[0]};
}

Result<KubeletLaunch> launch_by_layout(ConfigFiles& files, const ServiceUnit& unit) {
  const Layout* const found = TRY(find_layout(files));
  const Layout& layout = found != nullptr ? *found : kKubeadm;
  KubeletLaunch launch{{}, false, std::nullopt, unit.files, unit.warnings};
  Variables variables = unit.variables;
  for (const char* const path : layout.environment_files) {
    if (path == nullptr) break;
    const std::optional<TextFile> file = TRY(files.read_if_present(path));
    if (!file) continue;
    launch.files.push_back(file->path);
    std::vector<Definition> assignments = TRY(parse_assignments(*file));
    for (Definition& assignment : assignments) {
      // A package's empty template must not hide the file that is in use.
      if (!trim(assignment.value).empty()) variables.set(std::move(assignment));
    }
  }

  std::vector<CommandWord> arguments = variables.flag_words();
  if (found == &kOpenShift) {
    if (std::optional<CommandWord> flag = node_sizing_flag(files, variables)) arguments.push_back(*std::move(flag));
  }
  KubeletFlags& flags = launch.flags;
  flags = TRY(parse_kubelet_flags(arguments));
  if (!flags.config && found != nullptr) flags.config = Setting<std::string>{layout.config};
  if (!flags.config_dir && layout.config_dir != nullptr && files.exists(layout.config_dir)) {
    flags.config_dir = Setting<std::string>{layout.config_dir};
  }
  launch.is_configured = flags.config ? files.exists(flags.config->value) : !flags.empty();
  return launch;
}

}  // namespace

Result<KubeletLaunch> find_kubelet_launch(ConfigFiles& files) {
  const ServiceUnit unit = TRY(read_service_unit(files, "kubelet.service"));
  std::optional<KubeletLaunch> launch = TRY(launch_by_unit(files, unit));
  if (launch && launch->is_configured) return *std::move(launch);
  if (!launch) launch = TRY(launch_by_layout(files, unit));
  if (launch->is_configured && launch->flags.config) return *std::move(launch);

  // A kubelet package that was never set up does not hide these.
  for (const char* const program : {"k3s", "rke2"}) {
    std::optional<KubeletLaunch> rancher = TRY(find_rancher_launch(files, program));
    if (rancher) return *std::move(rancher);
  }
  return *std::move(launch);
}

}  // namespace coreward
