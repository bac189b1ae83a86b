#include <cerrno>

#include <fmt/core.h>

#include "cgroupfs/driver.h"
#include "cgroupfs/files.h"
#include "cgroupfs/systemd_bus.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// To systemd this number also means "not set".
constexpr std::uint64_t kUnset = kUnlimited;

// Where a runtime property lands, for an ordinary unit and for a transient one.
std::array<std::string, 2> drop_ins(const CgroupName& name, const AttributeFile& file) {
  const auto under = [&](const char* folder) {
    return fmt::format("/run/systemd/{}/{}.d/50-{}.conf", folder, name.unit, file.property);
  };
  return {under("system.control"), under("transient")};
}

class SystemdDriver final : public Driver {
 public:
  SystemdDriver(const Hierarchy& hierarchy, const Machine& machine) : hierarchy_(hierarchy), machine_(machine) {}

  Result<void> prepare(const Target& target, const Observed& observed, const Controllers& missing) override {
    const std::vector<Property> properties = properties_for(target, missing);
    if (!observed.exists) {
      TRY(start_slice(target, properties));
    } else if (!properties.empty()) {
      TRY(bus_.set_properties(target.name.unit, properties));
    }
    for (const Controller controller : missing) {
      // systemd does not notice that a v2 controller was switched off behind its back.
      if (!is_managed(controller) || (observed.exists && !hierarchy_.is_v1()))
        TRY(add_directly(target.name.path, controller));
    }
    return {};
  }

  Result<void> set(const CgroupName& name, const std::vector<Goal>& goals) override {
    std::vector<Property> properties;
    std::vector<Property> to_unset;
    for (const Goal& goal : goals) {
      const AttributeFile& file = *goal.file;
      if (file.rival != nullptr && TRY(bus_.number(name.unit, file.rival)) != kUnset)
        properties.emplace_back(file.rival, kUnset);
      if (file.is_set()) {
        properties.emplace_back(file.property, std::get<CpuSet>(goal.value));
      } else {
        // systemd refuses a limit of 0, which is what less than a page comes to.
        const std::uint64_t number = std::max<std::uint64_t>(std::get<std::uint64_t>(goal.value), 1);
        properties.emplace_back(file.property, number);
        if (goal.restoring && number == file.initial && number != kUnset) to_unset.emplace_back(file.property, kUnset);
      }
    }
    TRY(bus_.set_properties(name.unit, properties));
    // In a second step, because systemd leaves a file as it is when the last property that needs it goes.
    return to_unset.empty() ? Result<void>() : bus_.set_properties(name.unit, to_unset);
  }

  Result<void> remove(const CgroupName& name) override {
    Result<void> stopped = bus_.stop(name.unit);
    if (!stopped && stopped.error().error_number != ENOENT) return stopped;
    for (const std::string& folder : hierarchy_.folders(name.path)) TRY(remove_path(folder));
    return {};
  }

  Result<bool> remembers(const CgroupName& name, const Goal& goal) override {
    const AttributeFile& file = *goal.file;
    if (name.comes_and_goes()) TRY(check_place(name));
    if (file.property == nullptr) return true;
    if (file.is_set()) return AttributeValue(TRY(bus_.set(name.unit, file.property))) == goal.value;
    const std::uint64_t stored = TRY(bus_.number(name.unit, file.property));
    if (stored == kUnset) return goal.value == AttributeValue(file.initial);
    // The kubelet gives systemd a memory limit that is not yet rounded.
    return (file.limit == Attribute::kMemory ? file.in_kernel_units(stored, machine_.page_bytes)
                                             : AttributeValue(stored)) == goal.value;
  }

  bool has_drop_in(const CgroupName& name, const AttributeFile& file) override {
    if (file.property == nullptr) return false;
    const auto [ordinary, transient] = drop_ins(name, file);
    return Root().exists(ordinary) || Root().exists(transient);
  }

  // No daemon-reload follows: systemd already holds the earlier value, and a reload disturbs running containers.
  Result<void> remove_drop_in(const CgroupName& name, const AttributeFile& file) override {
    if (file.property == nullptr) return {};
    for (const std::string& path : drop_ins(name, file)) {
      TRY(remove_path(path));
      // This fails, as it should, while the folder holds somebody else's.
      (void)remove_path(parent_of(path));
    }
    return {};
  }

 private:
  bool is_managed(Controller controller) const {
    return controller != Controller::kHugetlb && !(controller == Controller::kCpuset && hierarchy_.is_v1());
  }

  // systemd keeps a controller on only while a property asks for it. A goal's own property will do that.
  std::vector<Property> properties_for(const Target& target, const Controllers& missing) const {
    const auto lacks = [&](Controller controller, Attribute limit) {
      const Goal* goal = target.find(limit);
      return missing.contains(controller) && is_managed(controller) &&
             (goal == nullptr || goal->pending || goal->restoring);
    };
    std::vector<Property> properties;
    // These come first in any case, because the use must be known before a limit is set.
    if (missing.contains(Controller::kMemory)) properties.emplace_back("MemoryAccounting", true);
    if (missing.contains(Controller::kPids)) properties.emplace_back("TasksAccounting", true);
    if (missing.contains(Controller::kCpuacct)) properties.emplace_back("CPUAccounting", true);
    if (lacks(Controller::kCpuset, Attribute::kCpus)) properties.emplace_back("AllowedCPUs", machine_.present);
    if (lacks(Controller::kCpu, Attribute::kCpuWeight)) {
      const AttributeFile& weight = file_for(hierarchy_.version(), Attribute::kCpuWeight);
      properties.emplace_back(weight.property, weight.initial);
    }
    return properties;
  }

  Result<void> start_slice(const Target& target, const std::vector<Property>& properties) {
    std::vector<Property> all = properties;
    all.emplace_back("Description", fmt::format("Kubernetes node slice ({})", name_of(target.role)));
    // As the kubelet has it: with the default ones, a shutdown would stop the pods before the kubelet can.
    if (target.role == Role::kPods) all.emplace_back("DefaultDependencies", false);
    Result<void> created = bus_.start_transient(target.name.unit, all);
    if (created || created.error().error_number != EEXIST) return created;
    TRY(bus_.start(target.name.unit));
    if (properties.empty() && Root().exists(hierarchy_.folder(Controller::kSystemd, target.name.path))) return {};
    // If the unit was active and only its folder gone, any property makes systemd create it again.
    return bus_.set_properties(target.name.unit,
                               properties.empty() ? std::vector<Property>{{"TasksAccounting", true}} : properties);
  }

  Result<void> add_directly(const std::string& path, Controller controller) const {
    if (hierarchy_.is_v1()) return make_folder(hierarchy_.folder(controller, path));
    for (const std::string& level : levels_of(path)) {
      TRY(write_attribute(hierarchy_.folder(controller, parent_of(level)) + "/cgroup.subtree_control",
                          fmt::format("+{}", name_of(controller))));
    }
    return {};
  }

  // Slice= decides where a service runs, whatever path the configuration gives.
  Result<void> check_place(const CgroupName& name) {
    const std::string actual = TRY(bus_.text(name.unit, "ControlGroup"));
    if (actual.empty() || actual == name.path) return {};
    return system_failure(
        fmt::format("{} runs in {}; name that path in the configuration", name.unit, printable(actual)));
  }

  const Hierarchy& hierarchy_;
  const Machine& machine_;
  SystemdBus bus_;
};

}  // namespace

std::unique_ptr<Driver> make_systemd_driver(const Hierarchy& hierarchy, const Machine& machine) {
  return std::make_unique<SystemdDriver>(hierarchy, machine);
}

}  // namespace coreward
