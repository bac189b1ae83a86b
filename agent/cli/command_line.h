#pragma once

#include <optional>
#include <string>

#include "agent/exit_status.h"
#include "agent/node/config.h"
#include "policy/attribute.h"

namespace coreward {

enum class Command {
  kTopology,
  kConfig,
  kPlan,
  kStatus,
  kApply,
  kRun,
  kRevert,
  kSimulate,
  kDoctor,
  kExplain,
  kSnapshot,
  kRenderKubelet,
  kRenderOpenshift,
  kRenderSystemd,
  kRenderKernelArguments
};

struct Invocation {
  Command command = Command::kPlan;
  ConfigOverrides overrides;
  std::optional<std::string> root;
  bool json = false;
  std::optional<CgroupVersion> cgroup_version;
  bool dry_run = false;
  bool force = false;
  std::vector<std::string> manifests;
  bool as_kubelet = false;
  std::string operand;  // the FILE or WHAT of a command that takes one
  std::optional<std::string> cpu_list;
  std::optional<std::string> output_folder;
};

// For help, the version or a usage error, this prints the text itself and returns the exit status.
tl::expected<Invocation, ExitStatus> parse_command_line(int argc, const char* const* argv);

}  // namespace coreward
