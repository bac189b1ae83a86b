#include "agent/inputs/kubelet/memory_manager_state.h"

#include "agent/inputs/kubelet/checkpoint_json.h"

namespace coreward {
namespace checkpoint {
namespace {

std::uint64_t number_in(const Json& object, const char* key) {
  const Json& value = field(object, key);
  return value.is_null() ? 0 : value.get_ref<const Json::number_unsigned_t&>();
}

template <class Print>
std::string dump_slice(const Json& slice, Print print) {
  if (slice.is_null()) return "<nil>";
  std::string text;
  for (const Json& item : slice.get_ref<const Json::array_t&>())
    text.append(text.empty() ? "" : " ").append(print(item));
  return "[" + text + "]";
}

std::string dump_node_ids(const Json& ids) {
  return "([]int)" + dump_slice(ids, [](const Json& id) { return std::to_string(id.get<int>()); });
}

MemoryManagerState::Table table_in(const Json& json) {
  return {.total = number_in(json, "total"),
          .system_reserved = number_in(json, "systemReserved"),
          .allocatable = number_in(json, "allocatable"),
          .reserved = number_in(json, "reserved"),
          .free = number_in(json, "free")};
}

std::string dump_table(const Json& json) {
  const MemoryManagerState::Table table = table_in(json);
  return fmt::format(
      "<*>{{TotalMemSize:(uint64){} SystemReserved:(uint64){} Allocatable:(uint64){} Reserved:(uint64){} "
      "Free:(uint64){}}}",
      table.total, table.system_reserved, table.allocatable, table.reserved, table.free);
}

std::string dump_block(const Json& block) {
  return fmt::format("{{NUMAAffinity:{} Type:(v1.ResourceName){} Size:(uint64){}}}",
                     dump_node_ids(field(block, "numaAffinity")), text_of(field(block, "type")),
                     number_in(block, "size"));
}

// Go sorts these keys as numbers.
Result<std::map<int, const Json*>> nodes_in(const Json& json) {
  std::map<int, const Json*> nodes;
  for (const auto& entry : field(json, "machineState").items()) {
    const std::optional<int> id = parse_integer<int>(entry.key());
    if (!id) return system_failure(in_quotes(entry.key()) + " is not the number of a NUMA node");
    nodes[*id] = &entry.value();
  }
  return nodes;
}

// A file does not say which layout it has, so any checksum that some kubelet accepts will do.
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/memorymanager/state/checkpoint.go
Result<void> verify_memory_checksum(const Json& json) {
  // We have no real file with pod entries to test against, and a wrong guess would call a sound file damaged.
  if (!field(json, "podEntries").empty()) return {};
  std::string nodes;
  const std::map<int, const Json*> by_id = TRY(nodes_in(json));
  for (const auto& [id, node] : by_id) {
    nodes += fmt::format(
        "{}{}:<*>{{NumberOfAssignments:(int){} MemoryMap:(map[v1.ResourceName]*state.MemoryTable){} Cells:{}}}",
        nodes.empty() ? "" : " ", id, number_in(*node, "numberOfAssignments"),
        dump_map(field(*node, "memoryMap"), dump_table), dump_node_ids(field(*node, "cells")));
  }
  const std::string entries = dump_map(field(json, "entries"), [](const Json& pod) {
    return dump_map(pod, [](const Json& blocks) { return dump_slice(blocks, dump_block); });
  });
  std::vector<std::uint32_t> sums;
  for (const char* pod_level : {"", " PodEntries:(state.PodMemoryAssignments)map[]"}) {
    for (const char* type : {"", "V1", "V2"}) {
      sums.push_back(fnv1a(fmt::format(
          "(*state.MemoryManagerCheckpoint{}){{PolicyName:(string){} MachineState:(state.NUMANodeMap)map[{}] "
          "Entries:(state.ContainerMemoryAssignments){}{} Checksum:(checksum.Checksum)0}}",
          type, text_of(field(json, "policyName")), nodes, entries, pod_level)));
    }
  }
  sums.push_back(0);  // the first layout may have no checksum
  return check_sum(field(json, "checksum"), sums);
}

Result<void> read_memory_fields(const Json& json, MemoryManagerState& state) {
  state.policy = text_of(field(json, "policyName"));
  const std::map<int, const Json*> by_id = TRY(nodes_in(json));
  for (const auto& [id, node] : by_id) {
    state.nodes[id].assignments = number_in(*node, "numberOfAssignments");
    for (const auto& table : field(*node, "memoryMap").items())
      state.nodes[id].tables[table.key()] = table_in(table.value());
  }
  const auto add = [&](const Json& blocks) {
    for (const Json& block : blocks) {
      MemoryManagerState::Block& added = state.blocks.emplace_back();
      for (const Json& id : field(block, "numaAffinity")) added.nodes.push_back(id.get<int>());
      added.resource = text_of(field(block, "type"));
      added.bytes = number_in(block, "size");
    }
  };
  const Json& pod_level = field(json, "podEntries");
  for (const auto& pod : field(json, "entries").items()) {
    if (pod_level.contains(pod.key())) {
      add(field(pod_level.at(pod.key()), "memoryBlocks"));
      continue;
    }
    for (const Json& blocks : pod.value()) add(blocks);
  }
  return {};
}

}  // namespace
}  // namespace checkpoint

Result<std::optional<MemoryManagerState>> read_memory_manager_state(const Root& root, const std::string& file) {
  return checkpoint::read(root, file, checkpoint::read_memory_fields, checkpoint::verify_memory_checksum);
}

}  // namespace coreward
