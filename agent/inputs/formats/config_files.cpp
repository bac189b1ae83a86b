#include "agent/inputs/formats/config_files.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include <fmt/core.h>
#include <fnmatch.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

Error with_advice(Error error) {
  error.fault = Fault::kInput;
  error.message += error.error_number == EACCES  ? "; run as root, or as a user who may read it"
                   : error.error_number == EFBIG ? "; shorten it"
                                                 : "; correct the path or the file";
  return error;
}

Result<TextFile> read_whole_file(const Root& root, const std::string& path,
                                 TrailingBlanks blanks = TrailingBlanks::kRemove) {
  const std::string bytes = TRY(root.read(path, ConfigFiles::kLargestFile).map_error(with_advice));
  std::string text = TRY(plain_text(bytes, printable(path), blanks));
  return TextFile{.path = path, .text = std::move(text)};
}

Failure too_many_files(const std::string& folder) {
  return bad_input(fmt::format("{}: it holds more than the limit of {} configuration files; merge some",
                               printable(folder), ConfigFiles::kMostDropIns));
}

}  // namespace

std::string TextFile::name() const { return printable(path); }

void ConfigFiles::consult(const std::string& path) {
  if (!is_among(consulted_, path)) consulted_.push_back(path);
}

bool ConfigFiles::exists(const std::string& path) {
  consult(path);
  // A path that cannot be examined counts as present, so that reading it reports the real error.
  const auto examined = root_.modified(path);
  return examined || !is_absent(examined.error());
}

Result<TextFile> ConfigFiles::read(const std::string& path) {
  consult(path);
  const auto draft = drafts_.find(path);
  if (draft == drafts_.end()) return read_whole_file(root_, path);
  if (!draft->second) return system_failure("cannot read " + printable(path), ENOENT);
  std::string text = TRY(plain_text(*draft->second, printable(path)));
  return TextFile{.path = path, .text = std::move(text)};
}

Result<std::optional<TextFile>> ConfigFiles::read_if_present(const std::string& path) { return if_present(read(path)); }

Result<std::vector<TextFile>> ConfigFiles::read_with_drop_ins(const std::string& main,
                                                              std::vector<std::string> drop_ins) {
  drop_ins.insert(drop_ins.begin(), main);
  std::vector<TextFile> found;
  for (const std::string& path : drop_ins) {
    if (std::optional<TextFile> file = TRY(read_if_present(path))) found.push_back(*std::move(file));
  }
  return found;
}

Result<std::optional<TextFile>> ConfigFiles::read_maskable(const std::string& path, TrailingBlanks blanks) {
  if (drafts_.contains(path)) return read_if_present(path);
  consult(path);
  // Root refuses what is not a regular file, such as /dev/null, with no error number.
  const Result<std::string> probe = root_.read(path, 0);
  if (!probe && probe.error().error_number == 0) return TextFile{.path = path, .text = ""};
  return if_present(read_whole_file(root_, path, blanks));
}

Result<TextFile> ConfigFiles::read_named(const std::string& path, std::string_view option) {
  const bool is_under_root = root_.is_live() || (path.starts_with('/') && exists(path));
  // The path is not normalised, because ".." after a symbolic link does not lead back to the folder before it.
  std::error_code ignored;
  Result<TextFile> file =
      is_under_root ? read(std::filesystem::current_path(ignored) / path) : read_whole_file(Root(), path);
  if (!file) return within(option, std::move(file.error()));
  file->is_under_root = is_under_root;
  return file;
}

Result<std::vector<DirectoryEntry>> ConfigFiles::list(const std::string& folder) {
  consult(folder);
  std::vector<DirectoryEntry> entries = TRY(root_.list_if_present(folder).map_error(with_advice));
  for (const auto& [path, content] : drafts_) {
    if (folder_of(path) != path_from("/", folder)) continue;
    const std::string name = file_name_of(path);
    std::erase_if(entries, [&](const DirectoryEntry& entry) { return entry.name == name; });
    if (content) entries.insert(std::ranges::upper_bound(entries, name, {}, &DirectoryEntry::name), {name});
  }
  return entries;
}

Result<std::vector<std::string>> ConfigFiles::glob(const std::string& pattern) {
  const std::string folder = folder_of(pattern);
  const std::string wanted = file_name_of(pattern);
  if (wanted.find_first_of("*?[") == std::string::npos) {
    return exists(pattern) ? std::vector{pattern} : std::vector<std::string>();
  }
  const std::vector<DirectoryEntry> entries = TRY(list(folder));
  std::vector<std::string> found;
  for (const DirectoryEntry& entry : entries) {
    if (entry.is_directory || ::fnmatch(wanted.c_str(), entry.name.c_str(), FNM_PERIOD) != 0) continue;
    found.push_back(path_from(folder, entry.name));
  }
  if (found.size() > kMostDropIns) return too_many_files(folder);
  return found;
}

Result<std::vector<std::string>> ConfigFiles::walk(const std::string& folder, std::string_view suffix, int depth) {
  if (depth > kDeepestFolder) {
    return bad_input(fmt::format("{}: it is deeper than the limit of {} folders; move its files up", printable(folder),
                                 kDeepestFolder));
  }
  const std::vector<DirectoryEntry> entries = TRY(list(folder));
  std::vector<std::string> found;
  for (const DirectoryEntry& entry : entries) {
    const std::string path = path_from(folder, entry.name);
    if (entry.is_directory) std::ranges::copy(TRY(walk(path, suffix, depth + 1)), std::back_inserter(found));
    if (!entry.is_directory && entry.name.ends_with(suffix)) found.push_back(path);
    if (found.size() > kMostDropIns) return too_many_files(folder);
  }
  return found;
}

}  // namespace coreward
