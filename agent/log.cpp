#include "agent/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "topology/text.h"

namespace coreward {
namespace {

spdlog::logger make_logger() {
  spdlog::logger logger("coreward", std::make_shared<spdlog::sinks::stderr_sink_st>());
  logger.set_pattern("%n: %l: %v");
  return logger;
}

}  // namespace

void log(Severity severity, std::string_view message) {
  constexpr std::array kLevels{spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  static spdlog::logger logger = make_logger();
  const std::string line = printable(message);
  logger.log(kLevels.at(static_cast<std::size_t>(severity)), spdlog::string_view_t(line));
}

void log(const Warning& warning) { log(Severity::kWarning, warning.message + " [" + warning.id + "]"); }

}  // namespace coreward
