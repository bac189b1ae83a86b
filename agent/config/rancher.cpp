#include "agent/config/rancher.h"

#include <map>

#include <fmt/core.h>

#include "agent/config/read_yaml.h"
#include "agent/config/service_unit.h"
#include "topology/text.h"

namespace coreward {
namespace {

constexpr const char* kCopyOfConfig = "10-cli-config.conf";
constexpr const char* kCopyOfFolder = "20-cli-config-dir";

struct RancherOptions {
  std::string data_dir;
  std::vector<CommandWord> kubelet_arguments;
  std::vector<std::string> files;
};

std::string drop_in_folder(const std::string& rancher_folder) { return rancher_folder + "/kubelet.conf.d"; }

// The file or folder directly in the drop-in folder that holds `path`. Empty if it lies elsewhere.
std::string top_entry(const std::string& rancher_folder, const std::string& path) {
  const std::string prefix = drop_in_folder(rancher_folder) + "/";
  if (!path.starts_with(prefix)) return "";
  return path.substr(prefix.size(), path.find('/', prefix.size()) - prefix.size());
}

// "name=value", with or without dashes. A "+" or "-" after the name keeps the program's own value too.
CommandWord as_flag(std::string_view argument, const std::string& file) {
  argument = trim(argument);
  if (argument.starts_with("--")) argument.remove_prefix(2);
  std::string_view name = argument.substr(0, argument.find('='));
  const std::string_view rest = argument.substr(name.size());
  if (name.ends_with('+') || name.ends_with('-')) name.remove_suffix(1);
  return {fmt::format("--{}{}", name, rest), file};
}

Result<void> read_config_file(const TextFile& file, RancherOptions& options) {
  options.files.push_back(file.path);
  const std::vector<TreeNode> documents = TRY(read_yaml(file.text, file.name()));
  if (documents.empty()) return {};
  if (!documents.front().is_map()) return bad_input(file.name() + ": it must be a map; write \"key: value\" lines");
  for (const TreeNode& value : documents.front().children) {
    if (value.key == "data-dir" && !value.text.empty()) options.data_dir = path_from("/", value.text);
    if (value.key != "kubelet-arg" && value.key != "kubelet-arg+") continue;
    if (value.key == "kubelet-arg") options.kubelet_arguments.clear();
    for (const TreeNode& item : value.is_list() ? value.children : std::vector{value}) {
      const std::string place = fmt::format("{}:{}", file.name(), item.line);
      if (item.is_list() || item.is_map()) return bad_input(place + ": kubelet-arg: write each as \"name=value\"");
      if (item.is_scalar()) options.kubelet_arguments.push_back(as_flag(item.text, place));
    }
  }
  return {};
}

// The values of an option, given after "=" or a space.
std::vector<CommandWord> values_of(const std::vector<CommandWord>& command, const std::string& option) {
  std::vector<CommandWord> values;
  const std::string joined = option + "=";
  for (std::size_t i = 0; i < command.size(); ++i) {
    if (command[i].text == option && i + 1 < command.size()) {
      values.push_back(command[++i]);
    } else if (command[i].text.starts_with(joined)) {
      values.push_back({command[i].text.substr(joined.size()), command[i].file});
    }
  }
  return values;
}

// k3s installs the unit of the node's role. RKE2 installs both, and passes neither any option.
Result<ServiceUnit> read_own_unit(ConfigFiles& files, const std::string& program) {
  if (program != "k3s") return ServiceUnit();
  ServiceUnit server = TRY(read_service_unit(files, "k3s.service"));
  if (!server.command.empty()) return server;
  return read_service_unit(files, "k3s-agent.service");
}

Result<RancherOptions> read_options(ConfigFiles& files, const std::string& program) {
  const ServiceUnit unit = TRY(read_own_unit(files, program));
  RancherOptions options{"/var/lib/rancher/" + program, {}, {}};
  if (!unit.command.empty()) options.files = unit.files;

  std::string config = fmt::format("/etc/rancher/{}/config.yaml", program);
  for (const CommandWord& path : values_of(unit.command, "--config")) config = path_from("/", path.text);
  std::vector<std::string> paths = TRY(files.glob(config + ".d/*.y*ml"));
  paths.insert(paths.begin(), config);
  for (const std::string& path : paths) {
    const std::optional<TextFile> file = TRY(files.read_if_present(path));
    if (file) TRY(read_config_file(*file, options));
  }

  for (const CommandWord& path : values_of(unit.command, "--data-dir")) options.data_dir = path_from("/", path.text);
  for (const CommandWord& argument : values_of(unit.command, "--kubelet-arg")) {
    options.kubelet_arguments.push_back(as_flag(argument.text, argument.file));
  }
  return options;
}

}  // namespace

Result<std::optional<KubeletLaunch>> find_rancher_launch(ConfigFiles& files, const std::string& program) {
  const RancherOptions options = TRY(read_options(files, program));
  const std::string folder = path_from(options.data_dir, "agent/etc");
  if (options.files.empty() && !files.exists(drop_in_folder(folder))) return std::optional<KubeletLaunch>();
  KubeletLaunch launch{{}, true, folder, options.files, {}};
  launch.flags = TRY(parse_kubelet_flags(options.kubelet_arguments));
  return std::optional(std::move(launch));
}

Result<std::vector<TextFile>> read_rancher_drop_ins(ConfigFiles& files, const std::string& rancher_folder,
                                                    const std::optional<TextFile>& config,
                                                    const std::vector<TextFile>& drop_ins) {
  // What is in the folder already is not copied.
  std::map<std::string, std::vector<TextFile>> originals;
  if (config && top_entry(rancher_folder, config->path).empty()) originals[kCopyOfConfig] = {*config};
  if (!drop_ins.empty() && top_entry(rancher_folder, drop_ins.front().path).empty())
    originals[kCopyOfFolder] = drop_ins;

  std::map<std::string, std::vector<TextFile>> by_entry = originals;
  const std::vector<std::string> paths = TRY(files.walk(drop_in_folder(rancher_folder), ".conf"));
  for (const std::string& path : paths) {
    const std::string entry = top_entry(rancher_folder, path);
    if (!originals.contains(entry)) by_entry[entry].push_back(TRY(files.read(path)));
  }
  std::vector<TextFile> ordered;
  for (const auto& entry : by_entry) ordered.insert(ordered.end(), entry.second.begin(), entry.second.end());
  return ordered;
}

bool is_rancher_generated(const std::string& rancher_folder, const std::string& path) {
  const std::string entry = top_entry(rancher_folder, path);
  return entry == "00-k3s-defaults.conf" || entry == "00-rke2-defaults.conf" || entry == kCopyOfConfig ||
         entry == kCopyOfFolder;
}

}  // namespace coreward
