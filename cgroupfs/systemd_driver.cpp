#include <cerrno>

#include <fmt/core.h>

#include "cgroupfs/driver.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// To systemd this number also means "not set".
constexpr std::uint64_t kUnset = kUnlimited;

// Where a runtime property lands, for an ordinary unit and for a transient one.
std::array<std::string, 2> drop_ins(const CgroupName& name, const char* property) {
  const auto under = [&](const char* folder) {
    return fmt::format("/run/systemd/{}/{}.d/50-{}.conf", folder, name.unit, property);
  };
  return {under("system.control"), under("transient")};
}

class SystemdDriver final : public Driver {
 public:
  SystemdDriver(Kernel& kernel, const Machine& machine)
      : kernel_(kernel), hierarchy_(kernel.hierarchy()), bus_(kernel.systemd()), machine_(machine) {}

  Result<void> prepare(const Cgroup& cgroup, bool exists, const Controllers& missing,
                       const std::set<Kind>& coming) override {
    const std::vector<Property> properties = properties_for(missing, coming);
    if (!exists) {
      TRY(start_slice(cgroup, properties));
    } else if (!properties.empty()) {
      TRY(bus_.set_properties(cgroup.name.unit, properties));
    }
    for (const Controller controller : missing) {
      // systemd does not notice that a v2 controller was switched off behind its back.
      if (!is_managed(controller) || (exists && !hierarchy_.is_v1())) TRY(add_directly(cgroup.name.path, controller));
    }
    return {};
  }

  Result<void> set(const CgroupName& name, const std::vector<Desired>& wants) override {
    std::vector<Property> properties;
    std::vector<Property> to_unset;
    for (const Desired& want : wants) {
      const KindRow& row = hierarchy_.row(want.kind());
      if (row.overridden_by != nullptr && TRY(bus_.number(name.unit, row.overridden_by)) != kUnset)
        properties.emplace_back(row.overridden_by, kUnset);
      if (row.property == nullptr) {
        TRY(kernel_.write_attribute(hierarchy_.path(row.kind, name.path), row.format(want.value)));
      } else if (row.holds_cpus()) {
        properties.emplace_back(row.property, std::get<CpuSet>(want.value));
      } else {
        // systemd refuses a limit of 0, which is what less than a page comes to.
        const std::uint64_t number =
            std::max<std::uint64_t>(std::get<std::uint64_t>(want.value), row.unset == 0 ? 0 : 1);
        properties.emplace_back(row.property, number);
        if (want.restoring && number == row.initial && number != row.unset)
          to_unset.emplace_back(row.property, row.unset);
      }
    }
    TRY(bus_.set_properties(name.unit, properties));
    // In a second step, because systemd leaves a file as it is when the last property that needs it goes.
    return to_unset.empty() ? Result<void>() : bus_.set_properties(name.unit, to_unset);
  }

  Result<void> release(const CgroupName& name) override {
    const Result<void> stopped = bus_.stop(name.unit);
    return stopped || stopped.error().error_number != ENOENT ? stopped : Result<void>();
  }

  Result<bool> remembers(const CgroupName& name, const Desired& want) override {
    const KindRow& row = hierarchy_.row(want.kind());
    if (name.comes_and_goes()) TRY(check_place(name));
    if (row.property == nullptr) return true;
    if (row.holds_cpus()) return Value(TRY(bus_.list_property(name.unit, row.property))) == want.value;
    const std::uint64_t stored = TRY(bus_.number(name.unit, row.property));
    if (stored == row.unset) return want.value == Value(row.initial);
    // The kubelet gives systemd a memory limit that is not yet rounded.
    return (row.notation == Notation::kBytes ? row.in_kernel_units(stored, machine_.page_bytes) : Value(stored)) ==
           want.value;
  }

  bool has_drop_in(const CgroupName& name, const KindRow& row) override {
    return row.property != nullptr && has_drop_in_for(name, row.property);
  }

  Result<void> remove_drop_in(const CgroupName& name, const KindRow& row) override {
    return row.property == nullptr ? Result<void>() : remove_drop_in_for(name, row.property);
  }

  Result<std::optional<ClearedProperty>> property_in_the_way(const CgroupName& name, const KindRow& row) override {
    const std::uint64_t value = row.overridden_by == nullptr ? kUnset : TRY(bus_.number(name.unit, row.overridden_by));
    if (value == kUnset) return std::nullopt;
    return ClearedProperty{value, has_drop_in_for(name, row.overridden_by)};
  }

  Result<void> put_back(const CgroupName& name, const KindRow& row, const ClearedProperty& cleared) override {
    Result<void> set = bus_.set_properties(name.unit, {{row.overridden_by, cleared.value}});
    if (!set && set.error().error_number != ENOENT) return set;
    return cleared.had_drop_in ? Result<void>() : remove_drop_in_for(name, row.overridden_by);
  }

 private:
  bool has_drop_in_for(const CgroupName& name, const char* property) const {
    const auto [ordinary, transient] = drop_ins(name, property);
    return kernel_.root().exists(ordinary) || kernel_.root().exists(transient);
  }

  // No daemon-reload follows: systemd already holds the earlier value, and a reload disturbs running containers.
  Result<void> remove_drop_in_for(const CgroupName& name, const char* property) {
    for (const std::string& path : drop_ins(name, property)) {
      TRY(kernel_.remove_path(path));
      // This fails, as it should, while the folder holds somebody else's.
      (void)kernel_.remove_path(parent_of(path));
    }
    return {};
  }

  bool is_managed(Controller controller) const {
    return controller != Controller::kHugetlb && !(controller == Controller::kCpuset && hierarchy_.is_v1());
  }

  // systemd keeps a controller on only while a property asks for it. A wanted value's own property will do that.
  std::vector<Property> properties_for(const Controllers& missing, const std::set<Kind>& coming) const {
    const auto lacks = [&](Controller controller, Kind kind) {
      return missing.contains(controller) && is_managed(controller) && !coming.contains(kind);
    };
    std::vector<Property> properties;
    // These come first in any case, because the use must be known before a limit is set.
    if (missing.contains(Controller::kMemory)) properties.emplace_back("MemoryAccounting", true);
    if (missing.contains(Controller::kPids)) properties.emplace_back("TasksAccounting", true);
    if (missing.contains(Controller::kCpuacct)) properties.emplace_back("CPUAccounting", true);
    if (lacks(Controller::kCpuset, Kind::kCpus)) properties.emplace_back("AllowedCPUs", machine_.present);
    if (lacks(Controller::kCpu, Kind::kCpuWeight)) {
      const KindRow& weight = row_of(Kind::kCpuWeight, hierarchy_.version());
      properties.emplace_back(weight.property, weight.initial);
    }
    return properties;
  }

  Result<void> start_slice(const Cgroup& cgroup, const std::vector<Property>& properties) {
    std::vector<Property> all = properties;
    all.emplace_back("Description", fmt::format("Kubernetes node slice ({})", name_of(cgroup.role)));
    // As the kubelet has it: with the default ones, a shutdown would stop the pods before the kubelet can.
    if (cgroup.role == Role::kPods) all.emplace_back("DefaultDependencies", false);
    Result<void> created = bus_.start_transient(cgroup.name.unit, all);
    if (created || created.error().error_number != EEXIST) return created;
    TRY(bus_.start(cgroup.name.unit));
    if (properties.empty() && kernel_.root().exists(hierarchy_.folder(Controller::kSystemd, cgroup.name.path)))
      return {};
    // If the unit was active and only its folder gone, any property makes systemd create it again.
    return bus_.set_properties(cgroup.name.unit,
                               properties.empty() ? std::vector<Property>{{"TasksAccounting", true}} : properties);
  }

  Result<void> add_directly(const std::string& path, Controller controller) const {
    if (hierarchy_.is_v1()) return kernel_.make_folder(hierarchy_.folder(controller, path));
    for (const std::string& level : levels_of(path)) {
      TRY(kernel_.write_attribute(hierarchy_.folder(controller, parent_of(level)) + "/cgroup.subtree_control",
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

  Kernel& kernel_;
  const Hierarchy& hierarchy_;
  Systemd& bus_;
  const Machine& machine_;
};

}  // namespace

std::unique_ptr<Driver> make_systemd_driver(Kernel& kernel, const Machine& machine) {
  return std::make_unique<SystemdDriver>(kernel, machine);
}

}  // namespace coreward
