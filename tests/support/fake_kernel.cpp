#include "support/fake_kernel.h"

#include <algorithm>
#include <cerrno>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::uint64_t kPageBytes = 4096;

Result<void> outcome_of(int error_number, const std::string& path) {
  return error_number == 0 ? Result<void>() : system_failure("cannot change " + path, error_number);
}

std::string_view leaf_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

FakeKernel::FakeKernel(CgroupVersion version, Linux release) : version_(version), release_(release) {
  if (!is_v1()) folders_[kTop].controllers = parse_controllers("cpu cpuset memory pids");
  for (const char* name : {"cpu", "cpuset", "memory", "pids", "systemd"}) {
    if (!is_v1()) break;
    const std::string mount = fmt::format("{}/{}", kTop, name);
    folders_[mount].controllers = parse_controllers(name);
    const bool is_named = std::string_view(name) == "systemd";
    files_["/proc/self/mountinfo"] +=
        fmt::format("1 0 0:1 / {} rw - cgroup cgroup rw,{}{}\n", mount, is_named ? "name=" : "", name);
  }
  files_["/proc/irq/default_smp_affinity"] = files_["/sys/devices/virtual/workqueue/cpumask"] = "ff";
  files_["/sys/devices/system/cpu/online"] = files_["/sys/devices/system/cpu/present"] = online_.str();
  list_interrupts();
  hierarchy_ = Hierarchy::detect(root_);
  folders_[hierarchy_.folder(Controller::kCpuset, "")].values = {{Kind::kCpus, online_}, {Kind::kMems, CpuSet{0}}};
}

const KindRow* FakeKernel::row_for(const Folder& folder, std::string_view name) const {
  const KindRow* file = row_named(name);
  if (file == nullptr || file->via != Via::kCgroupFile || !folder.controllers.contains(file->controller))
    return nullptr;
  file = &row_of(file->kind, version_);
  return file->is_for(version_) && file->file == name ? file : nullptr;
}

Value FakeKernel::value_of(const Folder& folder, Kind kind) const {
  if (const auto found = folder.values.find(kind); found != folder.values.end()) return found->second;
  const KindRow& file = row_of(kind, version_);
  return file.holds_cpus() ? Value(CpuSet()) : Value(file.initial);
}

CpuSet FakeKernel::own_cpus(const std::string& folder) const {
  return std::get<CpuSet>(value_of(folders_.at(folder), Kind::kCpus));
}

CpuSet FakeKernel::effective_cpus(const std::string& folder) const {
  const CpuSet own = own_cpus(folder);
  if (is_v1() || folder == kTop) return own - partitioned_;
  const Partition& partition = partition_of(folder);
  if (!partition.held.empty() && !partition.is_evicted) return partition.held & online_;
  const CpuSet inherited = effective_cpus(parent_of(folder));
  return own.intersects(inherited) ? own & inherited : inherited;
}

Result<std::string> FakeKernel::read(const std::string& path) const {
  std::optional<std::string> content = content_of(path);
  if (!content) return Failure(Error{Fault::kSystem, "cannot read " + path, ENOENT});
  TRY(before_read(path));
  return *std::move(content);
}

std::optional<std::string> FakeKernel::content_of(const std::string& path) const {
  const auto found = folders_.find(parent_of(path));
  if (const auto file = files_.find(path); file != files_.end()) return file->second;
  if (found == folders_.end()) return std::nullopt;
  const auto& [folder_path, folder] = *found;
  const std::string_view name = leaf_of(path);
  if (const KindRow* file = row_for(folder, name)) {
    const Value value = value_of(folder, file->kind);
    const bool is_unlimited = value == Value(kUnlimited);
    if (file->kind == Kind::kMemory && is_v1() && is_unlimited) return "9223372036854771712\n";
    if (file->kind != Kind::kCpuQuota) return file->format(value) + "\n";
    const std::string quota = !is_unlimited ? std::to_string(std::get<std::uint64_t>(value)) : is_v1() ? "-1" : "max";
    return quota + (is_v1() ? "\n" : " 100000\n");
  }
  const auto has = [&](Controller controller) { return found->second.controllers.contains(controller); };
  if (name == "cgroup.procs" || name == (is_v1() ? "tasks" : "cgroup.threads")) {
    std::string list;
    for (const int task : folder.tasks) list += fmt::format("{}\n", task);
    return list;
  }
  if (!is_v1() && name == "cgroup.controllers") return names_of(folder.controllers) + "\n";
  if (!is_v1() && name == "cgroup.subtree_control") return names_of(folder.subtree) + "\n";
  if (has(Controller::kCpuset) && name == (is_v1() ? "cpuset.effective_cpus" : "cpuset.cpus.effective"))
    return effective_cpus(folder_path).str() + "\n";
  if (has(Controller::kCpuset) && !is_v1() && name.starts_with("cpuset.cpus."))
    return partition_file(folder_path, name);
  if (has(Controller::kCpu) && is_v1() && name == "cpu.cfs_period_us") return "100000\n";
  if (has(Controller::kMemory) && name == (is_v1() ? "memory.usage_in_bytes" : "memory.current"))
    return fmt::format("{}\n", folder.memory_use);
  if (has(Controller::kMemory) && !is_v1() && name == "memory.stat") return fmt::format("anon {}\n", folder.memory_use);
  if (has(Controller::kPids) && name == "pids.current") return fmt::format("{}\n", folder.tasks.size());
  return std::nullopt;
}

Result<std::vector<DirectoryEntry>> FakeKernel::list(const std::string& path) const {
  const auto found = folders_.find(path);
  std::vector<DirectoryEntry> entries;
  if (found == folders_.end()) {
    for (auto file = files_.lower_bound(path + "/"); file != files_.end() && is_within(file->first, path); ++file) {
      const std::vector<std::string_view> parts = split(std::string_view(file->first).substr(path.size() + 1), '/');
      if (entries.empty() || entries.back().name != parts[0])
        entries.push_back({std::string(parts[0]), parts.size() > 1});
    }
    if (entries.empty()) return Failure(Error{Fault::kSystem, "cannot list " + path, ENOENT});
    return entries;
  }
  TRY(before_read(path));
  entries.reserve(found->second.children.size());
  for (const std::string& child : found->second.children) entries.push_back({std::string(leaf_of(child)), true});
  return entries;
}

bool FakeKernel::exists(const std::string& path) const {
  const auto below = files_.lower_bound(path + "/");
  return folders_.contains(path) || content_of(path) || (below != files_.end() && is_within(below->first, path));
}

int FakeKernel::write(const std::string& path, std::string_view value) {
  const std::string folder = parent_of(path);
  const std::string_view name = leaf_of(path);
  if (files_.contains(path)) return write_other_file(path, value);
  if (!folders_.contains(folder) || !content_of(path)) return ENOENT;
  on_inotify(path);
  if (const KindRow* file = row_for(folders_.at(folder), name)) return write_value(folder, *file, value);
  if (name == "cpuset.cpus.exclusive") return write_exclusive(folder, value);
  if (name == "cpuset.cpus.partition") return write_partition(folder, value);
  if (name == "cgroup.subtree_control") return write_subtree_control(folder, value);
  if (name == "tasks" || name == "cgroup.procs") return attach(folder, parse_integer<int>(value).value_or(0));
  return EINVAL;
}

int FakeKernel::write_value(const std::string& path, const KindRow& file, std::string_view text) {
  std::optional<Value> value = file.parse(text);
  if (!value) return EINVAL;
  if (file.holds_cpus()) return write_cpuset(path, file.kind, std::get<CpuSet>(*value));
  Folder& folder = folders_.at(path);
  auto& number = std::get<std::uint64_t>(*value);
  if (file.kind == Kind::kCpuWeight && !is_v1() && (number < 1 || number > 10'000)) return ERANGE;
  if (file.notation == Notation::kBytes && number != kUnlimited) number -= number % kPageBytes;
  if (file.kind == Kind::kMemory) {
    if (number < folder.memory_use && is_v1()) return EBUSY;
    harms += number < folder.memory_use ? 1 : 0;
  }
  if (file.kind == Kind::kCpuQuota && number != kUnlimited && is_v1()) {
    const auto quota_of = [&](const std::string& other) {
      return std::get<std::uint64_t>(value_of(folders_.at(other), Kind::kCpuQuota));
    };
    const auto has_more = [&](const std::string& child) {
      return quota_of(child) != kUnlimited && quota_of(child) > number;
    };
    if (number > quota_of(parent_of(path)) || std::ranges::any_of(folder.children, has_more)) return EINVAL;
  }
  folder.values[file.kind] = number;
  return 0;
}

int FakeKernel::write_cpuset(const std::string& path, Kind kind, const CpuSet& set) {
  Folder& folder = folders_.at(path);
  const bool is_cpus = kind == Kind::kCpus;
  if (is_cpus && !CpuSet::range(0, 7).includes(set)) return ERANGE;
  if (is_v1()) {
    const auto set_of = [&](const std::string& other) { return std::get<CpuSet>(value_of(folders_.at(other), kind)); };
    if (!folders_.contains(parent_of(path))) return EACCES;
    if (is_cpus && !online_.includes(set)) return EINVAL;
    if (std::ranges::any_of(folder.children, [&](const std::string& child) { return !set.includes(set_of(child)); }))
      return EBUSY;
    if (!set_of(parent_of(path)).includes(set)) return EACCES;
  }
  const bool is_new = value_of(folder, kind) != Value(set);
  if (is_new && set.empty() && !folder.tasks.empty() && (is_v1() || release_ != Linux::k7_2)) {
    ++harms;
    return ENOSPC;
  }
  folder.values[kind] = set;
  if (is_new && is_cpus && !partitions_.empty()) follow_cpus_write(path);
  return 0;
}

int FakeKernel::write_subtree_control(const std::string& path, std::string_view change) {
  Folder& folder = folders_.at(path);
  const Controllers named = parse_controllers(change.substr(1));
  if (named.size() != 1) return EINVAL;
  const Controller controller = *named.begin();
  if (change.starts_with('+')) {
    if (!folder.controllers.contains(controller)) return ENOENT;
    if (controller == Controller::kMemory && path != kTop && !folder.tasks.empty()) return EBUSY;
    folder.subtree.insert(controller);
  } else {
    const auto passes_it_on = [&](const std::string& child) { return folders_.at(child).subtree.contains(controller); };
    if (std::ranges::any_of(folder.children, passes_it_on)) return EBUSY;
    folder.subtree.erase(controller);
  }
  for (const std::string& child : folder.children) {
    Folder& below = folders_.at(child);
    below.controllers = folder.subtree;
    if (!below.controllers.contains(Controller::kCpuset)) end_partitions(child);
    std::erase_if(below.values, [&](const auto& entry) {
      return !below.controllers.contains(row_of(entry.first, version_).controller);
    });
  }
  return 0;
}

int FakeKernel::attach(const std::string& path, int task) {
  Folder& folder = folders_.at(path);
  if (!files_.contains(fmt::format("/proc/{}/stat", task))) return ESRCH;
  if (!is_v1() && path != kTop && folder.subtree.contains(Controller::kMemory)) return EBUSY;
  const auto is_blank = [&](Kind kind) { return value_of(folder, kind) == Value(CpuSet()); };
  if (is_v1() && folder.controllers.contains(Controller::kCpuset) && (is_blank(Kind::kCpus) || is_blank(Kind::kMems)))
    return ENOSPC;
  if (!partitions_.empty() && effective_cpus(path).empty()) return ENOSPC;
  for (auto& [other_path, other] : folders_) {
    if (!is_v1() || other.controllers == folder.controllers) other.tasks.erase(task);
  }
  folder.tasks.insert(task);
  return 0;
}

int FakeKernel::mkdir(const std::string& path) {
  if (folders_.contains(path) || !path.starts_with(kTop)) return 0;
  if (path == kTop) return EROFS;
  if (const int error_number = mkdir(parent_of(path))) return error_number;
  Folder& parent = folders_.at(parent_of(path));
  parent.children.insert(path);
  on_inotify(path);
  folders_[path].controllers = is_v1() ? parent.controllers : parent.subtree;
  return 0;
}

void FakeKernel::enable_along(const std::string& cgroup, Controller controller) {
  if (is_v1()) {
    mkdir(hierarchy_.folder(controller, cgroup));
    return;
  }
  for (const std::string& level : levels_of(cgroup))
    write_subtree_control(kTop + parent_of(level), fmt::format("+{}", name_of(controller)));
}

Result<void> FakeKernel::write_attribute(const std::string& path, std::string_view value) {
  TRY(before_change(path));
  return outcome_of(write(path, value), path);
}

Result<void> FakeKernel::make_folder(const std::string& path) {
  TRY(before_change(path));
  return outcome_of(mkdir(path), path);
}

Result<void> FakeKernel::remove_path(const std::string& path) {
  TRY(before_change(path));
  files_.erase(path);
  const auto found = folders_.find(path);
  if (found == folders_.end()) return {};
  if (!found->second.children.empty() || !found->second.tasks.empty()) return outcome_of(EBUSY, path);
  folders_.at(parent_of(path)).children.erase(path);
  folders_.erase(found);
  end_partitions(path);
  on_inotify(path);
  return {};
}

Result<void> FakeKernel::replace_file(const std::string& path, std::string_view content) {
  TRY(before_change(path));
  files_[path] = content;
  return {};
}

Result<void> FakeKernel::create_cgroup(const std::string& cgroup, const Controllers& controllers) {
  for (const Controller controller : controllers) {
    TRY(make_folder(hierarchy_.folder(controller, cgroup)));
    enable_along(cgroup, controller);
  }
  return {};
}

// Any slice can be loaded, since its name tells its place.
FakeKernel::Unit* FakeKernel::load(const std::string& name) {
  if (!units_.contains(name) && name.ends_with(".slice")) units_[name].path = own_cgroup(name, {})->path;
  return units_.contains(name) ? &units_.at(name) : nullptr;
}

// systemd ignores a write that the kernel refuses.
void FakeKernel::realize(const Unit& unit) {
  if (!unit.is_active) return;
  mkdir(hierarchy_.folder(Controller::kSystemd, unit.path));
  if (unit.properties.contains("MemoryAccounting")) enable_along(unit.path, Controller::kMemory);
  if (unit.properties.contains("TasksAccounting")) enable_along(unit.path, Controller::kPids);
  for (const KindRow& file : all_rows()) {
    const Kind kind = file.kind;
    const bool has_property = file.property != nullptr && file.is_for(version_);
    const auto property = has_property ? unit.properties.find(file.property) : unit.properties.end();
    if (property == unit.properties.end()) continue;
    const Value& value = property->second;
    const bool is_unset = value == Value(kUnlimited);
    if (is_unset && kind == Kind::kCpuWeight) continue;
    enable_along(unit.path, file.controller);
    const bool is_quota = kind == Kind::kCpuQuota && !is_unset;
    write(hierarchy_.path(file.kind, unit.path),
          is_quota ? std::to_string(std::get<std::uint64_t>(value) / 10) : file.format(value));
  }
  // On v1 it moves the unit's processes into each of its trees.
  if (!is_v1()) return;
  const std::set<int> tasks = folders_.at(hierarchy_.folder(Controller::kSystemd, unit.path)).tasks;
  for (const Controller controller : {Controller::kCpu, Controller::kMemory, Controller::kPids}) {
    const std::string folder = hierarchy_.folder(controller, unit.path);
    for (const int task : folders_.contains(folder) ? tasks : std::set<int>()) attach(folder, task);
  }
}

Result<void> FakeKernel::set_properties(const std::string& name, const std::vector<Property>& properties) {
  TRY(before_change(name));
  Unit* const unit = load(name);
  if (unit == nullptr) return outcome_of(ENOENT, name);
  for (const Property& property : properties) {
    on_property(property.name);
    const auto* const number = std::get_if<std::uint64_t>(&property.value);
    const auto* const set = std::get_if<CpuSet>(&property.value);
    unit->properties[property.name] = set != nullptr ? Value(*set) : number != nullptr ? *number : 1;
    files_[fmt::format("/run/systemd/system.control/{}.d/50-{}.conf", name, property.name)];
  }
  realize(*unit);
  return {};
}

Result<void> FakeKernel::start_transient(const std::string& name, const std::vector<Property>& properties) {
  if (units_.contains(name) && units_.at(name).is_active) return outcome_of(EEXIST, name);
  TRY(set_properties(name, properties));
  units_.at(name).is_active = true;
  realize(units_.at(name));
  return {};
}

Result<void> FakeKernel::start(const std::string& name) {
  TRY(before_change(name));
  if (load(name) == nullptr) return outcome_of(ENOENT, name);
  add_unit(units_.at(name).path);
  return {};
}

Result<void> FakeKernel::stop(const std::string& name) {
  TRY(before_change(name));
  if (load(name) == nullptr) return outcome_of(ENOENT, name);
  remove_cgroup(std::string(units_.at(name).path));
  return {};
}

Result<std::uint64_t> FakeKernel::number(const std::string& name, const char* property) {
  const Unit* unit = load(name);
  if (unit != nullptr && unit->properties.contains(property))
    return std::get<std::uint64_t>(unit->properties.at(property));
  for (const KindRow& row : all_rows()) {
    if (row.property != nullptr && std::string_view(row.property) == property) return row.unset;
  }
  return kUnlimited;
}

Result<CpuSet> FakeKernel::list_property(const std::string& name, const char* property) {
  const Unit* unit = load(name);
  return unit != nullptr && unit->properties.contains(property) ? std::get<CpuSet>(unit->properties.at(property))
                                                                : CpuSet();
}

Result<std::string> FakeKernel::text(const std::string& name, const char* /*property*/) {
  const Unit* unit = load(name);
  return unit != nullptr && unit->is_active ? unit->path : "";
}

int FakeKernel::spawn() {
  const int task = ++last_task_;
  files_[fmt::format("/proc/{}/stat", task)] = "1 (a) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 1";
  for (const std::string& top : hierarchy_.folders("")) folders_.at(top).tasks.insert(task);
  return task;
}

void FakeKernel::end_task(int task) {
  files_.erase(fmt::format("/proc/{}/stat", task));
  for (auto& [path, folder] : folders_) folder.tasks.erase(task);
}

// v1 takes an offline CPU out of every cpuset for good, and moves the tasks of one that is left empty upwards.
void FakeKernel::set_online(int cpu, bool online) {
  if (!online && is_kept_online(cpu)) return;
  online ? online_.insert(cpu) : online_.erase(cpu);
  files_["/sys/devices/system/cpu/online"] = online_.str();
  const std::string top = hierarchy_.folder(Controller::kCpuset, "");
  folders_.at(top).values[Kind::kCpus] = online_;
  follow_hotplug();
  if (!is_v1() || online) return;
  for (auto& [path, folder] : folders_) {
    if (folder.values.contains(Kind::kCpus)) std::get<CpuSet>(folder.values.at(Kind::kCpus)).erase(cpu);
  }
  for (auto entry = folders_.rbegin(); entry != folders_.rend(); ++entry) {
    if (is_within(entry->first, top) && effective_cpus(entry->first).empty())
      folders_.at(parent_of(entry->first)).tasks.merge(entry->second.tasks);
  }
}

void FakeKernel::set_memory_use(const std::string& cgroup, std::uint64_t bytes) {
  folders_.at(hierarchy_.folder(Controller::kMemory, cgroup)).memory_use = bytes;
}

void FakeKernel::add_unit(const std::string& path) {
  Unit& unit = units_[std::string(leaf_of(path))];
  unit.path = path;
  unit.is_active = true;
  realize(unit);
}

void FakeKernel::remove_cgroup(const std::string& cgroup) {
  std::erase_if(units_, [&](const auto& entry) { return is_within(entry.second.path, cgroup); });
  for (const std::string& folder : hierarchy_.folders(cgroup)) {
    end_partitions(folder);
    if (std::erase_if(folders_, [&](const auto& entry) { return is_within(entry.first, folder); }) > 0)
      folders_.at(parent_of(folder)).children.erase(folder);
  }
}

void FakeKernel::daemon_reload() {
  for (const auto& [name, unit] : units_) realize(unit);
}

CpuSet FakeKernel::cpus_of(int task) const {
  const std::string top = hierarchy_.folder(Controller::kCpuset, "");
  for (const auto& [path, folder] : folders_) {
    if (is_within(path, top) && folder.tasks.contains(task)) return effective_cpus(path);
  }
  return {};
}

CpuSet FakeKernel::cpus_of_cgroup(const std::string& cgroup) const {
  return effective_cpus(hierarchy_.folder(Controller::kCpuset, cgroup));
}

}  // namespace coreward
