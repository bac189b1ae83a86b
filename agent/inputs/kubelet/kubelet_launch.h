#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/inputs/formats/config_files.h"
#include "agent/inputs/formats/service_unit.h"
#include "agent/inputs/kubelet/kubelet_flags.h"
#include "agent/inputs/kubelet/kubelet_process.h"
#include "topology/base/error.h"

namespace coreward {

// How this node starts its kubelet.
struct KubeletLaunch {
  KubeletFlags flags{};
  // False where there is no kubelet, or it still waits for a file, as before `kubeadm join`.
  bool is_configured = false;
  // Set when there is a kubelet but its settings could not be determined, and says why.
  std::optional<std::string> unknown{};
  // The flags were read from the running process, so they are unknown while it is stopped.
  bool is_from_process = false;
  // Where k3s or RKE2 writes the files of its kubelet and containerd at each start.
  std::optional<std::string> rancher_folder{};
  // MicroShift generates the kubelet's file at each start, from a base and from files with a `kubelet:` section.
  std::optional<TextFile> generated_config{};
  std::vector<TextFile> sections{};
  std::optional<std::string> containerd_config{};  // of a distribution that brings its own containerd
  std::vector<std::string> files{};
  Diagnostics warnings{};
  // These only tell whether it would start.
  std::vector<Setting<std::string>> flag_names{};
  std::string program{};      // the file that holds the kubelet; empty if nothing names it
  bool accepts_swap = false;  // its distribution turns failSwapOn off
  bool lacks_drop_in_variable = false;
  bool needs_its_files = false;               // nothing that we know of makes them just before the start
  std::optional<std::string> missing_file{};  // "ORIGIN: PATH" of the file for lack of which it is not configured

  // Sets the flags from words that are known to be the kubelet's own, and warns of slips among them.
  Result<void> take_arguments(const std::vector<CommandWord>& arguments, const std::string& working_directory = "/");
  // Makes the settings unknown if the flags depend on a part of their unit that we cannot expand.
  void check_expansion(const ServiceUnit& unit);
};

// Prefers the unit's files, since coreward starts before the kubelet. Uses the process if the files do not explain it.
Result<KubeletLaunch> find_kubelet_launch(ConfigFiles& files, const std::optional<KubeletProcess>& process);

// Reads the launch from the command line of a standalone kubelet, on the host or in a container.
Result<KubeletLaunch> launch_of_process(ConfigFiles& files, const KubeletProcess& process);

// The words of the process's command line, with /proc/PID/cmdline as their file. Empty if it cannot be read.
std::vector<CommandWord> command_words_of(const KubeletProcess& process);

// Finds the unmasked services that match these patterns, in the order of the patterns. Installers leave unused units
// behind, so it returns only those that run; if none runs, those that are enabled; and if none is, all of them.
Result<std::vector<std::string>> find_units_in_use(ConfigFiles& files, const std::vector<std::string>& patterns);

// Whether the unit is enabled and not masked.
Result<bool> starts_at_boot(ConfigFiles& files, const std::string& unit);

}  // namespace coreward
