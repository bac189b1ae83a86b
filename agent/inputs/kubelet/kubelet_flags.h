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

  bool empty() const { return !config && !config_dir && settings.empty(); }
};

Result<KubeletFlags> parse_kubelet_flags(const std::vector<CommandWord>& arguments,
                                         const std::string& working_directory = "/");

// Warns of the first stray word, misspelt flag or pasted character. All the words must be the kubelet's own arguments.
void warn_of_slips(const std::vector<CommandWord>& arguments, Diagnostics& warnings);

}  // namespace coreward
