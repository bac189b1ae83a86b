#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "topology/cpu_set.h"

namespace coreward {

// An online CPU. Its core, socket and cache come from the kernel's sibling lists, restricted to online CPUs.
struct Cpu {
  int id = 0;
  std::optional<int> core;    // named by its lowest CPU
  std::optional<int> socket;  // the package id; the lowest CPU where the ids do not tell the sockets apart
  std::optional<int> node;    // the lowest node that claims the CPU
  std::optional<int> l3;      // named by its lowest CPU

  // The firmware's own numbers, which may repeat or be negative. The kubelet groups CPUs by them.
  std::optional<int> raw_core_id;
  std::optional<int> raw_package_id;
  std::optional<int> raw_l3_id;

  bool operator==(const Cpu&) const = default;
};

struct NumaNode {
  int id = 0;
  CpuSet cpus;
  std::optional<std::uint64_t> memory_bytes;

  bool operator==(const NumaNode&) const = default;
};

struct HugePagePool {
  std::uint64_t page_bytes = 0;
  std::uint64_t pages = 0;

  bool operator==(const HugePagePool&) const = default;
};

// What the kernel says of the hardware at one moment.
struct Machine {
  CpuSet online;
  CpuSet present;          // online, or able to come online
  CpuSet kernel_isolated;  // by isolcpus=, online or not
  CpuSet nohz_full;
  bool ignore_isolcpus = false;
  std::vector<Cpu> cpus;        // the online ones, ascending
  std::vector<NumaNode> nodes;  // ascending; none on a kernel without NUMA
  CpuSet memory_nodes{0};
  std::optional<std::uint64_t> memory_bytes;
  std::uint64_t page_bytes = 4096;
  std::vector<HugePagePool> huge_pages;
  bool huge_pages_are_known = true;        // false if a pool's nr_hugepages could not be read
  std::optional<std::uint64_t> pid_limit;  // the lower of pid_max and threads-max
  // Set if `memory_bytes` or `pid_limit` is missing because a file could not be read, and says which.
  std::string unreadable_capacity;

  // Empty while the ignore_isolcpus file overrides the kernel.
  CpuSet isolated_online_or_not() const { return ignore_isolcpus ? CpuSet() : kernel_isolated; }
  CpuSet isolated() const { return isolated_online_or_not() & online; }
  // The given CPUs together with their online sibling threads.
  CpuSet whole_cores(const CpuSet& some) const;
  std::uint64_t huge_page_bytes() const;
  // The kubelet takes a kernel without NUMA to have node 0 alone.
  bool has_node(int id) const;
  bool operator==(const Machine&) const = default;
};

}  // namespace coreward
