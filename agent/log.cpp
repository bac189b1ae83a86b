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

std::string& acting_command() {
  static std::string command;
  return command;
}

spdlog::logger make_logger() {
  spdlog::logger logger("coreward", std::make_shared<spdlog::sinks::stderr_sink_st>());
  logger.set_pattern("%n: %l: %v");
  return logger;
}

// spdlog's journal sink carries no fields of ours.
bool send_to_journal(const Diagnostic& diagnostic, std::vector<std::string> entry = {}) {
  constexpr std::array kPriorities{LOG_INFO, LOG_WARNING, LOG_ERR};
  entry.insert(entry.end(),
               {"MESSAGE=" + printable(diagnostic.message), "SYSLOG_IDENTIFIER=coreward",
                fmt::format("PRIORITY={}", kPriorities.at(static_cast<std::size_t>(diagnostic.severity)))});
  for (const auto& [name, value] : diagnostic.fields)
    entry.push_back(fmt::format("COREWARD_{}={}", name, printable(value)));
  if (!diagnostic.id.empty()) entry.push_back("COREWARD_WARNING_ID=" + printable(diagnostic.id));
  std::vector<iovec> parts;
  parts.reserve(entry.size());
  for (std::string& field : entry) parts.push_back({field.data(), field.size()});
  return sd_journal_sendv(parts.data(), static_cast<int>(parts.size())) >= 0;
}

}  // namespace

void log(const Diagnostic& entry) {
  constexpr std::array kLevels{spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  if (to_journal && send_to_journal(entry)) return;
  const std::string line = printable(entry.message);
  static spdlog::logger logger = make_logger();
  logger.log(kLevels.at(static_cast<std::size_t>(entry.severity)), spdlog::string_view_t(line));
}

void log(Severity severity, std::string message) { log({.message = std::move(message), .severity = severity}); }

void log_with_id(const Diagnostic& diagnostic) {
  log(diagnostic.severity, diagnostic.message + " [" + diagnostic.id + "]");
}

void act_as(std::string command) { acting_command() = std::move(command); }

void log_action(Diagnostic entry) {
  entry.message = fmt::format("{}: {}", acting_command(), entry.message);
  entry.fields.emplace_back("COMMAND", acting_command());
  // `journalctl -u` also shows what root has logged about a unit under this field.
  send_to_journal(entry, {"OBJECT_SYSTEMD_UNIT=coreward.service"});
}

void log_to_journal_if_connected() {
  // The variable alone proves nothing: a child inherits it, whatever its standard error.
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status {};
  to_journal = stream != nullptr && ::fstat(STDERR_FILENO, &status) == 0 &&
               fmt::format("{}:{}", status.st_dev, status.st_ino) == stream;
}

}  // namespace coreward
