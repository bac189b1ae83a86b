#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "topology/base/descriptor.h"
#include "topology/base/error.h"

namespace coreward {

struct DirectoryEntry {
  std::string name;
  bool is_directory = false;  // false for a link to one
};

// Each path that was found, with a file's content; a folder has none.
using Recording = std::map<std::string, std::optional<std::string>>;

// Files that are on no disk, such as those of the kernel that the tests simulate.
class FileTree {
 public:
  virtual ~FileTree() = default;
  virtual Result<std::string> read(const std::string& path) const = 0;
  // In byte order of name.
  virtual Result<std::vector<DirectoryEntry>> list(const std::string& path) const = 0;
  virtual bool exists(const std::string& path) const = 0;
};

// The file system of a node: this machine's, or a capture in a folder. Every read goes through one.
// Paths are absolute, as the node would spell them. Neither ".." nor a link leads out of a capture.
class Root {
 public:
  static constexpr std::size_t kLargestFile = std::size_t{4} << 20;

  // This machine.
  Root() = default;
  explicit Root(const FileTree& tree) : tree_(&tree) {}
  static Result<Root> open(const std::string& directory);

  // The same root, noting in `recording` all that it finds. A file is then read only once, so that a capture made of
  // the recording agrees with itself.
  Root recorded_in(Recording& recording) const;

  bool is_live() const { return directory_ == nullptr && tree_ == nullptr; }
  bool is_capture() const { return directory_ != nullptr; }
  // The path as the user of the command would have to type it.
  std::string display(std::string_view path) const;

  // A regular file's bytes. Past `limit` the error number is EFBIG. Where given, `is_read_only` gets whether the
  // file's mode forbids its owner to write.
  Result<std::string> read(const std::string& path, std::size_t limit = kLargestFile,
                           bool* is_read_only = nullptr) const;
  // Nothing if the file does not exist; any other failure is an error.
  Result<std::optional<std::string>> read_if_present(const std::string& path, std::size_t limit = kLargestFile) const;
  // The trimmed text of a kernel attribute, or nothing if it cannot be read for any reason.
  std::optional<std::string> attribute(const std::string& path) const;
  // In byte order of name.
  Result<std::vector<DirectoryEntry>> list(const std::string& path) const;
  // None if the folder does not exist; any other failure is an error.
  Result<std::vector<DirectoryEntry>> list_if_present(const std::string& path) const;
  // The names of the directories in one.
  Result<std::vector<std::string>> list_folders(const std::string& path) const;
  // The same with none if it cannot be read, so only for where nothing follows from their absence.
  std::vector<std::string> subdirectories(const std::string& path) const {
    return list_folders(path).value_or(std::vector<std::string>());
  }
  Result<std::chrono::system_clock::time_point> modified(const std::string& path) const;
  bool exists(const std::string& path) const;
  // `flags` are those of open(2). It is not recorded, and a FileTree has nothing to open.
  Result<Descriptor> open_path(const std::string& path, int flags) const;

 private:
  Result<std::string> read_uncached(const std::string& path, std::size_t limit, bool* is_read_only) const;

  const FileTree* tree_ = nullptr;
  Recording* recording_ = nullptr;
  std::string name_;
  std::shared_ptr<const Descriptor> directory_;
};

// The bytes, or an error number, which is EFBIG past `limit`. A read of fewer than `last_read_below` bytes is the last.
tl::expected<std::string, int> read_to_end(const Descriptor& file, std::size_t limit, ssize_t last_read_below = 1);

// Whether a failed read means that there is no such file.
bool is_absent(const Error& error);

// The result of a read, with nothing in place of the error that the file does not exist.
template <class T>
Result<std::optional<T>> if_present(Result<T> result) {
  if (result) return std::optional<T>(*std::move(result));
  if (is_absent(result.error())) return std::optional<T>();
  return Failure(std::move(result.error()));
}

}  // namespace coreward
