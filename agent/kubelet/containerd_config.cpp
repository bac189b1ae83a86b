#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "agent/formats/read_toml.h"
#include "agent/formats/service_unit.h"
#include "agent/kubelet/runtime_driver.h"
#include "agent/kubelet/setting_names.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// The name of the CRI plugin's table in files of version 1, 2, and 3 or later.
constexpr std::array<std::string_view, 3> kCriTables{"cri", "io.containerd.grpc.v1.cri",
                                                     "io.containerd.cri.v1.runtime"};
constexpr const char* kIgnored = "runtime-ignores-setting";
constexpr const char* kContainerdConfig = "/etc/containerd/config.toml";
constexpr const char* kFirstVersionNote = " (containerd 1)";
constexpr const char* kAssumedNote = " (cgroupfs by default)";

struct ContainerdFile {
  std::string name;  // printable
  TreeNode document;

  // The parser of containerd 1 takes this key only in lower or upper case.
  std::optional<int> version(std::optional<int> major) const {
    const TreeNode* const value = child_in_any_case(&document, "version");
    if (value == nullptr || (major == 1 && value->key != "version" && value->key != "VERSION")) return std::nullopt;
    return parse_integer<int>(value->text);
  }
};

// The file and its imports, in the order in which containerd merges them:
// https://github.com/containerd/containerd/blob/main/cmd/containerd/server/config/config.go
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
        if (!is_among(queue, path)) queue.push_back(path);
      }
      if (queue.size() > ConfigFiles::kMostDropIns) return too_many;
    }
  }
  return found;
}

// The major version of the containerd that dpkg has installed, if any.
std::optional<int> packaged_major_version(const Root& root) {
  constexpr std::size_t kLargestDatabase = std::size_t{64} << 20;
  const Result<std::string> database = root.read("/var/lib/dpkg/status", kLargestDatabase);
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

// containerd's runtime handlers, merged from its files in order.
class Runtimes {
 public:
  Runtimes(std::optional<int> major, int version, Warnings& warnings)
      : major_(major), version_(version), warnings_(warnings) {}

  Result<void> merge(const ContainerdFile& file) {
    // containerd 1 keeps one version for all files, and containerd 2 migrates each from its own.
    const int version = major_ == 2 ? file.version(major_).value_or(1) : version_;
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

  // The driver of the default handler, or else of the first by name that has runc's options. Nothing if it sets none.
  MaybeSetting<CgroupDriver> driver() const {
    const auto decides = [&](const auto& entry) {
      const Handler& handler = entry.second;
      return handler.is_runc && (handler.has_options || major_ == 1);
    };
    auto found = handlers_.find(default_name_);
    if (found == handlers_.end() || !decides(*found)) found = std::ranges::find_if(handlers_, decides);
    return found == handlers_.end() ? std::nullopt : found->second.driver;
  }

 private:
  struct Handler {
    bool is_runc = true;
    bool has_options = false;
    MaybeSetting<CgroupDriver> driver;
  };

  static std::map<std::string, Handler> built_in() {
    return {{"runc", Handler{.is_runc = true, .has_options = true, .driver = std::nullopt}}};
  }

  // containerd 2 migrates an older file by renaming its tables, so it also reads those that already have a newer name.
  bool is_read(int table_version, int file_version) const {
    return table_version == std::min(file_version, 3) || (table_version > file_version && major_ != 1);
  }

  Result<void> merge_table(const TreeNode& table, const std::string& file) {
    const TreeNode* const containerd = child_in_any_case(&table, "containerd");
    // In containerd 1 a later file's table replaces the earlier one whole.
    if (major_ == 1) {
      warn_of_replacement(table, file);
      handlers_ = built_in();
      default_name_ = "runc";
    }
    if (const TreeNode* const name = child_in_any_case(containerd, "default_runtime_name")) default_name_ = name->text;
    const TreeNode* const runtimes = child_in_any_case(containerd, "runtimes");
    if (runtimes == nullptr) return {};
    for (const TreeNode& runtime : runtimes->children) {
      Handler& handler = handlers_[runtime.key];
      if (const TreeNode* const type = child_in_any_case(&runtime, "runtime_type"))
        handler.is_runc = type->text.find("runc") != std::string::npos;
      const TreeNode* const options = child_in_any_case(&runtime, "options");
      handler.has_options = handler.has_options || options != nullptr;
      const TreeNode* const value = child_in_any_case(options, "SystemdCgroup");
      if (value == nullptr) continue;
      const std::string origin = fmt::format("{}:{}: SystemdCgroup", file, value->line);
      const bool systemd = TRY(blame(origin, parse_boolean(value->text)));
      handler.driver = {systemd ? CgroupDriver::kSystemd : CgroupDriver::kCgroupfs, origin};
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
  std::map<std::string, Handler> handlers_ = built_in();
};

Result<MaybeSetting<CgroupDriver>> driver_under(std::optional<int> major, const std::vector<ContainerdFile>& found,
                                                Warnings& warnings) {
  int version = 1;
  for (const ContainerdFile& file : found) version = file.version(major).value_or(version);
  Runtimes runtimes(major, version, warnings);
  for (const ContainerdFile& file : found) TRY(runtimes.merge(file));
  return runtimes.driver();
}

struct ContainerdInstall {
  std::string config;
  bool is_host_install = false;
  bool may_be_packaged = false;
  bool runs_without_file = false;
};

Result<MaybeSetting<CgroupDriver>> containerd_driver(ConfigFiles& files, const ContainerdInstall& install,
                                                     const MaybeSetting<CgroupDriver>& kubelet_driver,
                                                     Warnings& warnings) {
  const std::vector<ContainerdFile> found = TRY(read_with_imports(files, install.config));
  if (found.empty() && !install.runs_without_file) return std::nullopt;
  Warnings discarded;
  const MaybeSetting<CgroupDriver> first = TRY(driver_under(1, found, discarded));
  const MaybeSetting<CgroupDriver> second = TRY(driver_under(2, found, discarded));
  std::optional<int> major;
  if (!found.empty() && found.front().version(2) >= 3) {
    major = 2;  // containerd 1 would refuse the file
  } else if (install.may_be_packaged && (!first || first != second || (kubelet_driver && first != kubelet_driver))) {
    // dpkg's database is large, so it is read only where the version matters.
    major = packaged_major_version(files.root());
  }
  TRY(driver_under(major, found, warnings));

  const std::string name = printable(install.config);
  const Setting<CgroupDriver> unset{CgroupDriver::kCgroupfs,
                                    name + (found.empty() ? " does not exist" : " has no SystemdCgroup")};
  if (major >= 2) return second.value_or(unset);
  if (!major && first.value_or(unset) != second.value_or(unset)) {
    return bad_input(name +
                     ": containerd 1 and 2 take different drivers from it, and nothing tells which this is; set the "
                     "version at the top, and repeat the runtimes in each import that has their plugin's table");
  }
  if (first) return Setting<CgroupDriver>{first->value, first->origin + (major ? kFirstVersionNote : "")};
  if (found.empty() || !install.is_host_install) return std::nullopt;
  return Setting<CgroupDriver>{unset.value, unset.origin + kAssumedNote};
}

}  // namespace

Result<MaybeSetting<CgroupDriver>> host_containerd_driver(ConfigFiles& files, bool is_in_use,
                                                          const MaybeSetting<CgroupDriver>& kubelet_driver,
                                                          Warnings& warnings) {
  const ServiceUnit unit = TRY(read_service_unit(files, "containerd.service"));
  const std::vector<CommandWord> named = option_values(unit.command, {"--config", "-config", "-c"});
  const std::string program = unit.command.empty() ? "" : unit.command.front().text;
  const ContainerdInstall install{
      .config = named.empty() ? kContainerdConfig : path_from(unit.working_directory, named.back().text),
      .is_host_install = true,
      .may_be_packaged = !program.starts_with("/usr/local/") && !program.starts_with("/opt/"),
      .runs_without_file = is_in_use && named.empty()};
  return containerd_driver(files, install, kubelet_driver, warnings);
}

Result<MaybeSetting<CgroupDriver>> own_containerd_driver(ConfigFiles& files, const std::string& config,
                                                         Warnings& warnings) {
  return containerd_driver(files, {.config = config}, std::nullopt, warnings);
}

bool is_kept_from_kubelet(const Setting<CgroupDriver>& driver) { return driver.origin.ends_with(kFirstVersionNote); }

bool is_assumed(const Setting<CgroupDriver>& driver) { return driver.origin.ends_with(kAssumedNote); }

}  // namespace coreward
