#include "cgroupfs/kernel.h"

#include <cerrno>
#include <thread>

#include <fmt/core.h>
#include <libcgroup.h>

#include "cgroupfs/affinity.h"
#include "cgroupfs/files.h"
#include "cgroupfs/irqbalance.h"

namespace coreward {
namespace {

struct FreeGroup {
  void operator()(cgroup* group) const { cgroup_free(&group); }
};
using Group = std::unique_ptr<cgroup, FreeGroup>;

Result<void> check_code(int code, const std::string& action) {
  if (code == 0) return {};
  if (code == ECGOTHER) return system_failure("cannot " + action, cgroup_get_last_errno());
  return system_failure(fmt::format("cannot {}: {}", action, cgroup_strerror(code)));
}

class LiveKernel final : public Kernel {
 public:
  explicit LiveKernel(Hierarchy hierarchy) : hierarchy_(std::move(hierarchy)) {}

  const Root& root() const override { return root_; }
  const Hierarchy& hierarchy() const override { return hierarchy_; }
  void reset(const Hierarchy& hierarchy) override {
    hierarchy_ = hierarchy;
    systemd_ = make_systemd_bus();
    has_libcgroup_ = false;
  }

  Result<void> write_attribute(const std::string& path, std::string_view value) override {
    return coreward::write_attribute(path, value);
  }
  Result<void> make_folder(const std::string& path) override { return coreward::make_folder(path); }
  Result<void> remove_path(const std::string& path) override { return coreward::remove_path(path); }
  Result<void> replace_file(const std::string& path, std::string_view content) override {
    return coreward::replace_file(path, content);
  }
  Result<void> replace_lasting_file(const std::string& path, std::string_view content) override {
    return coreward::replace_lasting_file(path, std::string(content));
  }
  Result<void> keep_damaged(const std::string& path) override { return coreward::keep_damaged(path); }
  Result<Descriptor> lock_file(const std::string& path, std::chrono::milliseconds patience) override {
    TRY(coreward::make_folder(parent_of(path)));
    return coreward::lock_file(path, patience);
  }

  Result<void> create_cgroup(const std::string& path, const Controllers& controllers) override {
    if (!has_libcgroup_) TRY(check_code(cgroup_init(), "initialise libcgroup"));
    has_libcgroup_ = true;
    const Group group(cgroup_new_cgroup(path.substr(1).c_str()));
    if (!group) return system_failure("cannot describe the cgroup " + path, ENOMEM);
    for (const Controller controller : controllers) cgroup_add_controller(group.get(), name_of(controller));
    return check_code(cgroup_create_cgroup(group.get(), /*ignore_ownership=*/1), "create the cgroup " + path);
  }

  Result<void> set_affinity(int pid, const CpuSet& cpus) override { return set_live_affinity(pid, cpus); }

  Result<void> tell_irqbalance(const std::string& socket, const std::string& message) override {
    return call_irqbalance(socket, message).map([](const std::string& /*reply*/) {});
  }

  Systemd& systemd() override { return *systemd_; }
  void sleep(std::chrono::milliseconds time) override { std::this_thread::sleep_for(time); }

 private:
  const Root root_;
  Hierarchy hierarchy_;
  std::unique_ptr<Systemd> systemd_ = make_systemd_bus();
  bool has_libcgroup_ = false;
};

}  // namespace

std::unique_ptr<Kernel> make_live_kernel(Hierarchy hierarchy) {
  return std::make_unique<LiveKernel>(std::move(hierarchy));
}

}  // namespace coreward
