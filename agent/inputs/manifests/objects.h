#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/inputs/manifests/manifest_file.h"

namespace coreward {

// One Kubernetes object.
struct ManifestObject {
  const TreeNode* tree = nullptr;
  std::string kind;
  bool lacks_parameters = false;  // it is from an OpenShift Template, and has a parameter without a value

  int kind_line() const;
};

// The objects in the documents, taken out of lists and OpenShift's Templates. It fills in the Templates' parameters.
Result<std::vector<ManifestObject>> find_objects(std::vector<TreeNode>& documents, const ManifestFile& file);

std::string namespace_of(const TreeNode& object);
// A key that identifies the object: "NAMESPACE/KIND/NAME".
std::string object_key(std::string_view namespace_name, std::string_view kind, std::string_view name);
std::string object_key(const ManifestObject& object);
// Whether it has finished or is being deleted.
bool has_ended(const TreeNode& object);

}  // namespace coreward
