#include "agent/formats/plain_text.h"

namespace coreward {
namespace {

void append_utf8(std::string& text, unsigned code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  int following = code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3);
  text += static_cast<char>((0xff80U >> following) | (code >> (6 * following)));
  while (following-- > 0) text += static_cast<char>(0x80U | ((code >> (6 * following)) & 0x3fU));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit_at = [&](std::size_t at) {
    const unsigned first = static_cast<unsigned char>(bytes[at]);
    const unsigned second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    unsigned code = unit_at(at);
    if ((code & 0xfc00) == 0xd800 && at + 3 < bytes.size() && (unit_at(at + 2) & 0xfc00) == 0xdc00) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit_at(at) & 0x3ff));
    }
    append_utf8(text, code);
  }
  return text;
}

std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) return from_utf16(bytes.substr(2), false);
  if (bytes.starts_with("\xfe\xff")) return from_utf16(bytes.substr(2), true);
  return std::string(bytes.substr(bytes.starts_with("\xef\xbb\xbf") ? 3 : 0));
}

void end_line(std::string& text) {
  text.resize(text.find_last_not_of(" \t") + 1);
  text += '\n';
}

}  // namespace

Result<std::string> plain_text(std::string_view bytes, const std::string& name) {
  const std::string utf8 = to_utf8(bytes);
  if (utf8.find('\0') != std::string::npos) return bad_input(name + ": it holds NUL bytes; save it as UTF-8 text");
  std::string text;
  text.reserve(utf8.size() + 1);
  char previous = '\n';
  for (const char next : utf8) {
    if (next != '\r' && next != '\n') {
      text += next;
    } else if (next == '\r' || previous != '\r') {
      end_line(text);
    }
    previous = next;
  }
  if (!text.empty() && text.back() != '\n') end_line(text);
  return text;
}

}  // namespace coreward
