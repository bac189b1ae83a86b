#pragma once

#include "agent/inputs/node/node.h"
#include "policy/node/inputs.h"

// Reads what can keep others off exclusive CPUs: partitions, and the cgroups of the QoS classes.
namespace coreward {

PartitionSupport read_partition_support(const Node& node, const std::set<std::string>& pods_trees);
// None until the kubelet has made both, with a cpuset.
std::vector<CgroupName> find_qos_cgroups(const Node& node, const Inputs& inputs);

// The pods that have a partition of ours, or may get one. It reads nothing.
std::set<std::string> pods_with_partitions(const Inputs& inputs);
// Adds the values of their partitions' files to `values`.
Result<PartitionInputs> read_partition_inputs(const Node& node, const std::set<std::string>& pods, Readings& values);

// What cannot be read guards nothing.
Guards read_guards(const Node& node, const Plan& plan);

}  // namespace coreward
