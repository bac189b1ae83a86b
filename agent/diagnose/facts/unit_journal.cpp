#include "agent/diagnose/facts/unit_journal.h"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include <syslog.h>
#include <systemd/sd-id128.h>
#include <systemd/sd-journal.h>
#include <systemd/sd-messages.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

// A Go program that panics prints every goroutine.
constexpr std::size_t kMostJournalLines = 20'000;
constexpr std::size_t kLongestJournalField = 4096;

// sd-journal returns a negative error number.
Result<int> journal_result(int result) {
  if (result < 0) return system_failure("cannot read the journal", -result);
  return result;
}

// Empty if the entry lacks that field.
std::string journal_field(sd_journal* journal, const char* name) {
  const void* data = nullptr;
  std::size_t size = 0;
  if (sd_journal_get_data(journal, name, &data, &size) < 0) return "";
  const std::string_view field(static_cast<const char*>(data), size);
  return std::string(field.substr(field.find('=') + 1, kLongestJournalField));
}

JournalLine current_line(sd_journal* journal) {
  JournalLine line{journal_field(journal, "MESSAGE")};
  line.is_systemds = !journal_field(journal, "UNIT").empty();
  line.run = journal_field(journal, line.is_systemds ? "INVOCATION_ID" : "_SYSTEMD_INVOCATION_ID");
  if (!line.is_systemds) return line;
  const std::string id = journal_field(journal, "MESSAGE_ID");
  line.ends_run = id == SD_MESSAGE_UNIT_FAILURE_RESULT_STR || id == SD_MESSAGE_UNIT_SUCCESS_STR;
  line.is_routine = parse_integer<int>(journal_field(journal, "PRIORITY")).value_or(LOG_INFO) > LOG_NOTICE ||
                    id == SD_MESSAGE_UNIT_RESOURCES_STR;
  return line;
}

}  // namespace

Result<std::vector<JournalLine>> read_unit_journal(const std::string& unit) {
  sd_journal* journal = nullptr;
  TRY(journal_result(sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM)));
  const std::unique_ptr<sd_journal, decltype(&sd_journal_close)> closer(journal, sd_journal_close);
  sd_id128_t boot{};
  TRY(journal_result(sd_id128_get_boot(&boot)));
  std::array<char, SD_ID128_STRING_MAX> boot_id{};
  const auto match = [&](const std::string& field) {
    return journal_result(sd_journal_add_match(journal, field.c_str(), 0));
  };
  TRY(match("_SYSTEMD_UNIT=" + unit));
  TRY(journal_result(sd_journal_add_disjunction(journal)));
  // Anybody can log with the field UNIT. systemd's own child, which reports a failed exec, has another pid than 1.
  TRY(match("UNIT=" + unit));
  TRY(match("_UID=0"));
  TRY(journal_result(sd_journal_add_conjunction(journal)));
  TRY(match(std::string("_BOOT_ID=") + sd_id128_to_string(boot, boot_id.data())));
  TRY(journal_result(sd_journal_seek_tail(journal)));

  std::vector<JournalLine> lines;
  std::optional<std::string> last_run;
  while (lines.size() < kMostJournalLines && TRY(journal_result(sd_journal_previous(journal))) > 0) {
    JournalLine line = current_line(journal);
    if (line.ends_run && last_run && line.run != *last_run) break;
    if (line.ends_run) last_run = line.run;
    lines.push_back(std::move(line));
  }
  std::ranges::reverse(lines);
  return lines;
}

}  // namespace coreward
