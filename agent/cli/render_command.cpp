#include <filesystem>

#include "agent/cli/commands.h"
#include "agent/cli/print.h"
#include "agent/config/read_stream.h"
#include "agent/config/spelling.h"
#include "cgroupfs/files.h"

namespace coreward {
namespace {

Result<std::optional<CpuSet>> listed_cpus(const Invocation& invocation, const char* option) {
  if (!invocation.cpu_list) return std::nullopt;
  const CpuSet cpus = TRY(blame(option, CpuSet::parse(*invocation.cpu_list)));
  if (cpus.empty()) return bad_input(std::string(option) + ": it is empty; give a list of CPUs, such as 0-1");
  return cpus;
}

// With placement the drop-in ends the static policy, so a reserved set that only this policy forbids is no obstacle.
Result<Decision> decide_for_drop_in(Node node) {
  Result<Decision> decision = decide(node, node.hierarchy.version());
  Settings& settings = node.config.settings;
  if (decision || !settings.kubelet || !settings.own.pods.places()) return decision;
  settings.kubelet->static_policy.value = false;
  return decide(node, node.hierarchy.version());
}

Result<Rendering> rendering_for(const Invocation& invocation, const Root& root) {
  if (invocation.command == Command::kRenderOpenshift) {
    const std::optional<CpuSet> reserved = TRY(listed_cpus(invocation, "--reserved"));
    const std::string text = TRY(read_stream(invocation.operand, ConfigFiles::kLargestFile));
    return render_openshift(text, stream_name(invocation.operand), reserved);
  }
  const Node node = TRY(read_node(root, invocation.overrides));
  if (invocation.command == Command::kRenderKernelArguments) {
    const std::optional<CpuSet> isolated = TRY(listed_cpus(invocation, "--isolated"));
    return render_kernel_arguments(node.machine, node.config.settings, isolated.value_or(node.machine.kernel_isolated));
  }
  if (invocation.command == Command::kRenderSystemd)
    return render_systemd(node, TRY(decide(node, node.hierarchy.version())));
  return render_kubelet(node, TRY(decide_for_drop_in(node)));
}

}  // namespace

Result<ExitStatus> render(const Invocation& invocation, const Root& root) {
  if (invocation.output_folder == "") return bad_input("--output-dir: it is empty; name a folder");
  Rendering rendering = TRY(rendering_for(invocation, root));
  if (invocation.output_folder) {
    rendering.text.clear();
    for (const RenderedFile& file : rendering.files) {
      const std::string path = std::filesystem::absolute(*invocation.output_folder) / file.path;
      TRY(make_folder(parent_of(path)));
      TRY(replace_file(path, file.content));
      rendering.text += printable(path) + '\n';
    }
  }
  TRY(print(invocation, rendering));
  return kExitOk;
}

}  // namespace coreward
