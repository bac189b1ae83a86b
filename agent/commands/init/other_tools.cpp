#include "agent/commands/init/other_tools.h"

#include <algorithm>
#include <vector>

#include <fmt/core.h>

#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/formats/slips.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// TuneD's values and comments may hold any word, so "kind" counts only where it is a key.
bool is_kubernetes_object(std::string_view text) {
  return trim(text).starts_with('{') || std::ranges::any_of(split(text, '\n'), [](std::string_view line) {
           const std::string_view start = line.substr(0, line.find_first_of("#;="));
           return has_part(start, "kind:") || has_part(start, "\"kind\"");
         });
}

bool sets_isolated_cores(std::string_view text) {
  return std::ranges::any_of(split(text, '\n'), [](std::string_view line) {
    return has_part(line, '=') && trim(line.substr(0, line.find('='))) == "isolated_cores";
  });
}

// Searches any wrapper, such as a List, a ConfigMap, a Policy of Red Hat's cluster manager, or a Tuned resource.
class SettingsFinder {
 public:
  struct Profile {
    TreeNode tree;
    std::string file;
    bool is_patch = false;
  };

  Result<void> search_text(std::string_view text, const std::string& name, bool is_embedded) {
    const std::vector<TreeNode> documents = TRY(read_printed_objects(text, name, limits_));
    for (const TreeNode& document : documents) {
      limits_.values -= std::min(limits_.values, document.count_values());
      TRY(refuse_repeats(document, name));
      TRY(search(document, name, is_embedded));
    }
    return {};
  }

  std::vector<Profile> profiles;
  std::vector<TextFile> tuned_files;

 private:
  // Refuses a repeated key at any depth, since we cannot tell which of its values was meant.
  static Result<void> refuse_repeats(const TreeNode& node, const std::string& name) {
    for (const auto find : {missing_separator, repeated_key}) {
      for (const TreeNode& entry : node.children) TRY(refuse_slip(find(entry), name));
    }
    for (const TreeNode& entry : node.children) TRY(refuse_repeats(entry, name));
    return {};
  }

  Result<void> search(const TreeNode& node, const std::string& name, bool is_embedded) {
    // A selector names the kind too, but has no spec and no metadata.
    if (node.text_at({"kind"}) == "PerformanceProfile" &&
        (node.find({"spec"}) != nullptr || node.find({"metadata"}) != nullptr)) {
      profiles.push_back({.tree = node, .file = name, .is_patch = false});
      return {};
    }
    // A PolicyGenTemplate and a PolicyGenerator name a stock profile, and give what differs from it.
    if ((node.text_at({"fileName"}) + node.text_at({"path"})).find("PerformanceProfile") != std::string::npos) {
      const TreeNode* patches = node.find({"patches"});
      const bool has_one_patch = patches != nullptr && patches->children.size() == 1;
      profiles.push_back({.tree = has_one_patch ? patches->children.front() : node, .file = name, .is_patch = true});
      return {};
    }
    const auto embedded_name = [&] {
      return fmt::format("{}:{}: {}", name, node.line, printable(node.key.substr(0, 100)));
    };
    const bool may_hold_settings = has_part(node.text, "PerformanceProfile") || has_part(node.text, "isolated_cores");
    if (!is_embedded && may_hold_settings && is_kubernetes_object(node.text))
      return search_text(node.text, embedded_name(), /*is_embedded=*/true);
    if (sets_isolated_cores(node.text)) tuned_files.push_back({embedded_name(), node.text});
    for (const TreeNode& child : node.children) {
      // These hold only copies, such as kubectl's last-applied-configuration.
      if (child.key != "metadata" && child.key != "status") TRY(search(child, name, is_embedded));
    }
    return {};
  }

  YamlLimits limits_;  // reduced by the values that were read so far
};

}  // namespace

Result<Intent> read_other_tool(const TextFile& bytes, const Node& node) {
  const std::string name = bytes.name();
  const std::string text = TRY(plain_text(bytes.text, name));
  if (!is_kubernetes_object(text)) return read_tuned_variables({bytes.path, text}, node);
  SettingsFinder finder;
  TRY(finder.search_text(text, name, /*is_embedded=*/false));
  const std::vector<TextFile>& tuned_files = finder.tuned_files;
  if (finder.profiles.empty() && tuned_files.size() == 1) return read_tuned_variables(tuned_files.front(), node);
  if (finder.profiles.size() != 1) {
    return bad_input(
        fmt::format("{}: it has {} objects of the kind PerformanceProfile, and {} profiles of TuneD that "
                    "set isolated_cores; give just this node's",
                    name, finder.profiles.size(), tuned_files.size()));
  }
  const SettingsFinder::Profile& profile = finder.profiles.front();
  Intent intent = TRY(read_performance_profile(profile.tree, profile.file, node.config));
  if (profile.is_patch) {
    intent.not_carried_over.push_back(fmt::format(
        "{}:{}: the settings of the profile that this patches: give the Policy that is generated from it to have those",
        profile.file, profile.tree.line));
  }
  for (const TextFile& tuned : tuned_files)
    intent.not_carried_over.push_back(tuned.name() + ": TuneD's isolated_cores: the PerformanceProfile goes before it");
  return intent;
}

}  // namespace coreward
