#include <filesystem>

#include "agent/commands/commands.h"
#include "agent/commands/print.h"
#include "agent/diagnose/facts/facts.h"
#include "agent/diagnose/snapshot/snapshot.h"
#include "cgroupfs/files.h"
#include "topology/base/text.h"

namespace coreward {

Result<ExitStatus> show_diagnosis(const Invocation& invocation, const Root& root) {
  const Facts facts = TRY(gather_facts(root, invocation.overrides, Depth::kOnPinnedCpus));
  const Diagnosis diagnosis = diagnose(facts, invocation.ignored_findings);
  TRY(invocation.prometheus ? write_to(stdout, as_prometheus(diagnosis)) : print(invocation, diagnosis));
  return diagnosis.is_healthy() ? kExitOk : kExitDrift;
}

Result<ExitStatus> show_explanation(const Invocation& invocation, const Root& root) {
  if (invocation.watch_for) return show_watch(invocation, root);
  const Facts facts = TRY(gather_facts(root, invocation.overrides, Depth::kAll));
  Explanation explanation = TRY(explain(facts, invocation.operand));
  for (const Error& fault : facts.faults) explanation.warnings.push_back({"configuration-broken", fault.message});
  TRY(print(invocation, explanation));
  return kExitOk;
}

Result<ExitStatus> save_snapshot(const Invocation& invocation, const Root& root) {
  const std::string& file = invocation.operand;
  if (file == "-" && ::isatty(STDOUT_FILENO) != 0)
    return bad_input("an archive is not for a terminal; name a file, or use a pipe");
  const Recording snapshot = TRY(take_snapshot(root, invocation.overrides));
  const std::string archive = TRY(to_tar_gz(snapshot));
  if (file == "-") return write_to(stdout, archive).map([] { return kExitOk; });
  // The file is replaced by a rename, which would destroy a device such as /dev/null or a link such as /dev/stdout.
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::symlink_status(file, ignored);
  if (file.empty() || (std::filesystem::exists(status) && !std::filesystem::is_regular_file(status)))
    return bad_input(in_quotes(file) + " is not a regular file; name one, or - for standard output");
  TRY(replace_file(file, archive));
  TRY(print(invocation, SnapshotReport{.file = file, .entries = snapshot.size(), .bytes = archive.size()}));
  return kExitOk;
}

}  // namespace coreward
