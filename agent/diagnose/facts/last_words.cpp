#include "agent/diagnose/facts/last_words.h"

#include <algorithm>
#include <array>
#include <span>

#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::size_t kLongestLine = 600;
constexpr std::size_t kMostEndingLines = 4;

// Such as "F1231 09:00:00.123456    1234 server.go:274] ".
bool has_klog_header(std::string_view line) {
  return line.size() > 6 && has_part("IWEF", line[0]) && parse_integer<unsigned>(line.substr(1, 4)) && line[5] == ' ' &&
         has_part(line, "] ");
}

// A kubelet logs errors all day, and after a fatal one it may print its usage or its goroutines.
bool is_fatal(std::string_view line) {
  constexpr std::array kParts{R"("command failed")",
                              R"("Failed to start ContainerManager")",
                              R"("Failed to start cAdvisor")",
                              R"("Failed to listen and serve")",
                              R"("Failed to initialize internal modules")",
                              "level=fatal",
                              "kubelet exited: "};
  constexpr std::array kBeginnings{"panic: ", "fatal error: ", "Error: ", "Incorrect Usage"};
  return (has_klog_header(line) && line[0] == 'F') ||
         std::ranges::any_of(kParts, [&](const char* part) { return has_part(line, part); }) ||
         std::ranges::any_of(kBeginnings, [&](const char* beginning) { return line.starts_with(beginning); });
}

// The string in Go's quotes with which `text` begins, on one line. `text` keeps what follows it.
std::string take_quoted(std::string_view& text) {
  std::string plain;
  std::size_t at = 1;
  for (; at < text.size() && text[at] != '"'; ++at) {
    const char next = text[at] == '\\' && at + 1 < text.size() ? text[at + 1] : '\0';
    if (next == '\0' || !has_part(R"(nt"\)", next)) {
      plain += text[at];
    } else {
      plain += next == 'n' || next == 't' ? ' ' : next;
      ++at;
    }
  }
  text.remove_prefix(std::min(at + 1, text.size()));
  return plain;
}

// Without the time, the source file and the quotes that klog and logrus add.
std::string message_in(std::string_view line, std::span<const std::string_view> following) {
  if (const std::size_t message = line.find(" msg=\""); line.starts_with("time=") && message != std::string::npos) {
    line.remove_prefix(message + 5);
    return take_quoted(line);
  }
  if (!has_klog_header(line)) return std::string(line);
  line.remove_prefix(line.find("] ") + 2);
  if (!line.starts_with('"')) return std::string(line);
  std::string message = take_quoted(line);
  if (!line.starts_with(" err=")) return message.append(line);
  line.remove_prefix(5);
  message = message == "command failed" ? "" : message + ": ";
  if (line.starts_with('"')) message += take_quoted(line);
  if (line != "<") return message.append(line);
  // klog gives an error with several lines between "<" and ">".
  for (const std::string_view next : following) {
    if (trim(next).starts_with('>') || message.size() > kLongestLine) break;
    message.append(next).append(" ");
  }
  return message;
}

// Such as "abcdef.0123456789abcdef", with which a node joins under kubeadm.
bool is_bootstrap_token(std::string_view word) {
  return word.size() == 23 && word[6] == '.' && word.rfind('.') == 6 &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.") == std::string::npos;
}

// A snapshot carries these lines, and k3s quotes its token or its database's address in some.
std::string without_credentials(std::string_view word) {
  const std::size_t scheme = word.find("://");
  const std::size_t user = scheme != std::string::npos ? scheme + 3 : word.find('=') + 1;
  if (const std::size_t host = word.rfind('@');
      host != std::string::npos && user < host && (scheme != std::string::npos || word.find(':', user) < host))
    return std::string(word.substr(0, user)).append("***").append(word.substr(host));
  if (const std::size_t token = word.find("K10"); token != std::string::npos && has_part(word, "::"))
    return std::string(word.substr(0, token)).append("***");
  if (std::ranges::any_of(words(word, "\"'=,:"), is_bootstrap_token)) return "***";
  const std::size_t value = word.find('=');
  const std::string name = lower_case(word.substr(0, value));
  const bool is_secret = std::ranges::any_of(std::array{"token", "pass", "secret", "_key", "-key"},
                                             [&](const char* part) { return has_part(name, part); });
  return value != std::string::npos && is_secret ? std::string(word.substr(0, value)) + "=***" : std::string(word);
}

// kubeadm's unit names variables that few nodes set, and systemd quotes each line of a file that it cannot use, with
// any password in it. Neither ends a service.
bool is_remark_on_environment(const JournalLine& line) {
  return line.is_systemds &&
         (has_part(line.text, "environment variable") || has_part(line.text, "environment assignment"));
}

std::string shareable(std::string_view message) {
  std::string text;
  for (const std::string_view word : words(message))
    text.append(text.empty() ? "" : " ").append(without_credentials(word));
  return printable(text.size() > kLongestLine ? text.substr(0, kLongestLine) + "..." : text);
}

}  // namespace

LastWords last_words_in(const std::vector<JournalLine>& lines) {
  const auto end = std::find_if(lines.rbegin(), lines.rend(), [](const JournalLine& line) { return line.ends_run; });
  std::vector<std::string_view> own;
  LastWords last{""};
  for (const JournalLine& line : lines) {
    const bool is_of_another_run = end != lines.rend() && !line.run.empty() && line.run != end->run;
    if (is_of_another_run || line.is_routine || is_remark_on_environment(line) || trim(line.text).empty()) continue;
    if (line.is_systemds) {
      last.ending.push_back(shareable(line.text));
    } else {
      own.emplace_back(line.text);
    }
  }
  if (last.ending.size() > kMostEndingLines)
    last.ending.erase(last.ending.begin(), last.ending.end() - kMostEndingLines);

  auto fatal = std::find_if(own.rbegin(), own.rend(), is_fatal);
  // What a process was saying when it was killed is not the reason.
  const auto tells_of_kill = [](const std::string& line) {
    return has_part(line, "code=killed") || has_part(line, "code=dumped");
  };
  if (fatal == own.rend() && std::ranges::none_of(last.ending, tells_of_kill)) fatal = own.rbegin();
  if (fatal != own.rend()) {
    last.fatal = shareable(message_in(*fatal, {fatal.base(), own.end()}));
  } else if (!last.ending.empty()) {
    last.fatal = std::move(last.ending.front());
    last.ending.erase(last.ending.begin());
  }
  return last;
}

}  // namespace coreward
