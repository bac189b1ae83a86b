#include "agent/config/containerd_config.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>
#include <strings.h>

#include "agent/config/read_toml.h"
#include "agent/config/spelling.h"

namespace coreward {
namespace {

// The name of the CRI plugin's table in files of version 1, 2, and 3 or later.
constexpr std::array<std::string_view, 3> kCriTables{"cri", "io.containerd.grpc.v1.cri",
                                                     "io.containerd.cri.v1.runtime"};
constexpr const char* kIgnored = "runtime-ignores-setting";

struct ContainerdFile {
  std::string name;  // printable
  TreeNode document;

  std::optional<int> version() const { return parse_integer<int>(document.text_at({"version"})); }
};

// containerd matches the keys of its structures in any case.
const TreeNode* child_in_any_case(const TreeNode* table, const char* key) {
  if (table == nullptr) return nullptr;
  const auto found = std::find_if(table->children.begin(), table->children.end(),
                                  [&](const TreeNode& child) { return ::strcasecmp(child.key.c_str(), key) == 0; });
  return found == table->children.end() ? nullptr : &*found;
}

// The file and its imports, in the order in which containerd merges them.
Result<std::vector<ContainerdFile>> read_with_imports(ConfigFiles& files, const std::string& config) {
  std::vector<ContainerdFile> found;
  std::vector<std::string> queue{config};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const std::optional<TextFile> file = TRY(files.read_if_present(queue[next]));
    if (!file) continue;
    TreeNode document = TRY(read_toml(file->text, file->name()));
    found.push_back({file->name(), std::move(document)});
    const TreeNode* const imports = found.back().document.find({"imports"});
    if (imports == nullptr) continue;
    const Failure too_many =
        bad_input(fmt::format("{}:{}: imports: there are more than the limit of {} files; merge some", file->name(),
                              imports->line, ConfigFiles::kMostDropIns));
    if (imports->children.size() > ConfigFiles::kMostDropIns) return too_many;
    for (const TreeNode& pattern : imports->children) {
      const std::vector<std::string> paths = TRY(files.glob(path_from(folder_of(file->path), pattern.text)));
      for (const std::string& path : paths) {
        if (std::find(queue.begin(), queue.end(), path) == queue.end()) queue.push_back(path);
      }
      if (queue.size() > ConfigFiles::kMostDropIns) return too_many;
    }
  }
  return found;
}

// By the file's version, which containerd 1 would refuse, or else by dpkg. Nothing if neither tells.
std::optional<int> major_version(const Root& root, const ContainerdFile& main, bool is_hosts) {
  constexpr std::size_t kLargestDatabase = std::size_t{64} << 20;
  if (main.version() >= 3) return 2;
  const Result<std::string> database = is_hosts ? root.read("/var/lib/dpkg/status", kLargestDatabase) : std::string();
  if (!database) return std::nullopt;
  const std::string lines = "\n" + *database + "\n\n";
  for (const char* const package : {"\nPackage: containerd\n", "\nPackage: containerd.io\n"}) {
    const std::size_t start = lines.find(package);
    if (start == std::string::npos) continue;
    const std::string_view entry = std::string_view(lines).substr(start, lines.find("\n\n", start) - start);
    const std::size_t version = entry.find("\nVersion: ");
    if (version == std::string_view::npos || entry.find(" ok installed") == std::string_view::npos) continue;
    const std::string_view number = split(entry.substr(version + 10), '.').front();
    // A version may start with an epoch and a colon.
    return parse_integer<int>(split(number, ':').back());
  }
  return std::nullopt;
}

// What the files say of the runtimes, laid over one another.
class Runtimes {
 public:
  Runtimes(std::optional<int> major, int version, Warnings& warnings)
      : major_(major), version_(version), warnings_(warnings) {}

  Result<void> merge(const ContainerdFile& file) {
    // containerd 1 keeps one version for all files, and containerd 2 migrates each from its own.
    const int version = major_ == 2 ? file.version().value_or(1) : version_;
    for (std::size_t index = 0; index < kCriTables.size(); ++index) {
      const TreeNode* const table = file.document.find({"plugins", kCriTables.at(index)});
      if (table == nullptr) continue;
      if (is_read(static_cast<int>(index) + 1, version)) {
        TRY(merge_table(*table, file.name));
      } else if (child_in_any_case(child_in_any_case(table, "containerd"), "runtimes") != nullptr) {
        warnings_.push_back(
            {kIgnored, fmt::format("{}:{}: containerd ignores the runtimes under {} in a file of version {}; "
                                   "name the table {}, or set the version at the top",
                                   file.name, table->line, in_quotes(kCriTables.at(index)), version,
                                   in_quotes(kCriTables.at(static_cast<std::size_t>(std::clamp(version, 1, 3)) - 1)))});
      }
    }
    return {};
  }

  MaybeSetting<CgroupDriver> driver() { return drivers_[default_name_]; }

 private:
  // containerd 2 renames an older file's tables, and so reads those that have a newer name already.
  bool is_read(int table_version, int file_version) const {
    return table_version == std::min(file_version, 3) || (table_version > file_version && major_ != 1);
  }

  Result<void> merge_table(const TreeNode& table, const std::string& file) {
    const TreeNode* const containerd = child_in_any_case(&table, "containerd");
    // In containerd 1 a later file's table replaces the earlier one whole.
    if (major_ == 1) {
      warn_of_replacement(table, file);
      drivers_.clear();
      default_name_ = "runc";
    }
    if (const TreeNode* const name = child_in_any_case(containerd, "default_runtime_name")) default_name_ = name->text;
    const TreeNode* const runtimes = child_in_any_case(containerd, "runtimes");
    if (runtimes == nullptr) return {};
    for (const TreeNode& runtime : runtimes->children) {
      const TreeNode* const value = child_in_any_case(child_in_any_case(&runtime, "options"), "SystemdCgroup");
      if (value == nullptr) continue;
      const std::string origin = fmt::format("{}:{}: SystemdCgroup", file, value->line);
      const bool systemd = TRY(blame(origin, parse_boolean(value->text)));
      drivers_[runtime.key] = {systemd ? CgroupDriver::kSystemd : CgroupDriver::kCgroupfs, origin};
    }
    return {};
  }

  void warn_of_replacement(const TreeNode& table, const std::string& file) {
    const MaybeSetting<CgroupDriver> earlier = driver();
    if (!earlier || table.find({"containerd", "runtimes"}) != nullptr) return;
    warnings_.push_back(
        {kIgnored, fmt::format("{}:{}: in containerd 1 this table replaces the earlier one whole, so {} is "
                               "lost; repeat the runtimes here",
                               file, table.line, earlier->origin)});
  }

  std::optional<int> major_;
  int version_;
  Warnings& warnings_;
  std::string default_name_ = "runc";
  std::map<std::string, MaybeSetting<CgroupDriver>> drivers_;
};

}  // namespace

Result<MaybeSetting<CgroupDriver>> containerd_driver(ConfigFiles& files, const std::string& config,
                                                     Warnings& warnings) {
  const std::vector<ContainerdFile> found = TRY(read_with_imports(files, config));
  if (found.empty()) return std::nullopt;
  const ContainerdFile& main = found.front();
  const auto driver_for = [&](std::optional<int> major, Warnings& said) -> Result<MaybeSetting<CgroupDriver>> {
    int version = 1;
    for (const ContainerdFile& file : found) version = file.version().value_or(version);
    Runtimes runtimes(major, version, said);
    for (const ContainerdFile& file : found) TRY(runtimes.merge(file));
    if (runtimes.driver() || major != 2) return runtimes.driver();
    return Setting<CgroupDriver>{CgroupDriver::kCgroupfs, main.name + " has no SystemdCgroup"};
  };
  // dpkg's database is large, so it is read only where the two versions would differ.
  Warnings unheeded;
  const MaybeSetting<CgroupDriver> under_first = TRY(driver_for(1, unheeded));
  const bool versions_agree = under_first == TRY(driver_for(2, unheeded));
  return driver_for(versions_agree && main.version() < 3
                        ? std::nullopt
                        : major_version(files.root(), main, config == kContainerdConfig),
                    warnings);
}

}  // namespace coreward
