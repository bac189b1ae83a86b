#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cgroupfs/kernel.h"

namespace coreward {

// The kernels whose cpusets differ on v2. 6.1 has no remote partitions. In 6.12 a partition's CPUs may not be in a
// sibling's cpuset.cpus, and in 7.2 they may.
enum class Linux { k6_1, k6_12, k7_2 };

// A node in memory: cgroup v1 or v2 with eight CPUs, and as much of libcgroup and systemd as the enforcer uses.
// tests/kernel/ holds it to the real ones.
class FakeKernel final : public Kernel, private FileTree, private Systemd {
 public:
  explicit FakeKernel(CgroupVersion version, Linux release = Linux::k6_1);

  const Root& root() const override { return root_; }
  const Hierarchy& hierarchy() const override { return hierarchy_; }
  void reset(const Hierarchy& /*hierarchy*/) override {}
  Result<void> write_attribute(const std::string& path, std::string_view value) override;
  Result<void> make_folder(const std::string& path) override;
  Result<void> remove_path(const std::string& path) override;
  Result<void> replace_file(const std::string& path, std::string_view content) override;
  Result<void> replace_lasting_file(const std::string& path, std::string_view content) override {
    return replace_file(path, content);
  }
  Result<void> keep_damaged(const std::string& path) override { return replace_file(path + ".damaged", files_[path]); }
  Result<Descriptor> lock_file(const std::string& /*path*/, std::chrono::milliseconds /*patience*/) override {
    return {};
  }
  Result<void> create_cgroup(const std::string& cgroup, const Controllers& controllers) override;
  Result<void> set_affinity(int pid, const CpuSet& cpus) override;
  Result<void> tell_irqbalance(const std::string& socket, const std::string& message) override;
  Systemd& systemd() override { return *this; }
  void sleep(std::chrono::milliseconds /*time*/) override {}

  // Called before each change, with its file or unit. An error refuses the change, and an exception is a crash.
  std::function<Result<void>(const std::string&)> before_change = [](const std::string&) { return Result<void>(); };
  // The same before each read of a file or folder.
  std::function<Result<void>(const std::string&)> before_read = [](const std::string&) { return Result<void>(); };
  // Called where inotify would report a path, whoever has written, made or removed it.
  std::function<void(const std::string&)> on_inotify = [](const std::string&) {};
  std::function<void(std::string_view)> on_property = [](std::string_view /*name*/) {};
  // How often a write has killed a process, has tried to leave one without a CPU, or would have crashed the kernel.
  int harms = 0;

  // What others do to a node.
  int spawn();
  void end_task(int task);
  // Linux 6.12 keeps the last CPU of a `root` partition online.
  void set_online(int cpu, bool online);
  void set_memory_use(const std::string& cgroup, std::uint64_t bytes);
  void add_unit(const std::string& path);
  void remove_cgroup(const std::string& cgroup);
  // Makes systemd write all its properties again.
  void daemon_reload();
  // These three are in fake_masks.cpp. An interrupt without a mask starts with the default one. Nodes 0 and 1 have
  // four CPUs each.
  void add_interrupt(int number, const std::string& name, std::optional<CpuSet> mask = {}, int node = -1);
  void remove_interrupt(int number);
  int add_kernel_thread(const std::string& name, const CpuSet& allowed, bool is_bound = false);
  void put_file(const std::string& path, const std::string& text) {
    files_[path] = text;
    on_inotify(path);
  }
  std::set<int> managed_interrupts;
  std::size_t vectors_per_cpu = 200;
  std::vector<std::string> told_irqbalance;
  // As by isolcpus=. Only partitions heed it.
  CpuSet boot_isolated;

  // Where a task can really run, and where any task of a cgroup could.
  CpuSet cpus_of(int task) const;
  CpuSet cpus_of_cgroup(const std::string& cgroup) const;
  // Those that a partition has taken from everybody and that none will give back.
  CpuSet lost_cpus() const;
  const CpuSet& online() const { return online_; }

 private:
  static constexpr const char* kTop = "/sys/fs/cgroup";

  struct Folder {
    Controllers controllers;
    Controllers subtree;  // v2
    std::set<std::string> children;
    std::set<int> tasks;
    std::map<Kind, Value> values;  // a quota is in microseconds
    std::uint64_t memory_use = 0;
  };
  struct Partition {
    CpuSet exclusive;
    std::string type = "member";
    std::optional<std::string> fault;  // why it is invalid; the kernel may give no reason
    CpuSet held;                       // what it has taken, which some invalid ones keep
    bool is_evicted = false;           // its tasks are kept off what it holds, like everybody else's

    bool is_valid() const { return type != "member" && !fault; }
  };
  struct Unit {
    std::string path;
    bool is_active = false;
    std::map<std::string, Value, std::less<>> properties;
  };

  Result<std::string> read(const std::string& path) const override;
  Result<std::vector<DirectoryEntry>> list(const std::string& path) const override;
  bool exists(const std::string& path) const override;
  std::optional<std::string> content_of(const std::string& path) const;

  Result<void> set_properties(const std::string& name, const std::vector<Property>& properties) override;
  Result<void> start_transient(const std::string& name, const std::vector<Property>& properties) override;
  Result<void> start(const std::string& name) override;
  Result<void> stop(const std::string& name) override;
  Result<std::uint64_t> number(const std::string& name, const char* property) override;
  Result<CpuSet> list_property(const std::string& name, const char* property) override;
  Result<std::string> text(const std::string& name, const char* property) override;

  // These return an error number, or 0.
  int write(const std::string& path, std::string_view value);
  int write_other_file(const std::string& path, std::string_view value);
  int route_interrupt(int number, const CpuSet& mask);
  int write_value(const std::string& path, const KindRow& file, std::string_view text);
  int write_cpuset(const std::string& path, Kind kind, const CpuSet& set);
  int write_subtree_control(const std::string& path, std::string_view change);
  int attach(const std::string& path, int task);
  int mkdir(const std::string& path);

  // These are in fake_partitions.cpp.
  std::optional<std::string> partition_file(const std::string& path, std::string_view name) const;
  int write_exclusive(const std::string& path, std::string_view text);
  int write_partition(const std::string& path, std::string_view type);
  std::optional<std::string> start_partition(const std::string& path);
  void resize_partition(const std::string& path);
  void check_partition(const std::string& path);
  void invalidate(const std::string& path, const char* reason);
  void release(Partition& partition);
  void follow_cpus_write(const std::string& path);
  void follow_hotplug();
  void end_partitions(const std::string& path);
  void count_crash();
  bool is_kept_online(int cpu) const;
  bool conflicts_with_sibling(const std::string& path, const Partition& trial) const;
  bool is_populated(const std::string& path, const std::string& except = "") const;
  const Partition& partition_of(const std::string& path) const;
  std::set<std::string> siblings_of(const std::string& path) const;
  CpuSet claim_of(const std::string& path, const Partition& partition) const;
  CpuSet granted_to(const std::string& path) const;
  CpuSet available_to(const std::string& path) const;

  void list_interrupts();
  bool is_v1() const { return version_ == CgroupVersion::kV1; }
  const KindRow* row_for(const Folder& folder, std::string_view name) const;
  Value value_of(const Folder& folder, Kind kind) const;
  CpuSet own_cpus(const std::string& folder) const;
  CpuSet effective_cpus(const std::string& folder) const;
  void enable_along(const std::string& cgroup, Controller controller);
  Unit* load(const std::string& name);
  void realize(const Unit& unit);

  const CgroupVersion version_;
  const Linux release_;
  CpuSet online_ = CpuSet::range(0, 7);
  std::map<std::string, Folder> folders_;
  std::map<std::string, Partition> partitions_;  // by folder
  CpuSet partitioned_;                           // what the root cgroup has given away
  std::map<std::string, std::string> files_;     // outside the cgroup trees
  std::map<std::string, Unit> units_;
  std::map<int, std::string> interrupts_;  // their names
  std::map<int, int> interrupt_cpus_;
  std::set<int> bound_threads_;
  int last_task_ = 100;
  const Root root_{*this};
  Hierarchy hierarchy_;
};

}  // namespace coreward
