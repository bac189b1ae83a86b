#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/inputs/formats/plain_text.h"
#include "topology/base/error.h"
#include "topology/base/path.h"
#include "topology/base/root.h"

namespace coreward {

struct TextFile {
  std::string path;
  std::string text;  // normalised by plain_text
  bool is_under_root = true;

  // The path, for a message or an origin.
  std::string name() const;
};

// Files as they are about to be written, by path; one with no content is about to be removed.
using Drafts = std::map<std::string, std::optional<std::string>>;

// Reads the node's configuration files for one load, as plain text and within limits. Every failure counts as bad
// input. It records each path that it looks at, so that the service can watch them.
class ConfigFiles {
 public:
  static constexpr std::size_t kLargestFile = std::size_t{1} << 20;
  static constexpr std::size_t kMostDropIns = 256;
  static constexpr int kDeepestFolder = 8;

  explicit ConfigFiles(Root root, Drafts drafts = {}) : root_(std::move(root)), drafts_(std::move(drafts)) {}

  const Root& root() const { return root_; }
  bool exists(const std::string& path);
  Result<TextFile> read(const std::string& path);
  Result<std::optional<TextFile>> read_if_present(const std::string& path);
  // A main file and then its drop-ins, leaving out any that do not exist.
  Result<std::vector<TextFile>> read_with_drop_ins(const std::string& main, std::vector<std::string> drop_ins);
  // Reads as systemd does: a link to /dev/null counts as an empty file.
  Result<std::optional<TextFile>> read_maskable(const std::string& path,
                                                TrailingBlanks blanks = TrailingBlanks::kRemove);
  // Reads the file that `option` names on the command line. An absolute path is looked up under the root first; any
  // other is a file of this machine.
  Result<TextFile> read_named(const std::string& path, std::string_view option);

  // The paths that match, in name order. Only the last part of the pattern may have wildcards.
  Result<std::vector<std::string>> glob(const std::string& pattern);
  // The files at any depth whose names end in `suffix`, each folder in name order. None if the folder is absent.
  Result<std::vector<std::string>> walk(const std::string& folder, std::string_view suffix, int depth = 0);

  const std::vector<std::string>& consulted() const { return consulted_; }

 private:
  void consult(const std::string& path);
  Result<std::vector<DirectoryEntry>> list(const std::string& folder);

  Root root_;
  Drafts drafts_;
  std::vector<std::string> consulted_;
};

}  // namespace coreward
