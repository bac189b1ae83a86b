#include "agent/inputs/manifests/objects.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

// Does what `oc process` does by default. Returns false if a parameter without a value is left in the tree. See
// https://github.com/openshift/library-go/blob/master/pkg/template/templateprocessing/template.go.
bool fill_in_parameters(TreeNode& node, const std::map<std::string, std::string>& values) {
  bool is_complete = true;
  // Longer text cannot be a name or an amount. Leaving it alone bounds how much the text can grow.
  for (std::size_t at = 0; node.text.size() <= kLongestName && (at = node.text.find("${", at)) != std::string::npos;) {
    const std::size_t braces = node.text.compare(at, 3, "${{") == 0 ? 2 : 1;
    const std::size_t end = std::min(node.text.find('}', at), node.text.size());
    const auto found = values.find(node.text.substr(at + 1 + braces, end - at - 1 - braces));
    if (found == values.end() || found->second.empty()) {
      is_complete = is_complete && found == values.end();
      at = end;
      continue;
    }
    node.text.replace(at, end + braces - at, found->second);
    at += found->second.size();
  }
  for (TreeNode& child : node.children) is_complete = fill_in_parameters(child, values) && is_complete;
  return is_complete;
}

class ObjectFinder {
 public:
  explicit ObjectFinder(const ManifestFile& file) : file_(file) {}

  std::vector<ManifestObject> take() { return std::move(objects_); }

  // The API server leaves `kind` out of the items of a typed list.
  Result<void> add(TreeNode& tree, std::string_view implied_kind, bool lacks_parameters) {
    if (tree.is_list()) {
      for (TreeNode& item : tree.children) TRY(add(item, implied_kind, lacks_parameters));
      return {};
    }
    TRY(check_is_one_object(tree));
    const std::string given = TRY(file_.name_at(tree, {"kind"}));
    const std::string kind(given.empty() ? implied_kind : given);
    if (kind.empty()) return refuse_as_no_object(tree);
    if (kind == "Template" && tree.find({"objects"}) != nullptr) return add_template(tree);
    if (!kind.ends_with("List")) {
      if (objects_.size() == kMostObjects)
        return file_.wrong(tree, "kind", fmt::format("the limit is {} objects a file; split it", kMostObjects));
      objects_.push_back({.tree = &tree, .kind = kind, .lacks_parameters = lacks_parameters});
      return {};
    }
    if (!is_custom_resource(tree)) TRY(file_.check_keys(tree, ManifestLevel::kList));
    if (!TRY(file_.list(tree, {"items"}))->is_list()) return {};
    return add(entry_of(tree, "items"), kind.substr(0, kind.size() - 4), lacks_parameters);
  }

 private:
  static constexpr std::size_t kMostObjects = 100'000;
  static constexpr std::size_t kMostTemplateValues = 100'000;

  static TreeNode& entry_of(TreeNode& map, std::string_view key) {
    return *std::ranges::find(map.children, key, &TreeNode::key);
  }

  Result<void> check_is_one_object(const TreeNode& tree) const {
    for (const TreeNode& entry : tree.children) {
      TRY(file_.refuse(slip_in_key(entry)));
      TRY(file_.refuse(missing_separator(entry)));
      if (entry.key == "Error" || entry.key == "error" || entry.key.starts_with("Error from server"))
        return file_.wrong(entry, entry.key, "the command that wrote this failed: " + in_quotes(entry.text));
    }
    return {};
  }

  Result<void> refuse_as_no_object(const TreeNode& tree) const {
    TRY(file_.check_keys(tree, ManifestLevel::kObject));
    if (tree.find({"apiVersion"}) != nullptr || tree.find({"metadata"}) != nullptr || tree.find({"spec"}) != nullptr)
      return file_.wrong(tree, "kind", "it is missing; write a Kubernetes object, such as kind: Pod");
    return file_.wrong(tree, in_quotes(tree.children.empty() ? tree.text : tree.children.front().key),
                       "this is no Kubernetes object, since it has no kind; give only manifests, as `helm "
                       "template` or `kubectl get -o yaml` prints them");
  }

  Result<void> add_template(TreeNode& tree) {
    if (!TRY(file_.list(tree, {"objects"}))->is_list()) return {};
    template_values_ += tree.count_values();
    if (template_values_ > kMostTemplateValues) {
      return file_.wrong(tree, "objects",
                         fmt::format("the limit is {} values in a file's Templates; give the output of `oc process`",
                                     kMostTemplateValues));
    }
    file_.warn_of_repeats(tree);
    const TreeNode& parameters = *TRY(file_.list(tree, {"parameters"}));
    std::map<std::string, std::string> values;
    for (const TreeNode& parameter : parameters.children) {
      const std::string value = parameter.text_at({"value"});
      values[parameter.text_at({"name"})] = value.size() <= kLongestName ? value : "";
    }
    for (TreeNode& object : entry_of(tree, "objects").children)
      TRY(add(object, "", !fill_in_parameters(object, values)));
    return {};
  }

  const ManifestFile& file_;
  std::vector<ManifestObject> objects_;
  std::size_t template_values_ = 0;
};

}  // namespace

int ManifestObject::kind_line() const {
  const TreeNode* named = tree->find({"kind"});
  return named != nullptr ? named->line : tree->line;
}

Result<std::vector<ManifestObject>> find_objects(std::vector<TreeNode>& documents, const ManifestFile& file) {
  ObjectFinder finder(file);
  for (TreeNode& document : documents) TRY(finder.add(document, "", /*lacks_parameters=*/false));
  return finder.take();
}

std::string namespace_of(const TreeNode& object) {
  const std::string given = object.text_at({"metadata", "namespace"});
  return given.empty() ? "default" : given;
}

std::string object_key(std::string_view namespace_name, std::string_view kind, std::string_view name) {
  return fmt::format("{}/{}/{}", namespace_name.substr(0, kLongestName), kind, name);
}

std::string object_key(const ManifestObject& object) {
  return object_key(namespace_of(*object.tree), object.kind, object.tree->text_at({"metadata", "name"}));
}

bool has_ended(const TreeNode& object) {
  const std::string phase = object.text_at({"status", "phase"});
  const TreeNode* conditions = object.find({"status", "conditions"});
  return !object.text_at({"metadata", "deletionTimestamp"}).empty() || phase == "Succeeded" || phase == "Failed" ||
         (conditions != nullptr && std::ranges::any_of(conditions->children, is_final_condition));
}

}  // namespace coreward
