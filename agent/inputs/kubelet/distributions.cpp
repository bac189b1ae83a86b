#include "agent/inputs/kubelet/distributions.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/formats/service_unit.h"
#include "agent/inputs/formats/spelling.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kSnapData = "/var/snap/microk8s/current";
constexpr const char* kK0sKubeletConfig = "/run/k0s/kubelet/config.yaml";

// kubelite skips comment lines, deletes every quote, splits at spaces, and then expands its own environment.
std::vector<CommandWord> kubelite_arguments(const TextFile& file) {
  std::vector<CommandWord> arguments;
  for (const std::string_view line : split(file.text, '\n')) {
    if (trim(line).starts_with('#')) continue;
    std::string bare(line);
    std::erase_if(bare, [](char letter) { return letter == '"' || letter == '\''; });
    for (const std::string_view word : words(bare)) arguments.push_back({std::string(word), file.name()});
  }
  // The longer names come first, because "$SNAP" starts them all.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kVariables{
      {{"SNAP_COMMON", "/var/snap/microk8s/common"}, {"SNAP_DATA", kSnapData}, {"SNAP", "/snap/microk8s/current"}}};
  for (CommandWord& word : arguments) {
    for (const auto& [name, value] : kVariables) {
      for (const std::string& use : {fmt::format("${{{}}}", name), fmt::format("${}", name)}) {
        if (const std::size_t at = word.text.find(use); at != std::string::npos)
          word.text.replace(at, use.size(), value);
      }
    }
  }
  return arguments;
}

// A k0s controller runs a kubelet only with --enable-worker or --single.
bool starts_k0s_worker(const ServiceUnit& unit) {
  return std::ranges::any_of(unit.command, [](const CommandWord& word) {
    const std::string& text = word.text;
    return text == "worker" ||
           ((text.starts_with("--enable-worker") || text.starts_with("--single")) && !text.ends_with("=false"));
  });
}

std::string last_value(const ServiceUnit& unit, std::string_view option, const std::string& otherwise) {
  const std::vector<CommandWord> values = option_values(unit.command, {option});
  return values.empty() ? otherwise : path_from("/", values.back().text);
}

}  // namespace

Result<MaybeLaunch> find_microk8s_launch(ConfigFiles& files, const std::optional<std::string>& args_file) {
  const std::optional<TextFile> file =
      TRY(files.read_if_present(args_file.value_or(path_from(kSnapData, "args/kubelet"))));
  if (!file) return MaybeLaunch();
  KubeletLaunch launch{.is_configured = true,
                       .containerd_config = path_from(folder_of(file->path), "containerd.toml"),
                       .files = {file->path},
                       .program = "/snap/microk8s/current/kubelite"};
  TRY(launch.take_arguments(kubelite_arguments(*file), kSnapData));
  return MaybeLaunch(std::move(launch));
}

Result<MaybeLaunch> find_microshift_launch(ConfigFiles& files, bool is_running) {
  constexpr const char* kGenerated = "/var/lib/microshift/resources/kubelet/config/config.yaml";
  // With nothing enforced, the rest of MicroShift's template changes no cgroup.
  constexpr const char* kTemplate =
      "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncgroupDriver: systemd\n"
      "enforceNodeAllocatable: []\ncontainerRuntimeEndpoint: unix:///var/run/crio/crio.sock\n";
  KubeletLaunch launch{.program = "/usr/bin/microshift", .accepts_swap = true};
  launch.generated_config = TRY(files.read_if_present(kGenerated));
  if (!launch.generated_config && !files.exists("/usr/lib/systemd/system/microshift.service")) return MaybeLaunch();
  // The generated file has the `kubelet:` section as it was at the last start, so it counts only while that run lasts.
  if (!launch.generated_config || !is_running) launch.generated_config = {"MicroShift's defaults", kTemplate};
  const std::vector<std::string> drop_ins = TRY(files.glob("/etc/microshift/config.d/*.yaml"));
  launch.sections = TRY(files.read_with_drop_ins("/etc/microshift/config.yaml", drop_ins));
  for (const TextFile& file : launch.sections) launch.files.push_back(file.path);
  launch.is_configured = true;
  return MaybeLaunch(std::move(launch));
}

Result<MaybeLaunch> find_k0s_launch(ConfigFiles& files) {
  for (const std::string& name : TRY(find_units_in_use(files, {"k0sworker.service", "k0scontroller.service"}))) {
    const ServiceUnit unit = TRY(read_service_unit(files, name));
    if (!starts_k0s_worker(unit)) continue;
    const std::string data_dir = last_value(unit, "--data-dir", "/var/lib/k0s");
    std::vector<CommandWord> arguments{
        {"--root-dir=" + last_value(unit, "--kubelet-root-dir", data_dir + "/kubelet"), name}};
    KubeletLaunch launch{.containerd_config = kK0sContainerdConfig,
                         .files = unit.files,
                         .program = unit.command.front().text,
                         .accepts_swap = true};
    // Up to version 1.31, k0s wrote the file into its data folder.
    for (const std::string& config : {std::string(kK0sKubeletConfig), data_dir + "/kubelet-config.yaml"}) {
      if (launch.is_configured || !files.exists(config)) continue;
      launch.is_configured = true;
      arguments.push_back({"--config=" + config, name});
    }
    for (const CommandWord& extra : option_values(unit.command, {"--kubelet-extra-args"})) {
      for (const std::string_view word : words(extra.text)) arguments.push_back({std::string(word), extra.file});
    }
    TRY(launch.take_arguments(arguments));
    launch.check_expansion(unit);
    if (!launch.is_configured) launch.unknown = "k0s writes its kubelet's configuration only when it starts";
    return MaybeLaunch(std::move(launch));
  }
  // There is no unit. This file is under /run, so if it exists k0s has started a kubelet since the boot.
  if (!files.exists(kK0sKubeletConfig)) return MaybeLaunch();
  KubeletLaunch launch{.is_configured = true,
                       .containerd_config = kK0sContainerdConfig,
                       .program = "/usr/local/bin/k0s",
                       .accepts_swap = true};
  launch.flags.config = Setting<std::string>{kK0sKubeletConfig};
  launch.flags.root_dir = Setting<std::string>{"/var/lib/k0s/kubelet"};
  return MaybeLaunch(std::move(launch));
}

Result<MaybeSetting<CpuSet>> read_openshift_pinning(ConfigFiles& files) {
  const std::optional<TextFile> file = TRY(files.read_if_present(kWorkloadPinningFile));
  if (!file) return std::nullopt;
  const std::vector<TreeNode> documents = TRY(read_yaml(file->text, file->name()));
  // An empty file is valid, because OpenShift's kubelet only checks that the file exists.
  if (documents.empty() || (documents[0].is_map() && documents[0].children.empty())) return std::nullopt;
  const TreeNode* cpuset = documents[0].find({"management", "cpuset"});
  if (documents.size() > 1 || cpuset == nullptr || cpuset->is_list() || cpuset->is_map()) {
    return bad_input(file->name() + R"(: management.cpuset: it is missing; write {"management": {"cpuset": "0-1"}})");
  }
  const std::string origin = fmt::format("{}:{}: management.cpuset", file->name(), cpuset->line);
  CpuSet cpus = TRY(blame(origin, CpuSet::parse(cpuset->text)));
  if (cpus.empty()) return std::nullopt;
  return Setting<CpuSet>{std::move(cpus), origin};
}

}  // namespace coreward
