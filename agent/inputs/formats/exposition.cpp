#include "agent/inputs/formats/exposition.h"

#include <fmt/core.h>
#include <utf8cpp/utf8.h>

namespace coreward {

void Exposition::begin(std::string_view name, std::string_view help) {
  name_ = fmt::format("coreward_{}", name);
  text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, name.ends_with("_total") ? "counter" : "gauge");
}

void Exposition::add(Labels labels, const std::string& value) {
  text_ += name_;
  char separator = '{';
  for (const auto& [name, text] : labels) {
    text_ += fmt::format("{}{}=\"", std::exchange(separator, ','), name);
    // The collector drops the whole file for one byte that is not UTF-8.
    for (const char letter : utf8::replace_invalid(std::string(text))) {
      if (letter == '\\' || letter == '"' || letter == '\n') text_ += '\\';
      text_ += letter == '\n' ? 'n' : letter;
    }
    text_ += '"';
  }
  text_ += fmt::format("{} {}\n", labels.size() == 0 ? "" : "}", value);
}

}  // namespace coreward
