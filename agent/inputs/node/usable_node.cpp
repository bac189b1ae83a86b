#include "agent/inputs/node/usable_node.h"

#include <array>
#include <climits>
#include <cstdlib>
#include <utility>

#include "agent/inputs/config/own_config.h"
#include "agent/state/last_good.h"
#include "topology/base/text.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

// The settings that do not divide the node.
OwnSettings harmless_part(const OwnSettings& own) {
  OwnSettings part;
  part.mode = own.mode;
  part.kubelet_config = own.kubelet_config;
  part.metrics_file = own.metrics_file;
  part.pod_resources_socket = own.pod_resources_socket;
  part.quiet = own.quiet;
  return part;
}

class Reader {
 public:
  Reader(const Root& root, ConfigOverrides overrides, Machine machine, Hierarchy hierarchy, const PlanFor& plan)
      : plan_(plan), overrides_(std::move(overrides)), node_{root, std::move(machine), std::move(hierarchy), {}} {}

  // The node with the kubelet's files as they are, and either our TOML as it is or `own`.
  Result<Node> usable(const std::optional<OwnSettings>& own, bool essentials_only = false) {
    overrides_.own = own;
    Node node = with(TRY(load_config(node_.root, overrides_, &consulted_)));
    node.essentials_only = essentials_only;
    const Decision& decision = decision_.emplace(TRY(plan_(node)));
    if (node.unit_affinities && *node.unit_affinities) unit_folders_ = (*node.unit_affinities)->folders;
    kubelet_runs_with_files_ = decision.kubelet_baseline.kubelet && !decision.pending;
    return node;
  }

  // When the files cannot be used, in order of preference.
  std::optional<Node> fall_back(const std::optional<Node>& last) {
    if (!last || last->essentials_only) {
      if (std::optional<Node> node = as_before_the_restart()) return node;
      Result<Node> bare = usable(harmless_part(salvage_own_settings()), /*essentials_only=*/true);
      return bare ? std::optional(*std::move(bare)) : std::nullopt;
    }
    // Going by the kubelet's old files would fight it after its next start.
    const OwnSettings& own = last->config.settings.own;
    if (Result<Node> node = usable(own)) return *node;

    // Our settings no longer fit the kubelet's. Once it runs with those, they have to win.
    Result<Node> node = usable(harmless_part(own));
    kubelet_files_are_usable_ = node.has_value();
    if (node && kubelet_runs_with_files_ && node->config.settings.kubelet != last->config.settings.kubelet)
      return *node;
    decision_.reset();
    return with(for_the_running_kubelet(last->config));
  }

  UsableNode result(std::optional<Node> node, std::optional<Error> fault) {
    return {std::move(node), std::move(fault), watched(), std::move(decision_)};
  }

 private:
  std::set<std::string> watched() const {
    std::set<std::string> paths(consulted_.begin(), consulted_.end());
    paths.insert(kIgnoreIsolcpusFile);
    paths.insert(unit_folders_.begin(), unit_folders_.end());
    // A container's files send no event through /proc.
    std::erase_if(paths, [](const std::string& path) { return path.starts_with("/proc/"); });
    // A file that is a link changes where it leads.
    for (const std::string& path : consulted_) {
      std::array<char, PATH_MAX> target{};
      if (node_.root.is_live() && ::realpath(path.c_str(), target.data()) != nullptr &&
          !std::string_view(target.data()).starts_with("/dev/"))
        paths.insert(target.data());
    }
    return paths;
  }

  std::optional<Node> as_before_the_restart() {
    const Result<std::optional<std::vector<TextFile>>> files = load_last_good(node_.root);
    if (!files || !*files) return std::nullopt;
    Result<Node> node =
        parse_own_settings(**files, BadValues::kSkip).and_then([this](const OwnSettings& own) { return usable(own); });
    return node ? std::optional(*std::move(node)) : std::nullopt;
  }

  // Even a file that is broken further down can say that nothing is to be written.
  OwnSettings salvage_own_settings() const {
    ConfigFiles reader(node_.root);
    std::vector<TextFile> files;
    for (Result<TextFile>& file : read_each_own_file(reader, overrides_.config)) {
      if (file) files.push_back(*std::move(file));
    }
    if (Result<OwnSettings> whole = parse_own_settings(files)) return *std::move(whole);
    for (TextFile& file : files) {
      const std::string text = std::exchange(file.text, "");
      for (const std::string_view line : split(text, '\n')) {
        if (trim(line).starts_with("mode") && parse_own_settings({{file.path, std::string(line)}})) file.text = line;
      }
    }
    return parse_own_settings(files).value_or(OwnSettings());
  }

  // A kubelet that has started since has read the files that we cannot use, so its old settings would fight it.
  Config for_the_running_kubelet(Config config) const {
    const std::optional<KubeletRun> run = find_kubelet(node_.root, config.kubelet_run);
    if (std::exchange(config.kubelet_run, run) == run || !run || kubelet_files_are_usable_) return config;
    config.settings.kubelet.reset();
    config.settings.unknown_kubelet = "the kubelet has started with a configuration that coreward cannot use";
    return config;
  }

  Node with(Config config) const {
    Node node = node_;
    node.config = std::move(config);
    return node;
  }

  const PlanFor& plan_;
  std::optional<Decision> decision_;
  ConfigOverrides overrides_;
  Node node_;
  std::vector<std::string> consulted_;
  std::set<std::string> unit_folders_;
  bool kubelet_runs_with_files_ = false;
  bool kubelet_files_are_usable_ = false;
};

}  // namespace

UsableNode read_usable_node(const Root& root, const ConfigOverrides& overrides, const UsableNode& last,
                            const PlanFor& plan) {
  Result<Machine> machine = read_machine(root);
  if (!machine) return {last.node, machine.error(), last.watched};
  Hierarchy hierarchy = Hierarchy::detect(root);
  if (!hierarchy.is_known()) return {last.node, hierarchy.is_known().error(), last.watched};
  Reader reader(root, overrides, std::move(*machine), std::move(hierarchy), plan);
  Result<Node> node = reader.usable(std::nullopt);
  return node ? reader.result(*std::move(node), std::nullopt)
              : reader.result(reader.fall_back(last.node), node.error());
}

}  // namespace coreward
