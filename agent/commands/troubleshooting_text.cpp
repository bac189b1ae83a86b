#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "agent/commands/reports.h"
#include "agent/commands/terminal.h"
#include "agent/inputs/formats/exposition.h"
#include "agent/inputs/formats/spelling.h"

namespace coreward {
namespace {

// The summary is printed first, because node-problem-detector keeps only the beginning of the output.
std::string headline_of(const Diagnosis& diagnosis) {
  const auto checks = [&](std::string_view result) {
    return std::ranges::count(diagnosis.checks, result, &Diagnosis::Outcome::result);
  };
  std::vector<std::string> ids;
  std::vector<std::string> ignored;
  for (const Diagnostic& finding : diagnosis.findings) {
    std::vector<std::string>& list = diagnosis.is_ignored(finding) ? ignored : ids;
    if (finding.severity != Severity::kInfo && !is_among(list, finding.id)) list.push_back(finding.id);
  }
  const auto not_checked = checks("not-checked");
  const auto not_applicable = checks("not-applicable");
  const auto informing = checks("found") - std::ssize(ids) - std::ssize(ignored);
  return fmt::format("{}. {} of {} checks passed{}{}{}.{}",
                     ids.empty() ? "No fault found" : "Found " + comma_separated(ids), checks("passed"),
                     diagnosis.checks.size(), informing == 0 ? "" : fmt::format(", {} gave information", informing),
                     not_applicable == 0 ? "" : fmt::format(", {} had nothing to check", not_applicable),
                     not_checked == 0 ? "" : fmt::format(", and {} could not look", not_checked),
                     ignored.empty() ? "" : " Ignored: " + comma_separated(ignored) + ".");
}

void add_folded(const Finding& finding, Table& table) {
  table.line(fmt::format("  {}: {} [{}]", finding.is_obstacle ? "Cause" : "Effect", finding.message, finding.id));
  for (const std::string& line : finding.evidence) table.line("    - " + line);
}

std::string text_of(const Explanation::Field& field) {
  const std::string* text = std::get_if<std::string>(&field.value);
  return text == nullptr ? std::to_string(std::get<std::int64_t>(field.value)) : text->empty() ? "-" : *text;
}

std::string heading_of(const Explanation::Field& field) {
  std::string heading = field.key;
  std::ranges::replace(heading, '_', ' ');
  return heading;
}

void add_answer(const Explanation::Answer& answer, Table& table) {
  const std::string_view verdict = answer.verdict;
  const char* const verb = verdict == "yes"      ? "is"
                           : verdict == "no"     ? "is not"
                           : verdict == "partly" ? "is only partly"
                                                 : "may or may not be";
  table.line(fmt::format("{} {} {}: {}.", answer.label, verb, answer.question, answer.why), Colour::kBold);
  if (!answer.remedy.empty()) table.line(fmt::format("  Fix: {}.", answer.remedy), Colour::kGreen);
}

}  // namespace

std::string as_text(const Diagnosis& diagnosis) {
  Table table;
  table.line(headline_of(diagnosis), Colour::kBold);
  const std::vector<Finding>& findings = diagnosis.findings;
  for (auto next = findings.begin(); next != findings.end();) {
    const Finding& finding = *next++;
    table.line("");
    if (diagnosis.is_ignored(finding)) {
      table.line(fmt::format("ignored: {}", finding.id), Colour::kDim);
      table.line("  " + finding.message, Colour::kDim);
      continue;
    }
    table.line(fmt::format("{}: {}", name_of(finding.severity), finding.id),
               finding.severity == Severity::kError     ? Colour::kRed
               : finding.severity == Severity::kWarning ? Colour::kYellow
                                                        : Colour::kBold);
    table.line("  " + finding.message);
    for (const std::string& line : finding.evidence) table.line("  - " + line);
    for (; next != findings.end() && !next->folded_under.empty(); ++next) add_folded(*next, table);
    table.line("  Fix:");
    for (const std::string_view line : split(finding.fix, '\n'))
      table.line(fmt::format("    {}", line), line.starts_with('#') ? Colour::kDim : Colour::kGreen);
  }
  return table.str();
}

// A sample's labels must be unique, so findings of one kind are counted.
std::string as_prometheus(const Diagnosis& diagnosis) {
  std::map<std::pair<std::string, std::string_view>, int> findings;
  for (const Diagnostic& finding : diagnosis.findings)
    ++findings[{finding.id, diagnosis.is_ignored(finding) ? "ignored" : name_of(finding.severity)}];
  Exposition out;
  out.begin("finding", "The findings of coreward doctor.");
  for (const auto& [key, count] : findings) out.sample({{"id", key.first}, {"severity", key.second}}, count);
  out.begin("doctor_checks", "The checks of coreward doctor, by their result.");
  for (const std::string_view result : {"passed", "found", "not-checked", "not-applicable"})
    out.sample({{"result", result}}, std::ranges::count(diagnosis.checks, result, &Diagnosis::Outcome::result));
  return out.text();
}

std::string as_text(const Explanation& explanation) {
  Table summary;
  for (const Explanation::Answer& answer : explanation.answers) add_answer(answer, summary);
  if (!explanation.answers.empty()) summary.line("");
  for (const Explanation::Field& field : explanation.summary)
    summary.row({{heading_of(field), Colour::kDim}, text_of(field)});
  std::string text = summary.str();
  for (const Explanation::Section& section : explanation.sections) {
    if (section.rows.empty()) continue;
    Table table;
    table.line("");
    table.line(section.title, Colour::kBold);
    std::vector<Table::Cell> cells{""};
    for (const Explanation::Field& field : section.rows.front()) cells.emplace_back(heading_of(field), Colour::kDim);
    table.row(cells);
    for (const Explanation::Row& row : section.rows) {
      cells = {""};
      for (const Explanation::Field& field : row) cells.emplace_back(text_of(field));
      table.row(cells);
    }
    text += table.str();
  }
  return text;
}

std::string as_text(const SnapshotReport& report) {
  return fmt::format("Saved {} files and folders in {} ({}B). Unpack it into a folder, and give that to --root.\n",
                     report.entries, printable(report.file), human_bytes(report.bytes));
}

}  // namespace coreward
