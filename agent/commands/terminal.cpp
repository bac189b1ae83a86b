#include "agent/commands/terminal.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include <fmt/core.h>
#include <unistd.h>

namespace coreward {
namespace {

bool wants_colour() {
  const char* no_color = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return ::isatty(STDOUT_FILENO) != 0 && (no_color == nullptr || *no_color == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

std::string painted(std::string_view text, Colour colour) {
  static const bool enabled = wants_colour();
  if (!enabled || colour == Colour::kPlain) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

std::string Table::str() const {
  // One long CPU list should not push every other row's cells off the screen.
  constexpr std::size_t kWidest = 44;
  std::vector<std::size_t> widths;
  for (const std::vector<Cell>& cells : rows_) {
    widths.resize(std::max(widths.size(), cells.size()));
    for (std::size_t i = 0; i + 1 < cells.size(); ++i) {
      if (cells[i].text.size() <= kWidest) widths[i] = std::max(widths[i], cells[i].text.size());
    }
  }
  std::string text;
  for (const std::vector<Cell>& cells : rows_) {
    std::size_t gap = 0;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (!cells[i].text.empty())
        text.append(std::exchange(gap, 0), ' ').append(painted(printable(cells[i].text), cells[i].colour));
      gap += widths[i] - std::min(widths[i], cells[i].text.size()) + 2;
    }
    text += '\n';
  }
  return text;
}

}  // namespace coreward
