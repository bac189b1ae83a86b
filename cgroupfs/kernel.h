#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "cgroupfs/hierarchy.h"
#include "cgroupfs/systemd.h"
#include "policy/plan/plan.h"

namespace coreward {

// All that coreward can do to a node. tests/support/fake_kernel.h has the stand-in, which refuses what a real
// kernel refuses, and tests/kernel/ holds both to one suite.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual const Root& root() const = 0;
  virtual const Hierarchy& hierarchy() const = 0;
  // Takes the mounts as they are now, and hangs up on systemd. The service calls it before and after each pass.
  virtual void reset(const Hierarchy& hierarchy) = 0;

  // As in files.h.
  virtual Result<void> write_attribute(const std::string& path, std::string_view value) = 0;
  virtual Result<void> make_folder(const std::string& path) = 0;
  virtual Result<void> remove_path(const std::string& path) = 0;
  virtual Result<void> replace_file(const std::string& path, std::string_view content) = 0;
  virtual Result<void> replace_lasting_file(const std::string& path, std::string_view content) = 0;
  virtual Result<void> keep_damaged(const std::string& path) = 0;
  virtual Result<Descriptor> lock_file(const std::string& path, std::chrono::milliseconds patience) = 0;

  // This goes through libcgroup. Only for a cgroup whose parent exists, and which does not.
  virtual Result<void> create_cgroup(const std::string& cgroup, const Controllers& controllers) = 0;

  virtual Result<void> set_affinity(int pid, const CpuSet& cpus) = 0;
  // As in irqbalance.h.
  virtual Result<void> tell_irqbalance(const std::string& socket, const std::string& message) = 0;

  virtual Systemd& systemd() = 0;
  virtual void sleep(std::chrono::milliseconds time) = 0;
};

// This machine.
std::unique_ptr<Kernel> make_live_kernel(Hierarchy hierarchy);

}  // namespace coreward
