#include "agent/inputs/kubelet/named_file.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "agent/inputs/formats/read_yaml.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using Form = NamedFile::Form;

// An object with changes to the kubelet's settings, its flags, or both. The paths are keys with dots between them.
struct Wrapper {
  std::string_view kind;
  std::string_view settings;
  std::string_view flags;
};

constexpr std::array kWrappers{
    Wrapper{"KubeletConfig", "spec.kubeletConfig", ""},                       // OpenShift
    Wrapper{"NodeConfig", "spec.kubelet.config", "spec.kubelet.flags"},       // EKS
    Wrapper{"EC2NodeClass", "spec.kubelet", ""},                              // Karpenter
    Wrapper{"InitConfiguration", "", "nodeRegistration.kubeletExtraArgs"},    // kubeadm
    Wrapper{"JoinConfiguration", "", "nodeRegistration.kubeletExtraArgs"},    // kubeadm
    Wrapper{"", "machine.kubelet.extraConfig", "machine.kubelet.extraArgs"},  // Talos
    Wrapper{"", "kubelet", ""},                                               // MicroShift
};

const TreeNode* node_at(const TreeNode& document, std::string_view path) {
  const TreeNode* node = &document;
  for (const std::string_view key : split(path, '.')) node = node != nullptr ? node->find({key}) : nullptr;
  return node;
}

std::string_view first_statement(std::string_view text) {
  for (const std::string_view line : split(text, '\n')) {
    if (!trim(line).empty() && !trim(line).starts_with('#')) return trim(line);
  }
  return "";
}

// The words of a file of variables or of bare flags. Nothing for any other file.
Result<std::optional<std::vector<CommandWord>>> flag_words_in(const TextFile& file) {
  const std::string_view first = first_statement(file.text);
  if (first.starts_with("--") && !first.starts_with("---")) return std::optional(command_words(file.text, file.name()));
  if (!is_assignment(first)) return std::optional<std::vector<CommandWord>>();
  std::vector<Definition> assignments = TRY(parse_assignments(file));
  Variables variables;
  for (Definition& assignment : assignments) variables.set(std::move(assignment));
  return std::optional(variables.flag_words());
}

// Reads flags from a list of them, from a map of names to values, or from a list of name and value pairs.
std::vector<CommandWord> flag_words_below(const TreeNode& flags, const TextFile& file) {
  std::vector<CommandWord> arguments;
  for (const TreeNode& item : flags.children) {
    const std::string place = fmt::format("{}:{}", file.name(), item.line);
    if (flags.is_map()) {
      arguments.push_back({fmt::format("--{}={}", item.key, item.text), place});
    } else if (item.is_map()) {
      arguments.push_back({fmt::format("--{}={}", item.text_at({"name"}), item.text_at({"value"})), place});
    } else {
      for (const std::string_view word : words(item.text)) arguments.push_back({std::string(word), place});
    }
  }
  return arguments;
}

// `kubectl get` puts several objects into a List.
std::vector<const TreeNode*> objects_in(const std::vector<TreeNode>& documents) {
  std::vector<const TreeNode*> objects;
  for (const TreeNode& document : documents) {
    const TreeNode* const items = document.find({"items"});
    if (items == nullptr || !document.text_at({"kind"}).ends_with("List")) {
      objects.push_back(&document);
      continue;
    }
    for (const TreeNode& item : items->children) objects.push_back(&item);
  }
  return objects;
}

// The settings that one object of the file holds. A ConfigMap may hold several.
std::vector<NamedFile> unwrap_object(const TreeNode& object, const TextFile& file) {
  const auto wrapped = [&](Form form) { return NamedFile{.form = form, .file = file, .is_wrapped = true}; };
  const std::string kind = object.text_at({"kind"});
  std::vector<NamedFile> found;
  if (const TreeNode* const configz = object.find({"kubeletconfig"}); kind.empty() && configz != nullptr) {
    if (configz->is_map()) found.emplace_back(wrapped(Form::kConfigz)).settings = *configz;
  }
  if (const TreeNode* const data = object.find({"data"}); kind == "ConfigMap" && data != nullptr) {
    for (const TreeNode& entry : data->children) {
      if (!has_part(entry.text, "kubelet.config.k8s.io")) continue;
      // The empty lines give a block of text the line numbers that it has in the file.
      found.emplace_back(wrapped(Form::kConfig)).file.text =
          std::string(static_cast<std::size_t>(entry.line), '\n') + entry.text;
    }
  }
  for (const Wrapper& wrapper : kWrappers) {
    const TreeNode* const settings = node_at(object, wrapper.settings);
    const TreeNode* const flags = node_at(object, wrapper.flags);
    const bool has_settings = settings != nullptr && settings->is_map();
    if (kind != wrapper.kind || (!has_settings && flags == nullptr)) continue;
    NamedFile& changes = found.emplace_back(wrapped(Form::kChanges));
    changes.keys = has_settings ? wrapper.settings : wrapper.flags;
    if (has_settings) changes.settings = *settings;
    if (flags != nullptr) changes.flags = flag_words_below(*flags, file);
  }
  return found;
}

// kubeadm's file often repeats the flags, for `init` and for `join`.
bool are_same_flags_only(const NamedFile& a, const NamedFile& b) {
  return a.form == Form::kChanges && b.form == Form::kChanges && a.settings.is_null() && b.settings.is_null() &&
         std::ranges::equal(a.flags, b.flags, {}, &CommandWord::text, &CommandWord::text);
}

}  // namespace

Result<NamedFile> unwrap_named_file(const TextFile& file) {
  if (std::optional<std::vector<CommandWord>> flags = TRY(flag_words_in(file)))
    return NamedFile{.form = Form::kFlags, .file = file, .flags = *std::move(flags)};
  const std::vector<TreeNode> documents = TRY(read_yaml(file.text, file.name()));
  std::optional<NamedFile> found;
  for (const TreeNode* const object : objects_in(documents)) {
    for (NamedFile& one : unwrap_object(*object, file)) {
      if (found && !are_same_flags_only(*found, one)) {
        return bad_input(fmt::format("{}:{}: the file has settings for more than one kubelet; keep only this node's",
                                     file.name(), object->line));
      }
      found = std::move(one);
    }
  }
  const auto is_config = [](const TreeNode& document) { return document.text_at({"kind"}) == "KubeletConfiguration"; };
  if (found && std::ranges::none_of(documents, is_config)) return *std::move(found);
  NamedFile plain{.file = file, .is_wrapped = found.has_value()};
  // kubeadm's file has the kubelet's flags in another document.
  if (found) plain.flags = std::move(found->flags);
  return plain;
}

}  // namespace coreward
