#pragma once

#include <cerrno>
#include <cstdio>

#include "agent/commands/commands.h"
#include "agent/commands/reports.h"
#include "agent/log.h"

namespace coreward {

inline Result<void> write_to(std::FILE* stream, std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream) == bytes.size() && std::fflush(stream) == 0) return {};
  return system_failure("cannot write the result", errno);
}

template <class Report>
Result<void> print(const Invocation& invocation, const Report& report) {
  TRY(write_to(stdout, invocation.json ? as_json(report) : as_text(report)));
  if constexpr (requires { report.warnings; }) {
    for (const Diagnostic& warning : report.warnings) log_with_id(warning);
  }
  return {};
}

}  // namespace coreward
