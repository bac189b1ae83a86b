#include "agent/inputs/formats/plain_text.h"

#include <cstring>

#include <byteswap.h>
#include <utf8cpp/utf8.h>

namespace coreward {
namespace {

Result<std::string> to_utf8(std::string_view bytes, const std::string& name) {
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff"))
    return std::string(bytes.substr(bytes.starts_with("\xef\xbb\xbf") ? 3 : 0));
  std::u16string units(bytes.size() / 2, u'\0');
  std::memcpy(units.data(), bytes.data(), 2 * units.size());
  if (units.front() != u'\ufeff') {
    for (char16_t& unit : units) unit = bswap_16(unit);
  }
  try {
    return utf8::utf16to8(std::u16string_view(units).substr(1));
  } catch (const utf8::exception&) {
    return bad_input(name + ": it begins as UTF-16, but is not valid as that; save it as UTF-8 text");
  }
}

}  // namespace

Result<std::string> plain_text(std::string_view bytes, const std::string& name, TrailingBlanks blanks) {
  const std::string decoded = TRY(to_utf8(bytes, name));
  if (decoded.find('\0') != std::string::npos) return bad_input(name + ": it holds NUL bytes; save it as UTF-8 text");
  std::string text;
  text.reserve(decoded.size() + 1);
  const auto end_line = [&] {
    if (blanks == TrailingBlanks::kRemove) text.resize(text.find_last_not_of(" \t") + 1);
    text += '\n';
  };
  char previous = '\n';
  for (const char next : decoded) {
    if (next != '\r' && next != '\n') {
      text += next;
    } else if (next == '\r' || previous != '\r') {
      end_line();
    }
    previous = next;
  }
  if (!text.empty() && text.back() != '\n') end_line();
  return text;
}

}  // namespace coreward
