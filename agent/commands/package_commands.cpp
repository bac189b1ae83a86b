#include "agent/commands/commands.h"
#include "agent/commands/migrate/package_hooks.h"
#include "agent/commands/print.h"
#include "agent/service/after_stop.h"

namespace coreward {
namespace {

Result<ExitStatus> run_hook(const Root& root, Result<HookReport> (*hook)()) {
  if (!root.is_live())
    return bad_input("--root is for reading a capture; run this command on the node, without --root");
  const HookReport report = TRY(hook());
  for (const std::string& step : report.steps) TRY(write_to(stdout, "coreward: " + step + '\n'));
  for (const Diagnostic& warning : report.warnings) log_with_id(warning);
  return kExitOk;
}

}  // namespace

Result<ExitStatus> after_stop(const Invocation& /*invocation*/, const Root& root) {
  return run_hook(root, [] { return report_stop().map([] { return HookReport(); }); });
}

Result<ExitStatus> after_upgrade(const Invocation& /*invocation*/, const Root& root) {
  return run_hook(root, finish_upgrade);
}

Result<ExitStatus> before_removal(const Invocation& /*invocation*/, const Root& root) {
  return run_hook(root, prepare_removal);
}

}  // namespace coreward
