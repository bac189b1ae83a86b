#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "topology/cpu_set.h"

namespace coreward {

// One cgroup of a v1 cpuset tree. A tree is a list with its top first, and each parent before its children.
struct CpusetNode {
  std::string folder;
  std::size_t parent = 0;
  CpuSet set;
};

struct CpusetWrite {
  std::size_t node = 0;
  CpuSet set;
};

// The writes that give the top of `tree` the set `wanted`, in an order that v1 accepts: no cgroup ever has what its
// parent lacks, or nothing. A child that equals its parent, or one of `followed`, follows its parent. A narrower one
// keeps what it can, and follows only if that is nothing.
std::vector<CpusetWrite> order_cpuset_move(const std::vector<CpusetNode>& tree, const CpuSet& wanted,
                                           const std::vector<CpuSet>& followed);

// What a following child may hold at any point of a move from `current` to `wanted`. Kept in the record, this lets
// the next run finish a move that was killed, when the parent no longer shows which children equalled it.
std::vector<CpuSet> followed_during_move(std::vector<CpuSet> followed, const CpuSet& current, const CpuSet& wanted);

}  // namespace coreward
