#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "agent/inputs/manifests/cluster_objects.h"
#include "agent/inputs/manifests/manifest_file.h"
#include "policy/placement/pinning.h"
#include "policy/settings.h"
#include "policy/simulation/pod_spec.h"

namespace coreward {

// Makes the pod that the API server would store. `object` gives the name, and `source` everything else: it is the
// object itself or a template in it. `serial` completes a generateName.
class PodReader {
 public:
  PodReader(const ManifestFile& file, const OwnSettings& settings, const ClusterObjects& cluster)
      : file_(file),
        settings_(settings.pods),
        quiet_(settings.quiet),
        isolated_resource_(settings.isolated.resource_name()),
        cluster_(cluster) {}

  Result<PodSpec> read_pod(const TreeNode& object, const TreeNode& source, std::size_t serial) const;
  // The pod that runs a virtual machine of KubeVirt.
  Result<PodSpec> read_launcher(const TreeNode& object, const TreeNode& source, std::size_t serial) const;

 private:
  using Amount = RequestAndLimit;

  // A pod while it is read.
  struct Draft {
    PodSpec pod;
    PodConstraints constraints;
    bool is_stored = false;  // the API server has filled in its defaults already

    PodSpec finish() &&;
  };

  Result<Draft> read_all_but_resources(const TreeNode& object, const TreeNode& source, std::size_t serial) const;
  Result<PodMarks> read_marks(const TreeNode& source) const;
  Result<void> read_containers(const TreeNode& spec, std::string_view key, Draft& draft) const;
  Result<ContainerSpec::Kind> kind_of_init_container(const TreeNode& container) const;
  Result<std::string> read_resources(const TreeNode& owner, ContainerSpec& container, Draft& draft) const;
  Result<Amount> amount(const TreeNode& resources, std::string_view resource) const;
  Result<Amount> amount_within_range(const TreeNode& resources, std::string_view resource,
                                     const ContainerSpec& container, Draft& draft) const;
  Result<void> read_huge_pages(const TreeNode& parent, std::string_view map, ContainerSpec& container) const;
  Result<void> read_other_resources(const TreeNode& resources, ContainerSpec& container) const;
  Result<void> read_overhead(const TreeNode& spec, Draft& draft) const;
  void read_tuning(const TreeNode& source, PodSpec& pod) const;
  void warn_of_lookalike(const TreeNode& map, std::string_view known) const;

  const ManifestFile& file_;
  const PodSettings& settings_;
  const QuietSettings& quiet_;
  std::string isolated_resource_;
  const ClusterObjects& cluster_;
};

inline constexpr std::size_t kMostResources = 32;

// The host ports, the anti-affinity and the operating system in a pod's spec.
Result<PodConstraints> read_constraints(const TreeNode& spec, const std::string& namespace_name,
                                        const ManifestFile& file);

}  // namespace coreward
