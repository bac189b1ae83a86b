#include "agent/formats/plain_text.h"

#include <cstring>

#include <byteswap.h>
#include <utf8cpp/utf8.h>

namespace coreward {
namespace {

std::string to_utf8(std::string_view bytes) {
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff"))
    return std::string(bytes.substr(bytes.starts_with("\xef\xbb\xbf") ? 3 : 0));
  std::u16string units(bytes.size() / 2, u'\0');
  std::memcpy(units.data(), bytes.data(), 2 * units.size());
  if (units.front() != u'\ufeff') {
    for (char16_t& unit : units) unit = bswap_16(unit);
  }
  // utfcpp refuses half of a surrogate pair, which in a comment does no harm.
  for (std::size_t i = 1; i < units.size(); ++i) {
    const bool is_pair = (units[i] & 0xfc00) == 0xd800 && (units[i + 1] & 0xfc00) == 0xdc00;
    if (!is_pair && (units[i] & 0xf800) == 0xd800) units[i] = u'\ufffd';
    if (is_pair) ++i;
  }
  return utf8::utf16to8(std::u16string_view(units).substr(1));
}

}  // namespace

Result<std::string> plain_text(std::string_view bytes, const std::string& name, TrailingBlanks blanks) {
  const std::string decoded = to_utf8(bytes);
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
