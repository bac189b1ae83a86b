#include "agent/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/stat.h>
#include <syslog.h>
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <cstdlib>

#include <systemd/sd-journal.h>
#include <unistd.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

bool to_journal = false;

spdlog::logger make_logger() {
  spdlog::logger logger("coreward", std::make_shared<spdlog::sinks::stderr_sink_st>());
  logger.set_pattern("%n: %l: %v");
  return logger;
}

// spdlog's journal sink carries no fields of ours.
bool send_to_journal(Severity severity, const std::string& line, const LogFields& fields) {
  constexpr std::array kPriorities{LOG_INFO, LOG_WARNING, LOG_ERR};
  std::vector<std::string> entry{"MESSAGE=" + line, "SYSLOG_IDENTIFIER=coreward",
                                 fmt::format("PRIORITY={}", kPriorities.at(static_cast<std::size_t>(severity)))};
  for (const auto& [name, value] : fields) entry.push_back(fmt::format("COREWARD_{}={}", name, printable(value)));
  std::vector<iovec> parts;
  parts.reserve(entry.size());
  for (std::string& field : entry) parts.push_back({field.data(), field.size()});
  return sd_journal_sendv(parts.data(), static_cast<int>(parts.size())) >= 0;
}

}  // namespace

void log(const Diagnostic& entry) {
  constexpr std::array kLevels{spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  const std::string line = printable(entry.message);
  LogFields fields = entry.fields;
  if (!entry.id.empty()) fields.emplace_back("WARNING_ID", entry.id);
  if (to_journal && send_to_journal(entry.severity, line, fields)) return;
  static spdlog::logger logger = make_logger();
  logger.log(kLevels.at(static_cast<std::size_t>(entry.severity)), spdlog::string_view_t(line));
}

void log(Severity severity, std::string message) { log({.message = std::move(message), .severity = severity}); }

void log_with_id(const Diagnostic& diagnostic) {
  log(diagnostic.severity, diagnostic.message + " [" + diagnostic.id + "]");
}

void log_to_journal_if_connected() {
  // The variable alone proves nothing: a child inherits it, whatever its standard error.
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status {};
  to_journal = stream != nullptr && ::fstat(STDERR_FILENO, &status) == 0 &&
               fmt::format("{}:{}", status.st_dev, status.st_ino) == stream;
}

}  // namespace coreward
