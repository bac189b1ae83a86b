#pragma once

#include <string>
#include <vector>

#include "agent/inputs/formats/environment.h"
#include "policy/settings.h"
#include "topology/base/diagnostic.h"
#include "topology/base/error.h"

namespace coreward {

struct KubeletFlag {
  std::string name;  // "--kube-reserved"
  std::string value;
  std::string origin;
};

// The parts of a kubelet's command line that we use.
struct KubeletFlags {
  MaybeSetting<std::string> config;
  MaybeSetting<std::string> config_dir;
  std::vector<KubeletFlag> settings;
  MaybeSetting<std::string> root_dir{};
  std::vector<KubeletFlag> checked{};  // those that only decide whether it starts

  bool empty() const { return !config && !config_dir && settings.empty(); }
};

Result<KubeletFlags> parse_kubelet_flags(const std::vector<CommandWord>& arguments,
                                         const std::string& working_directory = "/");

// The name of each flag, but for a slip that warn_of_slips knows. All the words must be the kubelet's own arguments.
std::vector<Setting<std::string>> flag_names_in(const std::vector<CommandWord>& arguments);

// Warns of the first stray word, misspelt flag or pasted character. All the words must be the kubelet's own arguments.
void warn_of_slips(const std::vector<CommandWord>& arguments, Diagnostics& warnings);

}  // namespace coreward
