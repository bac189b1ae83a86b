#include <algorithm>
#include <array>
#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/formats/service_unit.h"
#include "agent/inputs/formats/slips.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/kubelet/distributions.h"
#include "policy/kubelet/releases.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kCopyOfConfig = "10-cli-config.conf";
constexpr const char* kCopyOfFolder = "20-cli-config-dir";

struct RancherOptions {
  std::string data_dir;
  std::vector<CommandWord> kubelet_arguments{};  // as they were written
  std::vector<std::string> files{};
  Diagnostics warnings;
  // Its own options that become settings of the kubelet.
  std::optional<CommandWord> protects_kernel{};
  std::optional<CommandWord> cis_profile{};
  std::vector<CommandWord> labels{};
};

std::string drop_in_folder(const std::string& rancher_folder) { return rancher_folder + "/kubelet.conf.d"; }

// Each is "name=value", with or without dashes. A "+" or "-" after the name puts it after or before the other values.
// https://github.com/k3s-io/k3s/blob/main/pkg/util/args.go
std::vector<CommandWord> as_flags(const std::vector<CommandWord>& arguments, Diagnostics& warnings) {
  std::vector<CommandWord> flags;
  for (auto argument = arguments.begin(); argument != arguments.end(); ++argument) {
    std::string_view text = trim(argument->text);
    if (text.starts_with("--")) text.remove_prefix(2);
    std::string_view name = text.substr(0, text.find('='));
    std::string rest(text.substr(name.size()));
    const std::string& file = argument->file;
    // An item without "=" swallows the next one, but only these two flags receive it as their value.
    if (rest.empty() && argument + 1 != arguments.end()) {
      ++argument;
      if (name == "config" || name == "config-dir") {
        rest = "=" + argument->text;
      } else {
        warnings.push_back(
            {kKubeletIgnoresKey, argument->file + ": kubelet-arg: this item is dropped, because the one before it has "
                                                  "no \"=\"; write each as \"name=value\""});
      }
    }
    const bool goes_first = name.ends_with('-');
    if (goes_first || name.ends_with('+')) name.remove_suffix(1);
    flags.insert(goes_first ? flags.begin() : flags.end(), {fmt::format("--{}{}", name, rest), file});
  }
  return flags;
}

// Whether the kubelet has this flag, and k3s and RKE2 have no option of the same name.
bool is_only_the_kubelets(const std::string& flag) {
  constexpr std::array kShared{"--cluster-dns",
                               "--cluster-domain",
                               "--config",
                               "--container-runtime-endpoint",
                               "--help",
                               "--image-credential-provider-bin-dir",
                               "--image-credential-provider-config",
                               "--image-service-endpoint",
                               "--node-ip",
                               "--protect-kernel-defaults",
                               "--resolv-conf",
                               "--v",
                               "--version",
                               "--vmodule"};
  return is_kubelet_flag(flag) && !is_among(kShared, flag);
}

void warn_of_kubelet_flags(const ServiceUnit& unit, const std::string& program, Diagnostics& warnings) {
  std::string_view before;
  for (const auto& [word, file] : unit.command) {
    const std::string flag = word.substr(0, word.find('='));
    // After an option such as --kube-apiserver-arg stands a flag for that program.
    if (!before.ends_with("-arg") && is_only_the_kubelets(flag)) {
      warnings.push_back({kKubeletWillNotStart,
                          fmt::format("{0}: {1}: {2} has no such option, and exits; write --kubelet-arg={3}=VALUE",
                                      file, flag, program, flag.substr(2))});
    }
    before = word;
  }
}

// k3s and RKE2 skip a key that they do not know.
std::optional<Slip> slip_in_option(const TreeNode& option) {
  for (const char* const known : {"kubelet-arg+", "kubelet-arg", "data-dir"}) {
    if (option.key == known) return repeated_key(option);
  }
  if (std::optional<Slip> slip = slip_in_key(option)) return slip;
  if (is_only_the_kubelets("--" + option.key))
    return Slip{option.line, fmt::format(R"(the key {0} is ignored; list "{0}=VALUE" below kubelet-arg)", option.key)};
  for (const char* const known : {"kubelet-arg", "data-dir"}) {
    if (is_slip_for(option.key, known))
      return Slip{option.line, fmt::format("the key {} is ignored; write {}", in_quotes(option.key), known)};
  }
  return std::nullopt;
}

void note_checked_option(const TreeNode& value, const std::string& place, RancherOptions& options) {
  if (value.key == "protect-kernel-defaults") options.protects_kernel = {value.text, place};
  if (value.key == "profile" && value.text.starts_with("cis")) options.cis_profile = {"true", place + ": profile"};
  if (value.key == "node-label") options.labels.clear();
  if (value.key != "node-label" && value.key != "node-label+") return;
  for (const TreeNode& item : value.is_list() ? value.children : std::vector{value})
    options.labels.push_back({item.text, place});
}

// The kubelet's flags that those options stand for.
std::vector<KubeletFlag> checked_flags_of(const RancherOptions& options) {
  std::vector<CommandWord> flags;
  if (const auto& protects = options.protects_kernel ? options.protects_kernel : options.cis_profile) {
    flags.push_back(
        {fmt::format("--protect-kernel-defaults={}", parse_boolean(protects->text).value_or(false)), protects->file});
  }
  for (const CommandWord& label : options.labels) flags.push_back({"--node-labels=" + label.text, label.file});
  return parse_kubelet_flags(flags).value_or(KubeletFlags()).checked;
}

// RKE2 writes the kubelet's log itself, and keeps klog's flags for that.
// https://github.com/rancher/rke2/blob/master/pkg/logging/logging.go
bool is_taken_by_rke2(const CommandWord& flag) {
  constexpr std::array kNames{"--add-dir-header", "--alsologtostderr",   "--log-backtrace-at", "--log-dir",
                              "--log-file",       "--log-file-max-size", "--logtostderr",      "--one-output",
                              "--skip-headers",   "--skip-log-headers",  "--stderrthreshold"};
  std::string name = flag.text.substr(0, flag.text.find('='));
  std::ranges::replace(name, '_', '-');
  return is_among(kNames, name);
}

Result<void> read_config_file(const TextFile& file, RancherOptions& options) {
  options.files.push_back(file.path);
  const std::vector<TreeNode> documents = TRY(read_yaml(file.text, file.name()));
  if (documents.empty()) return {};
  if (!documents.front().is_map()) return bad_input(file.name() + ": it must be a map; write \"key: value\" lines");
  for (const TreeNode& value : documents.front().children) {
    if (const std::optional<Slip> slip = slip_in_option(value))
      options.warnings.push_back({kKubeletIgnoresKey, slip->cite(file.name())});
    if ((value.key == "data-dir" || value.key == "d") && !value.text.empty())
      options.data_dir = path_from("/", value.text);
    note_checked_option(value, fmt::format("{}:{}", file.name(), value.line), options);
    if (value.key != "kubelet-arg" && value.key != "kubelet-arg+") continue;
    if (value.key == "kubelet-arg") options.kubelet_arguments.clear();
    for (const TreeNode& item : value.is_list() ? value.children : std::vector{value}) {
      const std::string place = fmt::format("{}:{}", file.name(), item.line);
      if (item.is_list() || item.is_map()) return bad_input(place + ": kubelet-arg: write each as \"name=value\"");
      if (item.is_scalar()) options.kubelet_arguments.push_back({item.text, place});
    }
  }
  return {};
}

// Whether the unit runs the program directly. A wrapper script may pass options that we cannot see.
bool shows_options_of(const ServiceUnit& unit, const std::string& program) {
  const auto found = std::ranges::find_if(unit.command, [&](const CommandWord& word) {
    const std::string name = file_name_of(word.text);
    return name.starts_with(program) && !name.ends_with(".sh");
  });
  return std::any_of(found, unit.command.end(),
                     [](const CommandWord& word) { return word.text == "server" || word.text == "agent"; });
}

// Reads the unit that the process runs in. Without a process it tries the server's, the agent's, and then custom ones.
Result<ServiceUnit> read_own_unit(ConfigFiles& files, const std::string& program,
                                  const std::optional<std::string>& running_unit) {
  if (running_unit && running_unit->empty()) return ServiceUnit();
  if (running_unit) return read_service_unit(files, *running_unit);
  const std::string server = program == "k3s" ? "k3s.service" : "rke2-server.service";
  const std::string agent = program + "-agent.service";
  for (const std::string& name : TRY(find_units_in_use(files, {server, agent, program + "-*.service"}))) {
    ServiceUnit unit = TRY(read_service_unit(files, name));
    if (name == server || name == agent ? !unit.command.empty() : shows_options_of(unit, program)) return unit;
  }
  return ServiceUnit();
}

Result<RancherOptions> read_options(ConfigFiles& files, const std::string& program, const ServiceUnit& unit) {
  const std::string prefix = program == "k3s" ? "K3S_" : "RKE2_";
  RancherOptions options{.data_dir = "/var/lib/rancher/" + program, .warnings = unit.warnings};
  if (!unit.command.empty()) options.files = unit.files;

  std::string config = fmt::format("/etc/rancher/{}/config.yaml", program);
  if (const std::vector<CommandWord> named = option_values(unit.command, {"--config", "-c"}); !named.empty())
    config = path_from("/", named.front().text);
  // For this setting alone, the variable overrides the option.
  if (const std::string path = unit.variables.value_of(prefix + "CONFIG_FILE"); !path.empty())
    config = path_from("/", path);
  if (const std::string path = unit.variables.value_of(prefix + "DATA_DIR"); !path.empty())
    options.data_dir = path_from("/", path);
  const std::vector<std::string> drop_ins = TRY(files.glob(config + ".d/*.[yY]*[mM][lL]"));
  const std::vector<TextFile> configs = TRY(files.read_with_drop_ins(config, drop_ins));
  for (const TextFile& file : configs) TRY(read_config_file(file, options));

  for (const CommandWord& path : option_values(unit.command, {"--data-dir", "-d"}))
    options.data_dir = path_from("/", path.text);
  for (CommandWord& argument : option_values(unit.command, {"--kubelet-arg"}))
    options.kubelet_arguments.push_back(std::move(argument));
  for (CommandWord& label : option_values(unit.command, {"--node-label"})) options.labels.push_back(std::move(label));
  for (const auto& [word, file] : unit.command) {
    if (word == "--protect-kernel-defaults") options.protects_kernel = {"true", file};
    if (word.starts_with("--protect-kernel-defaults="))
      options.protects_kernel = {word.substr(word.find('=') + 1), file};
  }
  if (shows_options_of(unit, program)) warn_of_kubelet_flags(unit, program, options.warnings);
  return options;
}

}  // namespace

Result<MaybeLaunch> find_rancher_launch(ConfigFiles& files, const std::string& program,
                                        const std::optional<std::string>& running_unit) {
  const ServiceUnit unit = TRY(read_own_unit(files, program, running_unit));
  const RancherOptions options = TRY(read_options(files, program, unit));
  const std::string folder = path_from(options.data_dir, "agent/etc");
  if (options.files.empty() && !files.exists(drop_in_folder(folder))) return MaybeLaunch();
  KubeletLaunch launch{.is_configured = true,
                       .rancher_folder = folder,
                       .containerd_config = folder + "/containerd/config.toml",
                       .files = options.files,
                       .warnings = options.warnings,
                       .program = unit.command.empty() ? "/usr/local/bin/" + program : unit.command.front().text,
                       .accepts_swap = true};
  launch.needs_its_files = true;
  std::vector<CommandWord> arguments = as_flags(options.kubelet_arguments, launch.warnings);
  if (program == "rke2") std::erase_if(arguments, is_taken_by_rke2);
  TRY(launch.take_arguments(arguments));
  const std::vector<KubeletFlag> own = checked_flags_of(options);
  launch.flags.checked.insert(launch.flags.checked.begin(), own.begin(), own.end());
  launch.check_expansion(unit);
  const bool is_started = running_unit || !unit.command.empty() || files.exists("/etc/init.d/" + program);
  if (is_started && !shows_options_of(unit, program))
    launch.unknown = fmt::format("no systemd unit shows the options that {} is started with", program);
  return std::optional(std::move(launch));
}

Result<std::vector<TextFile>> read_rancher_drop_ins(ConfigFiles& files, const std::string& rancher_folder,
                                                    const std::optional<TextFile>& config,
                                                    const std::string& config_dir,
                                                    const std::vector<TextFile>& drop_ins) {
  const std::string folder = drop_in_folder(rancher_folder);
  // The key is the path at which the kubelet finds the file. Paths compare level by level, as the kubelet orders them.
  std::map<std::filesystem::path, TextFile> read_at;
  // What is already in the drop-in folder is not copied.
  if (config && !config->path.starts_with(folder)) read_at[path_from(folder, kCopyOfConfig)] = *config;
  for (const TextFile& file : drop_ins) {
    if (!config_dir.starts_with(folder))
      read_at[fmt::format("{}/{}/{}", folder, kCopyOfFolder, file.path.substr(config_dir.size()))] = file;
  }
  for (const std::string& path : TRY(files.walk(folder, ".conf"))) {
    if (!read_at.contains(path)) read_at[path] = TRY(files.read(path));
  }
  std::vector<TextFile> ordered;
  ordered.reserve(read_at.size());
  for (auto& [path, file] : read_at) ordered.push_back(std::move(file));
  return ordered;
}

bool is_rancher_generated(const std::string& rancher_folder, const std::string& path) {
  const std::string name = file_name_of(path);
  return folder_of(path) == drop_in_folder(rancher_folder) &&
         (name == "00-k3s-defaults.conf" || name == "00-rke2-defaults.conf");
}

}  // namespace coreward
