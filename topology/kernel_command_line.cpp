#include "topology/kernel_command_line.h"

#include <algorithm>
#include <cctype>

#include "topology/base/text.h"

namespace coreward {

std::vector<BootArgument> parse_kernel_command_line(std::string_view command_line) {
  std::vector<std::string> texts(1);
  bool is_quoted = false;
  for (const char c : trim(command_line)) {
    if (c == '"') {
      is_quoted = !is_quoted;
    } else if (!is_quoted && (c == ' ' || c == '\t' || c == '\n')) {
      texts.emplace_back();
    } else {
      texts.back() += c;
    }
  }
  std::vector<BootArgument> arguments;
  bool is_for_init = false;
  for (const std::string& text : texts) {
    is_for_init = is_for_init || text == "--";
    if (text.empty() || text == "--") continue;
    const std::size_t equals = text.find('=');
    BootArgument argument{.name = text.substr(0, equals), .value = {}, .text = text, .is_for_init = is_for_init};
    std::ranges::replace(argument.name, '-', '_');
    if (equals != std::string::npos) argument.value = text.substr(equals + 1);
    arguments.push_back(std::move(argument));
  }
  return arguments;
}

IsolcpusValue parse_isolcpus(std::string_view value) {
  IsolcpusValue parsed;
  while (!value.empty() && std::isalpha(static_cast<unsigned char>(value.front())) != 0) {
    const std::string_view flag = value.substr(0, value.find(','));
    value.remove_prefix(std::min(value.size(), flag.size() + 1));
    if (flag == "domain") {
      parsed.has_domain = true;
    } else if (flag == "nohz") {
      parsed.has_nohz = true;
    } else if (flag == "managed_irq") {
      parsed.has_managed_irq = true;
    } else {
      parsed.unknown_flags.emplace_back(flag);
    }
  }
  if (!parsed.has_nohz && !parsed.has_managed_irq) parsed.has_domain = true;
  parsed.list = value;
  return parsed;
}

}  // namespace coreward
