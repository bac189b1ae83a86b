#include "agent/inputs/kubelet/kubelet_launch.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/formats/slips.h"
#include "agent/inputs/kubelet/distributions.h"
#include "agent/inputs/kubelet/unit_drop_ins.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// A distribution's usual paths, for when no unit names them. Flags override them.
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
constexpr Layout kTalos{"/etc/kubernetes/kubelet.yaml", nullptr, {}};
constexpr Layout kBottlerocket{"/etc/kubernetes/kubelet/config", nullptr, {}};
constexpr Layout kOpenShift{"/etc/kubernetes/kubelet.conf", "/etc/openshift/kubelet.conf.d", {"/etc/node-sizing.env"}};

bool is_flag(const CommandWord& word) { return word.text.starts_with('-'); }

// Whether the word names the kubelet's program or image. A volume, "/var/lib/kubelet:/var/lib/kubelet", does not.
bool names_kubelet(const std::string& word) {
  const std::string name = file_name_of(word);
  return !has_part(word, ":/") && name.substr(0, name.find_first_of(":@")) == "kubelet";
}

// Whether the word ends a command in the script of `sh -c`, as "|", "&&", ">log" and "2>&1" do.
bool is_shell_operator(const CommandWord& word) {
  return word.text.find_first_of("|&;<>") == (word.text.starts_with('2') || word.text.starts_with('1') ? 1U : 0U);
}

// The words after the kubelet's own name, which a wrapper may precede.
std::optional<std::vector<CommandWord>> kubelet_arguments(const std::vector<CommandWord>& command) {
  for (auto word = command.begin(); word != command.end(); ++word) {
    if (is_flag(*word) || !names_kubelet(word->text)) continue;
    // Skip the value of a flag, as in "--root-dir /var/lib/kubelet".
    const std::string_view before = word == command.begin() ? std::string_view() : (word - 1)->text;
    if (before.size() > 2 && before.starts_with("--") && !has_part(before, '=')) continue;
    // A container's image may be followed by its program.
    if (word + 1 != command.end() && names_kubelet((word + 1)->text)) continue;
    return std::vector(word + 1, std::find_if(word + 1, command.end(), is_shell_operator));
  }
  return std::nullopt;
}

// Translates a path in the kubelet's container, if it runs in one, to the host's path through its -v volumes.
std::string through_volumes(const ServiceUnit& unit, const std::string& path) {
  std::vector<std::vector<CommandWord>> commands = unit.start_pre;
  commands.push_back(unit.command);
  std::string found = path;
  std::size_t longest = 0;
  for (const std::vector<CommandWord>& command : commands) {
    if (!kubelet_arguments(command)) continue;
    for (const CommandWord& volume : option_values(command, {"-v", "--volume"})) {
      const std::vector<std::string_view> parts = split(volume.text, ':');
      if (parts.size() < 2 || !parts[0].starts_with('/')) continue;
      const std::string target = path_from("/", std::string(parts[1]));
      if (target.size() < longest || !(path + "/").starts_with(target + "/")) continue;
      longest = target.size();
      found = path_from("/", std::string(parts[0]) + path.substr(target.size()));
    }
  }
  return found;
}

void move_paths_to_host(const ServiceUnit& unit, KubeletFlags& flags) {
  for (MaybeSetting<std::string>* const path : {&flags.config, &flags.config_dir, &flags.root_dir}) {
    if (*path) (*path)->value = through_volumes(unit, (*path)->value);
  }
}

// Nothing if the unit passes no flags.
Result<MaybeLaunch> launch_by_unit(ConfigFiles& files, const ServiceUnit& unit) {
  KubeletLaunch launch{.files = unit.files, .warnings = unit.warnings};
  const std::optional<std::vector<CommandWord>> arguments = kubelet_arguments(unit.command);
  if (arguments && std::ranges::any_of(*arguments, is_flag)) {
    TRY(launch.take_arguments(*arguments, unit.working_directory));
    if (const std::string& first = unit.command.front().text; names_kubelet(first)) {
      launch.program = first;
      launch.lacks_drop_in_variable =
          launch.flags.config_dir && unit.variables.value_of("KUBELET_CONFIG_DROPIN_DIR_ALPHA").empty();
    }
  } else {
    // The command may be a wrapper script with flags of its own, so only kubelet flags that we know count.
    if (!arguments) launch.flags = TRY(parse_kubelet_flags(unit.command, unit.working_directory));
    // Flatcar starts the kubelet's container in ExecStartPre=, and only follows its log in ExecStart=.
    for (const std::vector<CommandWord>& command : unit.start_pre) {
      const std::optional<std::vector<CommandWord>> earlier = kubelet_arguments(command);
      if (earlier && launch.flags.empty()) launch.flags = TRY(parse_kubelet_flags(*earlier, unit.working_directory));
    }
    if (launch.flags.empty()) return MaybeLaunch();
  }
  move_paths_to_host(unit, launch.flags);
  launch.check_expansion(unit);
  const MaybeSetting<std::string>& config = launch.flags.config;
  launch.is_configured = !unit.missing_file && (!config || files.exists(config->value));
  launch.needs_its_files = !launch.program.empty() && !unit.may_make_files && !launch.unknown;
  if (!launch.is_configured && launch.needs_its_files)
    launch.missing_file = unit.missing_file ? *unit.missing_file : config->origin + ": " + in_quotes(config->value);
  return MaybeLaunch(std::move(launch));
}

// Outside OpenShift, /etc/kubernetes/kubelet.conf is a kubeconfig, so its kind decides.
Result<bool> is_openshift(ConfigFiles& files) {
  const std::optional<TextFile> file = TRY(files.read_if_present(kOpenShift.config));
  if (!file) return false;
  const std::vector<TreeNode> documents = TRY(read_yaml(file->text, file->name()));
  return !documents.empty() && documents.front().text_at({"kind"}) == "KubeletConfiguration";
}

// Null if no layout's configuration file is there.
Result<const Layout*> find_layout(ConfigFiles& files) {
  for (const Layout* const layout : {&kKubeadm, &kEks, &kOlderEks, &kTalos, &kBottlerocket}) {
    if (files.exists(layout->config)) return layout;
  }
  return TRY(is_openshift(files)) ? &kOpenShift : nullptr;
}

// The --system-reserved that OpenShift's unit builds from /etc/node-sizing.env. Newer releases use a drop-in instead.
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
  KubeletLaunch launch{.files = unit.files, .warnings = unit.warnings};
  Variables variables = unit.variables;
  for (const char* const path : layout.environment_files) {
    if (path == nullptr) break;
    const std::optional<TextFile> file = TRY(files.read_if_present(path));
    if (!file) continue;
    const bool is_read = is_among(unit.files, path);
    launch.files.push_back(file->path);
    std::vector<Definition> assignments = TRY(parse_assignments(*file, is_read ? nullptr : &launch.warnings));
    for (Definition& assignment : assignments) {
      // A package's empty template must not hide the file that is in use.
      if (!trim(assignment.value).empty()) variables.set(std::move(assignment));
    }
  }

  std::vector<CommandWord> arguments = variables.flag_words();
  if (found == &kOpenShift) {
    if (std::optional<CommandWord> flag = node_sizing_flag(files, variables)) arguments.push_back(*std::move(flag));
  }
  TRY(launch.take_arguments(arguments));
  launch.check_expansion(unit);
  KubeletFlags& flags = launch.flags;
  if (!flags.config && found != nullptr) flags.config = Setting<std::string>{layout.config};
  if (!flags.config_dir && layout.config_dir != nullptr && files.exists(layout.config_dir)) {
    flags.config_dir = Setting<std::string>{layout.config_dir};
  }
  launch.is_configured = flags.config ? files.exists(flags.config->value) : !flags.empty();
  return launch;
}

// OpenShift writes the reservations just before the kubelet starts. They are missing at a node's first boot, and after
// an upgrade to a release that moves them from the sizing file to a drop-in.
bool awaits_node_sizing(ConfigFiles& files, const KubeletFlags& flags) {
  const bool has_flag = std::ranges::count(flags.settings, "--system-reserved", &KubeletFlag::name) > 0;
  return files.exists("/etc/systemd/system/kubelet-auto-node-size.service") &&
         !files.exists(path_from(kOpenShift.config_dir, "20-auto-sizing.conf")) &&
         (!files.exists(kOpenShift.environment_files[0]) || (flags.config_dir && !has_flag));
}

struct Distribution {
  const char* units;  // a pattern
  Result<MaybeLaunch> (*find)(ConfigFiles&);
};

constexpr std::array kDistributions{
    Distribution{"k3s*.service", [](ConfigFiles& files) { return find_rancher_launch(files, "k3s"); }},
    Distribution{"rke2-*.service", [](ConfigFiles& files) { return find_rancher_launch(files, "rke2"); }},
    Distribution{"k0s*.service", find_k0s_launch},
    Distribution{"snap.microk8s.daemon-kubelite.service",
                 [](ConfigFiles& files) { return find_microk8s_launch(files); }},
    Distribution{"microshift.service", [](ConfigFiles& files) { return find_microshift_launch(files, false); }},
};

Result<std::vector<std::string>> find_kubernetes_units(ConfigFiles& files) {
  std::vector<std::string> patterns{kKubeletUnit};
  for (const Distribution& distribution : kDistributions) patterns.emplace_back(distribution.units);
  return find_units_in_use(files, patterns);
}

// Finds the launch of the first distribution that owns one of `units`. Without `units`, any with files on the node.
Result<MaybeLaunch> launch_of_distribution(ConfigFiles& files, const std::optional<std::vector<std::string>>& units) {
  for (const Distribution& distribution : kDistributions) {
    const auto is_its = [&](const std::string& unit) { return fits_glob(unit, distribution.units); };
    if (units && std::ranges::none_of(*units, is_its)) continue;
    MaybeLaunch launch = TRY(distribution.find(files));
    if (launch) return launch;
  }
  return MaybeLaunch();
}

// `is_running` says that a process named kubelet runs.
Result<KubeletLaunch> launch_by_files(ConfigFiles& files, const ServiceUnit& unit, MaybeLaunch launch,
                                      bool is_running) {
  const bool unit_tells = launch && (launch->is_configured || launch->unknown);
  if (!launch) launch = TRY(launch_by_layout(files, unit));
  const bool has_config = launch->is_configured && launch->flags.config;
  const bool can_start = unit_tells || (has_config && !unit.command.empty());
  if (can_start && (is_running || TRY(starts_at_boot(files, kKubeletUnit)))) return *std::move(launch);

  // An unused kubelet package or a leftover file must not hide a distribution, such as k3s, that is really in use.
  const std::vector<std::string> units = TRY(find_kubernetes_units(files));
  if (can_start && is_among(units, kKubeletUnit)) return *std::move(launch);
  MaybeLaunch other = TRY(launch_of_distribution(files, units));
  if (!other && !has_config && !can_start) other = TRY(launch_of_distribution(files, std::nullopt));
  return other ? *std::move(other) : *std::move(launch);
}

// When k3s, MicroK8s or MicroShift is running, only its files count, whatever else is left on the node.
Result<KubeletLaunch> launch_of_embedded_kubelet(ConfigFiles& files, const KubeletProcess& process) {
  MaybeLaunch launch;
  if (process.name == "kubelite") {
    const std::vector<CommandWord> named = option_values(command_words_of(process), {"--kubelet-args-file"});
    // The process may name the file by snap revision. Use the "current" link anyway, so that the path does not seem to
    // change when the process starts.
    const bool is_usual = named.empty() || (named.back().text.starts_with("/var/snap/microk8s/") &&
                                            named.back().text.ends_with("/args/kubelet"));
    if (is_usual) launch = TRY(find_microk8s_launch(files));
    if (!launch && !named.empty()) launch = TRY(find_microk8s_launch(files, path_from("/", named.back().text)));
  } else if (process.name == "microshift") {
    launch = TRY(find_microshift_launch(files, true));
  } else {
    launch = TRY(find_rancher_launch(files, "k3s", process.unit));
    if (launch && launch->unknown) launch->is_from_process = true;
    // k3s hides its command line, so its data folder is elsewhere if the files lead to none.
    if (launch && !files.exists(folder_of(*launch->rancher_folder))) launch.reset();
  }
  if (launch) return *std::move(launch);
  return KubeletLaunch{.unknown = fmt::format("{} runs a kubelet as process {}, and its files were not found",
                                              process.name, process.pid),
                       .is_from_process = true};
}

bool are_same_flags(const KubeletFlags& a, const KubeletFlags& b) {
  return a.config == b.config && a.config_dir == b.config_dir && a.root_dir == b.root_dir &&
         std::ranges::equal(a.settings, b.settings, [](const KubeletFlag& x, const KubeletFlag& y) {
           return x.name == y.name && x.value == y.value;
         });
}

// Whether the unit explains the running process. We prefer the unit, which also tells what the next start will use. But
// if the flags differ and no file was edited since the start, they come from something that we do not read.
Result<bool> starts_this_process(ConfigFiles& files, const ServiceUnit& unit, const KubeletLaunch& launch,
                                 const KubeletProcess& process) {
  if (!launch.is_configured || launch.unknown) return false;
  KubeletFlags running = TRY(parse_kubelet_flags(command_words_of(process), unit.working_directory));
  move_paths_to_host(unit, running);
  if (are_same_flags(running, launch.flags)) return true;
  if (process.unit != kKubeletUnit && running.config != launch.flags.config) return false;
  std::vector<std::string> paths = unit.files;
  // A drop-in that was removed shows only in its folder.
  for (const char* const folder : kUnitFolders) paths.push_back(path_from(folder, "kubelet.service.d"));
  return changed_since_start(files.root(), {process.pid, process.start_ticks}, paths).has_value();
}

// A wrapper may add flags such as --fail-swap-on=false, which only the process shows.
void add_checked_flags_of(const KubeletProcess& process, const Root& root, KubeletLaunch& launch) {
  std::vector<KubeletFlag> added = parse_kubelet_flags(command_words_of(process)).value_or(KubeletFlags()).checked;
  std::vector<KubeletFlag>& known = launch.flags.checked;
  std::erase_if(added,
                [&](const KubeletFlag& flag) { return std::ranges::count(known, flag.name, &KubeletFlag::name) > 0; });
  if (added.empty() || changed_since_start(root, {process.pid, process.start_ticks}, launch.files)) return;
  known.insert(known.end(), added.begin(), added.end());
}

}  // namespace

Result<void> KubeletLaunch::take_arguments(const std::vector<CommandWord>& arguments,
                                           const std::string& working_directory) {
  flags = TRY(parse_kubelet_flags(arguments, working_directory));
  flag_names = flag_names_in(arguments);
  const auto hash = std::ranges::find_if(arguments, [](const CommandWord& word) { return word.text.starts_with('#'); });
  if (hash != arguments.end()) {
    warnings.push_back({kKubeletWillNotStart, hash->file + ": a # after the flags starts no comment, and the kubelet "
                                                           "exits on it; put the comment on a line of its own"});
    return {};
  }
  warn_of_slips(arguments, warnings);
  return {};
}

void KubeletLaunch::check_expansion(const ServiceUnit& unit) {
  if (unit.unknown) unknown = unit.unknown;
  const auto check = [&](const std::string& value, const std::string& origin) {
    if (const std::optional<std::string> part = unit.unexpanded_in(value))
      unknown = fmt::format("{}: coreward cannot expand {}", origin, in_quotes(*part));
  };
  std::erase_if(flags.checked, [&](const KubeletFlag& flag) { return unit.unexpanded_in(flag.value).has_value(); });
  for (const KubeletFlag& flag : flags.settings) check(flag.value, flag.origin);
  for (const MaybeSetting<std::string>* const path : {&flags.config, &flags.config_dir, &flags.root_dir}) {
    if (*path) check((*path)->value, (*path)->origin);
  }
}

Result<KubeletLaunch> find_kubelet_launch(ConfigFiles& files, const std::optional<KubeletProcess>& process) {
  if (process && process->name != "kubelet") return launch_of_embedded_kubelet(files, *process);
  const ServiceUnit unit = TRY(read_service_unit(files, kKubeletUnit));
  MaybeLaunch by_unit = TRY(launch_by_unit(files, unit));
  // A process named kubelet with no flags is probably a wrapper script, so the files take priority over it.
  const bool has_flags =
      process && process->command &&
      std::ranges::any_of(*process->command, [](const std::string& word) { return word.starts_with("--"); });
  if (has_flags && !(by_unit && TRY(starts_this_process(files, unit, *by_unit, *process))))
    return launch_of_process(files, *process);

  KubeletLaunch launch = TRY(launch_by_files(files, unit, std::move(by_unit), process.has_value()));
  if (process && !launch.is_configured) return launch_of_process(files, *process);
  if (has_flags) add_checked_flags_of(*process, files.root(), launch);
  if (!process && awaits_node_sizing(files, launch.flags))
    launch.unknown = "OpenShift has not written the kubelet's reservations yet";
  return launch;
}

}  // namespace coreward
