#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "agent/commands/reports.h"
#include "agent/commands/terminal.h"
#include "agent/inputs/formats/spelling.h"
#include "topology/base/text.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

constexpr std::size_t kLineWidth = 100;
constexpr Colour kReservedColour = Colour::kYellow;
constexpr Colour kIsolatedColour = Colour::kMagenta;

using Id = std::optional<int>;
using Cores = std::map<int, CpuSet>;
using Caches = std::map<Id, Cores>;
using Nodes = std::map<Id, Caches>;

std::size_t distinct(const Machine& machine, Id Cpu::*field) {
  std::set<int> ids;
  for (const Cpu& cpu : machine.cpus) {
    if (cpu.*field) ids.insert(*(cpu.*field));
  }
  return ids.size();
}

std::string summary(const Machine& machine) {
  std::string text = counted(machine.cpus.size(), "CPU");
  const auto add = [&text](std::size_t count, const char* noun) {
    if (count > 0) text += ", " + counted(count, noun);
  };
  add(distinct(machine, &Cpu::core), "core");
  add(distinct(machine, &Cpu::l3), "L3 cache");
  add(machine.nodes.size(), "NUMA node");
  add(distinct(machine, &Cpu::socket), "socket");
  if (machine.memory_bytes) text += fmt::format(", {} of memory", human_bytes(*machine.memory_bytes));
  return text;
}

std::string node_title(const Machine& machine, int id) {
  const auto node = std::ranges::find(machine.nodes, id, &NumaNode::id);
  if (!node->memory_bytes) return fmt::format("node {}", id);
  return fmt::format("node {} ({})", id, *node->memory_bytes == 0 ? "no memory" : human_bytes(*node->memory_bytes));
}

// Each core is a bracket of its threads, so that a core split between pools stands out.
std::string draw_cores(const Cores& cores, const std::string& label, const TopologyReport& report) {
  const std::size_t digits = std::to_string(report.machine.online.highest()).size();
  const std::size_t indent = label.size();
  std::string text = label;
  std::size_t column = indent;
  for (const auto& [id, threads] : cores) {
    const std::size_t width = static_cast<std::size_t>(threads.size()) * (digits + 2) + 2;
    if (column > indent && column + width > kLineWidth) {
      text.append("\n").append(indent, ' ');
      column = indent;
    }
    text += " [";
    for (const int cpu : threads) {
      const auto [mark, colour] = report.pools.reserved.contains(cpu)   ? std::pair('R', kReservedColour)
                                  : report.pools.isolated.contains(cpu) ? std::pair('I', kIsolatedColour)
                                                                        : std::pair(' ', Colour::kPlain);
      text += painted(fmt::format("{:>{}}{}", cpu, digits, mark), colour);
      text += cpu == threads.highest() ? ']' : ' ';
    }
    column += width;
  }
  return text + '\n';
}

// What else is on a NUMA node, or on none. A NIC can have hundreds of virtual functions, so those are only counted.
std::string draw_resources(const TopologyReport& report, Id node) {
  Table table;
  if (const auto pools = report.huge_pages.find(node.value_or(-1)); pools != report.huge_pages.end() && pools->second) {
    for (const HugePagePool& pool : *pools->second) {
      if (pool.pages > 0)
        table.row({"    huge pages", fmt::format("{} of {}", pool.pages, human_bytes(pool.page_bytes))});
    }
  }
  std::map<PciDevice::Kind, std::size_t> virtual_functions;
  for (const PciDevice& device : report.devices.value_or(std::vector<PciDevice>())) {
    const std::vector<NumaNode>& nodes = report.machine.nodes;
    const bool has_node = device.node && std::ranges::count(nodes, *device.node, &NumaNode::id) > 0;
    const Id home = has_node ? device.node : nodes.size() == 1 ? Id(nodes[0].id) : std::nullopt;
    if (home != node || device.kind == PciDevice::Kind::kOther) continue;
    if (device.is_virtual_function) {
      ++virtual_functions[device.kind];
    } else {
      table.row({fmt::format("    {}", name_of(device.kind)), device.address, comma_separated(device.names)});
    }
  }
  for (const auto& [kind, count] : virtual_functions)
    table.row({fmt::format("    {}", name_of(kind)), counted(count, "virtual function")});
  return table.str();
}

std::string draw_map(const TopologyReport& report) {
  const Machine& machine = report.machine;
  std::map<Id, Nodes> sockets;
  for (const Cpu& cpu : machine.cpus) sockets[cpu.socket][cpu.node][cpu.l3][cpu.core.value_or(cpu.id)].insert(cpu.id);
  std::string text;
  std::set<int> drawn;
  for (const auto& [socket, nodes] : sockets) {
    text += painted(socket ? fmt::format("socket {}", *socket) : "socket unknown", Colour::kBold) + '\n';
    for (const auto& [node, caches] : nodes) {
      if (!machine.nodes.empty()) text += fmt::format("  {}\n", node ? node_title(machine, *node) : "no node");
      for (const auto& [cache, cores] : caches) text += draw_cores(cores, cache ? "    L3" : "      ", report);
      if (node && drawn.insert(*node).second) text += draw_resources(report, node);
    }
  }
  for (const NumaNode& node : machine.nodes) {
    if (node.cpus.empty()) text += node_title(machine, node.id) + " has no CPUs\n" + draw_resources(report, node.id);
  }
  const std::string elsewhere = draw_resources(report, std::nullopt);
  return elsewhere.empty() ? text : text + "on no known node\n" + elsewhere;
}

std::string legend(const TopologyReport& report) {
  const Machine& machine = report.machine;
  Table table;
  const auto add = [&table](const char* label, Colour colour, const CpuSet& cpus, const std::string& note = "") {
    if (!cpus.empty()) table.row({{label, colour}, cpus.str(), note});
  };
  add("R reserved", kReservedColour, report.pools.reserved);
  add("  shared", Colour::kPlain, report.pools.shared);
  add("I isolated", kIsolatedColour, report.pools.isolated);
  if (machine.ignore_isolcpus)
    add("  isolcpus", Colour::kPlain, machine.kernel_isolated,
        fmt::format("ordinary CPUs, because of {}", kIgnoreIsolcpusFile));
  add("  nohz_full", Colour::kPlain, machine.nohz_full);
  add("  offline", Colour::kPlain, machine.present - machine.online);
  for (const HugePagePool& pool : machine.huge_pages) {
    if (pool.pages > 0) table.row({"  huge pages", fmt::format("{} of {}", pool.pages, human_bytes(pool.page_bytes))});
  }
  return table.str();
}

}  // namespace

std::string as_text(const TopologyReport& report) {
  return fmt::format("{}\n\n{}\n{}", summary(report.machine), draw_map(report), legend(report));
}

}  // namespace coreward
