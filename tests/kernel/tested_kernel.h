#pragma once

#include <csignal>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/fake_kernel.h"
#include "support/support.h"
#include "topology/base/path.h"

namespace coreward {

// As tests/vm/node/__init__.py tells a guest.
inline bool is_in_guest() {
  return Root().exists("/etc/systemd/system/job.service") && std::getenv("COREWARD_TEST_DRIVER") != nullptr;
}

inline std::vector<std::string> and_the_real_one(std::vector<std::string> fakes) {
  if (is_in_guest()) fakes.emplace_back("real");
  return fakes;
}

inline int error_of(const Result<void>& outcome) { return outcome ? 0 : outcome.error().error_number; }

// The real kernel or a fake one, by its name in a test's parameter. It removes the suite's cgroups and processes.
struct TestedKernel {
  explicit TestedKernel(const std::string& name) {
    if (name == "real") {
      kernel = make_live_kernel(Hierarchy::detect(Root()));
    } else {
      fake = new FakeKernel(name == "fake_v1" ? CgroupVersion::kV1 : CgroupVersion::kV2, release_named(name));
      kernel.reset(fake);
    }
  }
  TestedKernel(const TestedKernel&) = delete;
  TestedKernel& operator=(const TestedKernel&) = delete;

  ~TestedKernel() {
    for (const int task : tasks) end_process(task);
    for (const char* cgroup : {"/suite/pod/app/container", "/suite/pod/app", "/suite/pod/side", "/suite/pod",
                               "/suite/other/app", "/suite/other", "/suite", "/suite-host", "/suite.slice"}) {
      // An invalid partition may take its CPUs with it.
      if (!is_v1()) write(cgroup, Controller::kCpuset, "cpuset.cpus.partition", "member");
      for (const std::string& folder : hierarchy().folders(cgroup)) (void)kernel->remove_path(folder);
    }
  }

  static Linux release_named(const std::string& name) {
    return name == "fake_7_2" ? Linux::k7_2 : name == "fake_6_12" ? Linux::k6_12 : Linux::k6_1;
  }

  const Hierarchy& hierarchy() const { return kernel->hierarchy(); }
  bool is_v1() const { return hierarchy().is_v1(); }
  const KindRow& file(Kind kind) const { return hierarchy().row(kind); }
  std::string read(const std::string& cgroup, Kind kind) const {
    return kernel->root().attribute(hierarchy().path(kind, cgroup)).value_or("(absent)");
  }
  int write(const std::string& cgroup, Kind kind, const std::string& value) const {
    return error_of(kernel->write_attribute(hierarchy().path(kind, cgroup), value));
  }
  int write(const std::string& cgroup, Controller controller, const char* name, const std::string& value) const {
    return error_of(kernel->write_attribute(hierarchy().folder(controller, cgroup) + "/" + name, value));
  }

  // With every controller that we set, and on v1 with a blank cpuset.
  void create(const std::string& cgroup) const {
    for (const Controller controller : parse_controllers("cpu cpuset memory pids")) {
      if (!is_v1()) {
        ASSERT_EQ(
            write(parent_of(cgroup), controller, "cgroup.subtree_control", std::string("+") + name_of(controller)), 0);
      }
      must(kernel->make_folder(hierarchy().folder(controller, cgroup)));
    }
  }
  void create(const std::string& cgroup, const std::string& cpuset) const {
    create(cgroup);
    ASSERT_EQ(write(cgroup, Kind::kMems, "0"), 0);
    ASSERT_EQ(write(cgroup, Kind::kCpus, cpuset), 0);
  }
  int put_process_in(const std::string& cgroup) {
    tasks.push_back(fake != nullptr ? fake->spawn() : ::fork());
    while (tasks.back() == 0) ::pause();
    return write(cgroup, Controller::kCpuset, "cgroup.procs", std::to_string(tasks.back()));
  }
  void end_process(int task) const {
    if (fake != nullptr) return fake->end_task(task);
    ::kill(task, SIGKILL);
    ::waitpid(task, nullptr, 0);
  }

  std::unique_ptr<Kernel> kernel;
  FakeKernel* fake = nullptr;
  std::vector<int> tasks;
};

}  // namespace coreward
