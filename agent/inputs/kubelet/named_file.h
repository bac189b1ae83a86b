#pragma once

#include <string>
#include <vector>

#include "agent/inputs/formats/config_files.h"
#include "agent/inputs/formats/environment.h"
#include "agent/inputs/formats/tree.h"

namespace coreward {

// The content of the file that --kubelet-config names. People have the kubelet's settings in many wrappers.
struct NamedFile {
  enum class Form {
    kFlags,    // variables that hold flags, or bare flags
    kConfig,   // a file as the kubelet reads it, or the text of one from a ConfigMap
    kConfigz,  // the answer of the kubelet's /configz, which has the defaults filled in
    kChanges,  // an object from which a distribution derives changes to its own settings
  };

  Form form = Form::kConfig;
  TextFile file{};
  bool is_wrapped = false;  // the file on disk is not one that a kubelet could read
  TreeNode settings{};      // for kConfigz and kChanges
  std::string keys{};       // for kChanges: where they are in the file
  std::vector<CommandWord> flags{};
};

Result<NamedFile> unwrap_named_file(const TextFile& file);

}  // namespace coreward
