#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "agent/inputs/formats/config_files.h"
#include "agent/inputs/formats/tree.h"
#include "agent/inputs/kubelet/kubelet_flags.h"
#include "agent/inputs/kubelet/kubelet_rules.h"
#include "policy/settings.h"
#include "topology/base/error.h"

namespace coreward {

// A scalar, a list or a map, still as text.
struct KubeletField {
  std::string origin = "default";
  std::string text;
  std::vector<std::string> items;
  std::map<std::string, Setting<std::string>> entries;
};

// The fields that we use, merged as the kubelet merges them. Call the functions in the order of their declarations.
// https://github.com/kubernetes/kubernetes/blob/master/cmd/kubelet/app/server.go
class KubeletFields {
 public:
  Result<void> load_config(const TextFile& file, Diagnostics& warnings);
  // From a map with the fields, at any place in the file.
  Result<void> merge(const TreeNode& document, const TextFile& file, bool null_deletes, Diagnostics& warnings);
  // From a file of another program, which has the kubelet's fields below `key`.
  Result<void> merge_section(const TextFile& file, std::string_view key, Diagnostics& warnings);
  // Once, if there is a --config-dir, even an empty one.
  void begin_drop_ins();
  Result<void> merge_drop_in(const TextFile& file, Diagnostics& warnings);
  Result<void> apply_flags(const std::vector<KubeletFlag>& flags);

  bool has(std::string_view name) const { return fields_.contains(name); }
  // An empty one if it is not set.
  KubeletField get(std::string_view name) const;

 private:
  std::map<std::string_view, KubeletField> fields_;  // the keys are literals
};

// Warns where the kubelet reads a KubeletConfiguration differently from how it was meant: a key that we use is
// misspelt, repeated or wrongly indented, or a value has a type that the kubelet refuses. `file` is printable.
void warn_of_slips(const TreeNode& document, const std::string& file, Diagnostics& warnings);

// Parses the merged fields, and refuses what would stop a kubelet on any machine:
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/apis/config/validation/validation.go
Result<KubeletSettings> interpret_kubelet_fields(const KubeletFields& fields, Diagnostics& warnings);

}  // namespace coreward
