// Finds containerd's cgroup driver and NRI settings. Each release combines a file with its imports in another way:
// https://github.com/containerd/containerd/blob/main/cmd/containerd/server/config/config.go
#include <algorithm>
#include <array>
#include <iterator>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "agent/inputs/formats/service_unit.h"
#include "agent/inputs/kubelet/containerd_table.h"
#include "agent/inputs/kubelet/installed_version.h"
#include "agent/inputs/kubelet/runtime_driver.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using containerd::cri_table_name;
using containerd::CriTable;
using containerd::kIgnored;
using containerd::kNewestTable;
using containerd::Release;

constexpr const char* kContainerdConfig = "/etc/containerd/config.toml";
constexpr const char* kFirstVersionNote = " (containerd 1)";
constexpr const char* kAssumedNote = " (cgroupfs by default)";

struct ContainerdInstall {
  std::string config;
  std::string address{};  // from its command line
  bool is_host_install = false;
  bool may_be_packaged = false;
  bool runs_without_file = false;
};

struct ContainerdFile {
  std::string name;  // printable
  TreeNode document;

  // The parser of containerd 1 takes this key only in lower or upper case.
  std::optional<int> version(Release release) const {
    const TreeNode* const value = child_in_any_case(&document, "version");
    if (value == nullptr || (release == Release::k1 && value->key != "version" && value->key != "VERSION"))
      return std::nullopt;
    return parse_integer<int>(value->text);
  }
  Result<CriTable> cri_table(int named_as) const { return containerd::read_cri_table(document, name, named_as); }
};

// Unlike a shell's, Go's * also matches a leading dot.
Result<std::vector<std::string>> paths_matching(ConfigFiles& files, const std::string& pattern) {
  const std::string top = folder_of(pattern.substr(0, pattern.find('*') + 1));
  if (top == folder_of(pattern)) {
    std::vector<std::string> paths = TRY(files.glob(pattern));
    if (!file_name_of(pattern).starts_with('*')) return paths;
    const std::vector<std::string> hidden = TRY(files.glob(path_from(top, "." + file_name_of(pattern))));
    paths.insert(paths.end(), hidden.begin(), hidden.end());
    std::ranges::sort(paths);
    return paths;
  }
  const std::string name = file_name_of(pattern);
  std::vector<std::string> paths = TRY(files.walk(top, name.substr(name.find_last_of("*?]") + 1)));
  std::erase_if(paths, [&](const std::string& path) {
    return std::ranges::count(path, '/') != std::ranges::count(pattern, '/') || !fits_glob(path, pattern.c_str());
  });
  return paths;
}

// Reads the file and its imports, in the order in which containerd merges them.
Result<std::vector<ContainerdFile>> read_with_imports(ConfigFiles& files, const ContainerdInstall& install,
                                                      Diagnostics& warnings) {
  std::vector<ContainerdFile> found;
  std::vector<std::string> queue{install.config};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const std::optional<TextFile> file = TRY(files.read_if_present(queue[next]));
    if (!file && next > 0) {
      // k0s writes the file that its containerd imports at each start.
      warnings.push_back({install.is_host_install ? kRuntimeWillNotStart : "configuration",
                          fmt::format("{}: imports: {} does not exist, and containerd will not start "
                                      "without it; create it, or take it off the list",
                                      printable(install.config), in_quotes(queue[next]))});
    }
    if (!file) continue;
    TreeNode document = TRY(parse_runtime_file(*file, "containerd", warnings));
    found.push_back({file->name(), std::move(document)});
    const TreeNode* const imports = child_in_any_case(&found.back().document, "imports");
    if (imports == nullptr) continue;
    const Failure too_many =
        bad_input(fmt::format("{}:{}: imports: there are more than the limit of {} files; merge some", file->name(),
                              imports->line, ConfigFiles::kMostDropIns));
    if (imports->children.size() > ConfigFiles::kMostDropIns) return too_many;
    for (const TreeNode& entry : imports->children) {
      std::vector paths{path_from(folder_of(file->path), entry.text)};
      if (has_part(entry.text, '*')) paths = TRY(paths_matching(files, paths.front()));
      for (const std::string& path : paths) {
        if (!is_among(queue, path)) queue.push_back(path);
      }
      if (queue.size() > ConfigFiles::kMostDropIns) return too_many;
    }
  }
  return found;
}

// `version` is the one that containerd goes by, and `why` says where that comes from.
void warn_if_has_runtimes(const CriTable& table, int named_as, int version, const std::string& why,
                          Diagnostics& warnings) {
  if (!table.handlers) return;
  warnings.push_back({kIgnored, fmt::format("{}: containerd ignores the runtimes under {} {}; name the table {}, or "
                                            "set the table's version at the top of every file",
                                            table.place, in_quotes(cri_table_name(named_as)), why,
                                            in_quotes(cri_table_name(version)))});
}

std::string in_version(int version) { return fmt::format("in a file of version {}", version); }

std::optional<int> last_version(Release release, const std::vector<ContainerdFile>& files) {
  std::optional<int> last;
  for (const ContainerdFile& file : files) {
    if (const std::optional<int> version = file.version(release)) last = version;
  }
  return last;
}

// In containerd 1 the last version decides the table's name in all files, and a later table replaces an earlier one.
Result<CriTable> merge_as_1(const std::vector<ContainerdFile>& files, Diagnostics& warnings) {
  const int version = std::clamp(last_version(Release::k1, files).value_or(1), 1, kNewestTable);
  CriTable merged;
  for (const ContainerdFile& file : files) {
    for (int named_as = 1; named_as <= kNewestTable; ++named_as) {
      CriTable table = TRY(file.cri_table(named_as));
      if (named_as != version) warn_if_has_runtimes(table, named_as, version, in_version(version), warnings);
      if (named_as != version || table.place.empty()) continue;
      const MaybeSetting<CgroupDriver> earlier = merged.driver(Release::k1);
      merged = std::move(table);
      if (!earlier || merged.driver(Release::k1)) continue;
      warnings.push_back({kIgnored, fmt::format("{}: in containerd 1 this table replaces the earlier one whole, so {} "
                                                "is lost; repeat the runtimes here",
                                                merged.place, earlier->origin)});
    }
  }
  return merged;
}

// containerd 2 renames the table in a file of version 1, and otherwise looks only for the two later names.
Result<CriTable> read_older_table(const ContainerdFile& file, Diagnostics& warnings) {
  const int version = file.version(Release::k2_0).value_or(1);
  CriTable table = TRY(file.cri_table(2));
  const CriTable oldest = TRY(file.cri_table(1));
  if (version <= 1) table.merge(oldest);
  if (version > 1) warn_if_has_runtimes(oldest, 1, version, in_version(version), warnings);
  return table;
}

// containerd 2.0 merges the files first, and then converts the result if the last version above 1 is 2.
Result<CriTable> merge_as_2_0(const std::vector<ContainerdFile>& files, Diagnostics& warnings) {
  CriTable older;
  CriTable newest;
  int version = kNewestTable;
  std::string why = "unless a file has version 2";
  for (const ContainerdFile& file : files) {
    older.merge(TRY(read_older_table(file, warnings)));
    newest.merge(TRY(file.cri_table(kNewestTable)));
    if (file.version(Release::k2_0) <= 1) continue;
    version = *file.version(Release::k2_0);
    why = fmt::format("since {} has version {}", file.name, version);
  }
  if (version < kNewestTable) newest.convert(older, warnings);
  if (version >= kNewestTable) warn_if_has_runtimes(older, 2, version, why, warnings);
  return newest;
}

// containerd 2.3 converts each file by its own version, and then merges them.
Result<CriTable> merge_as_2_3(const std::vector<ContainerdFile>& files, Diagnostics& warnings) {
  CriTable merged;
  for (const ContainerdFile& file : files) {
    const int version = file.version(Release::k2_3).value_or(1);
    const CriTable older = TRY(read_older_table(file, warnings));
    CriTable newest = TRY(file.cri_table(kNewestTable));
    if (version < kNewestTable) newest.convert(older, warnings);
    if (version >= kNewestTable) warn_if_has_runtimes(older, 2, version, in_version(version), warnings);
    merged.merge(newest);
  }
  return merged;
}

// The version of the containerd that dpkg has installed. Empty if it has none.
std::string packaged_containerd(const Root& root) {
  return packaged_version(root, std::array{"containerd", "containerd.io", "moby-containerd"}).value_or("");
}

std::optional<Release> release_of(const std::string& version) {
  const std::vector<std::string_view> numbers = split(version, '.');
  const std::optional<int> major = parse_integer<int>(numbers.front());
  if (!major || numbers.size() < 2) return std::nullopt;
  if (*major < 2) return Release::k1;
  return *major == 2 && parse_integer<int>(numbers[1]) < 3 ? Release::k2_0 : Release::k2_3;
}

// Of the files, for a release before the latest.
int newest_version_of(Release release) { return release == Release::k1 ? 2 : 3; }

// The driver that one release of containerd takes from the files.
struct Reading {
  Release release;
  MaybeSetting<CgroupDriver> driver{};
  Diagnostics warnings{};
  Diagnostics faults{};
  Diagnostics obsolete_keys{};
  containerd::RegistryKeys registry{};

  bool is_systemd() const { return driver && driver->value == CgroupDriver::kSystemd; }
};

// Reads the files as each release would, oldest first. A release that refuses their version is left out.
Result<std::vector<Reading>> readings_of(const std::vector<ContainerdFile>& found, const RuntimeClient& kubelet) {
  std::vector<Reading> readings;
  for (const Release release : {Release::k1, Release::k2_0, Release::k2_3}) {
    if (release != Release::k2_3 && last_version(release, found) > newest_version_of(release)) continue;
    const auto merge = release == Release::k1 ? merge_as_1 : release == Release::k2_0 ? merge_as_2_0 : merge_as_2_3;
    Reading& reading = readings.emplace_back(Reading{release});
    const CriTable table = TRY(merge(found, reading.warnings));
    reading.driver = table.driver(release);
    reading.faults = containerd::faults_in(table, release, kubelet);
    reading.registry = table.registry;
    if (release == Release::k1) reading.obsolete_keys = containerd::obsolete_keys_in(table);
    for (const ContainerdFile& file : found) {
      if ((release == Release::k1 ? last_version(release, found) : file.version(release)) < 2) continue;
      const Diagnostics short_names = containerd::short_plugin_names(file.document, file.name, release);
      std::ranges::copy(short_names, std::back_inserter(reading.faults));
      const Diagnostics in_every_release = containerd::short_plugin_names(file.document, file.name, Release::k2_0);
      for (const Diagnostic& fault : short_names) {
        if (!is_among(in_every_release, fault)) reading.obsolete_keys.push_back({kIgnored, fault.message});
      }
    }
  }
  return readings;
}

// A fault counts only if every release that may be installed has it.
void add_faults(const std::vector<ContainerdFile>& found, const std::vector<Reading>& readings, Diagnostics& warnings) {
  for (const ContainerdFile& file : found)
    std::ranges::move(containerd::disabled_cri_plugins(file.document, file.name), std::back_inserter(warnings));
  std::ranges::copy_if(readings.front().faults, std::back_inserter(warnings), [&](const Diagnostic& fault) {
    return std::ranges::all_of(readings, [&](const Reading& reading) { return is_among(reading.faults, fault); });
  });
  if (readings.size() > 1) std::ranges::copy(readings.front().obsolete_keys, std::back_inserter(warnings));
}

// Whether the endpoint is this containerd's socket. A node may run one containerd for Docker and another for its pods.
bool serves(const ContainerdInstall& install, const std::vector<ContainerdFile>& found, std::string_view endpoint) {
  std::string address = "/run/containerd/containerd.sock";
  for (const ContainerdFile& file : found) {
    for (const TreeNode* const server :
         {child_in_any_case(&file.document, "grpc"), file.document.find({"plugins", "io.containerd.server.v1.grpc"})}) {
      const TreeNode* const named = child_in_any_case(server, "address");
      if (named != nullptr && !named->text.empty()) address = named->text;
    }
  }
  const auto socket_of = [](std::string_view text) {
    const std::string path = path_from("/", std::string(text.substr(text.starts_with("unix:") ? 5 : 0)));
    return path.substr(path.starts_with("/var/run/") ? 4 : 0);
  };
  return endpoint.empty() || socket_of(endpoint) == socket_of(install.address.empty() ? address : install.address);
}

// Keeps only the reading of the release that dpkg has installed, if there is one.
void narrow_to_package(const Root& root, const std::vector<ContainerdFile>& found, std::vector<Reading>& readings,
                       Diagnostics& warnings) {
  const std::string version = packaged_containerd(root);
  const std::optional<Release> release = release_of(version);
  if (!release) return;
  const auto packaged = std::ranges::find(readings, *release, &Reading::release);
  if (packaged != readings.end()) {
    std::ranges::move(containerd::faults_of_package(packaged->registry, version), std::back_inserter(warnings));
    readings = std::vector{*packaged};
    return;
  }
  for (const ContainerdFile& file : found) {
    if (file.version(*release) <= newest_version_of(*release)) continue;
    warnings.push_back(
        {kRuntimeWillNotStart,
         fmt::format("{}: containerd {} does not start with a file of version {}, so the kubelet cannot "
                     "start; upgrade containerd, or write the file as version {}",
                     file.name, printable(version), *file.version(*release), newest_version_of(*release))});
  }
}

Result<MaybeSetting<CgroupDriver>> containerd_driver(ConfigFiles& files, const ContainerdInstall& install,
                                                     const RuntimeClient& kubelet, Diagnostics& warnings) {
  Diagnostics of_files;
  const Result<std::vector<ContainerdFile>> read = read_with_imports(files, install, of_files);
  const std::vector<ContainerdFile> none;
  const std::vector<ContainerdFile>& found = read ? *read : none;
  const bool is_kubelets = !install.is_host_install || serves(install, found, kubelet.endpoint);
  if (is_kubelets) std::ranges::move(of_files, std::back_inserter(warnings));
  if (!read) return Failure(read.error());
  if (!is_kubelets || (found.empty() && !install.runs_without_file)) return std::nullopt;
  std::vector<Reading> readings = TRY(readings_of(found, kubelet));
  const auto is_in_doubt = [&](const Reading& reading) {
    return !reading.driver || !reading.warnings.empty() || !reading.faults.empty() ||
           !reading.registry.mirrors.empty() || reading.driver != readings.front().driver ||
           (kubelet.driver && reading.driver != kubelet.driver);
  };
  // dpkg's database is large, so it is read only where the release matters.
  if (install.may_be_packaged &&
      (readings.front().release != Release::k1 || std::ranges::any_of(readings, is_in_doubt)))
    narrow_to_package(files.root(), found, readings, warnings);
  add_faults(found, readings, warnings);

  const std::string name = printable(install.config);
  const Reading& oldest = readings.front();
  if (std::ranges::count(readings, oldest.is_systemd(), &Reading::is_systemd) < std::ssize(readings)) {
    return bad_input(name +
                     ": the releases of containerd take different drivers from it, and nothing tells which this is; "
                     "give it and its imports the same version at the top, and repeat the runtimes in each import "
                     "that has their plugin's table");
  }
  if (std::ranges::none_of(readings, [](const Reading& reading) { return reading.warnings.empty(); }))
    warnings.insert(warnings.end(), oldest.warnings.begin(), oldest.warnings.end());
  const Setting<CgroupDriver> unset{CgroupDriver::kCgroupfs,
                                    name + (found.empty() ? " does not exist" : " has no SystemdCgroup")};
  if (oldest.release != Release::k1) return oldest.driver.value_or(unset);
  if (oldest.driver)
    return Setting<CgroupDriver>{oldest.driver->value,
                                 oldest.driver->origin + (readings.size() == 1 ? kFirstVersionNote : "")};
  if (found.empty()) return std::nullopt;
  return Setting<CgroupDriver>{unset.value, unset.origin + kAssumedNote};
}

Result<ContainerdInstall> find_host_install(ConfigFiles& files, bool is_in_use) {
  const ServiceUnit unit = TRY(read_service_unit(files, "containerd.service"));
  const std::vector<CommandWord> named = option_values(unit.command, {"--config", "-config", "-c"});
  const std::vector<CommandWord> address = option_values(unit.command, {"--address", "-address", "-a"});
  const std::string program = unit.command.empty() ? "" : unit.command.front().text;
  return ContainerdInstall{
      .config = named.empty() ? kContainerdConfig : path_from(unit.working_directory, named.back().text),
      .address = address.empty() ? "" : address.back().text,
      .is_host_install = true,
      .may_be_packaged = !program.starts_with("/usr/local/") && !program.starts_with("/opt/"),
      .runs_without_file = is_in_use && named.empty()};
}

// A file of ours that the main file would import, as by `imports = ["conf.d/*.toml"]`.
std::optional<std::string> imported_path(const ContainerdFile& main, const std::string& config) {
  const TreeNode* const imports = child_in_any_case(&main.document, "imports");
  if (imports == nullptr) return std::nullopt;
  std::optional<std::string> path;
  for (const TreeNode& entry : imports->children) {
    const std::string pattern = path_from(folder_of(config), entry.text);
    const std::string ours = path_from(folder_of(pattern), "zz-coreward.toml");
    if (!has_part(folder_of(pattern), '*') && has_part(pattern, '*') && fits_glob(ours, pattern.c_str())) path = ours;
  }
  return path;
}

}  // namespace

Result<MaybeSetting<CgroupDriver>> host_containerd_driver(ConfigFiles& files, bool is_in_use,
                                                          const RuntimeClient& kubelet, Diagnostics& warnings) {
  return containerd_driver(files, TRY(find_host_install(files, is_in_use)), kubelet, warnings);
}

Result<ContainerdNri> host_containerd_nri(ConfigFiles& files) {
  constexpr std::string_view kTable = "io.containerd.nri.v1.nri";
  const ContainerdInstall install = TRY(find_host_install(files, /*is_in_use=*/true));
  Diagnostics ignored;
  const std::vector<ContainerdFile> found = TRY(read_with_imports(files, install, ignored));
  const TreeNode* table = nullptr;
  for (const ContainerdFile& file : found) {
    if (const TreeNode* const later = file.document.find({"plugins", kTable})) table = later;
  }
  ContainerdNri nri;
  if (const TreeNode* const disable = child_in_any_case(table, "disable")) {
    nri.is_enabled = disable->text == "false";
  } else if (const auto release =
                 install.may_be_packaged ? release_of(packaged_containerd(files.root())) : std::nullopt) {
    nri.is_enabled = *release != Release::k1;
  }
  // A file of version 1 names its tables otherwise, and ours has to have the version of the others.
  const std::optional<int> version = last_version(Release::k2_0, found);
  const std::optional<std::string> path = version > 1 ? imported_path(found.front(), install.config) : std::nullopt;
  if (!path) return nri;
  std::string text =
      fmt::format("# From `coreward setup`.\nversion = {}\n[plugins.\"{}\"]\ndisable = false\n", *version, kTable);
  // In containerd 1 this table replaces the earlier one whole, so it repeats the other keys.
  for (const TreeNode& entry : table != nullptr ? table->children : std::vector<TreeNode>()) {
    if (!entry.is_scalar() || lower_case(entry.key) == "disable") continue;
    text += fmt::format("{} = {}\n", nlohmann::json(entry.key).dump(),
                        entry.kind == TreeNode::Kind::kQuoted ? nlohmann::json(entry.text).dump() : entry.text);
  }
  nri.drop_in = {*path, std::move(text)};
  return nri;
}

Result<MaybeSetting<CgroupDriver>> own_containerd_driver(ConfigFiles& files, const std::string& config,
                                                         const RuntimeClient& kubelet, Diagnostics& warnings) {
  return containerd_driver(files, {.config = config}, kubelet, warnings);
}

bool is_kept_from_kubelet(const Setting<CgroupDriver>& driver) { return driver.origin.ends_with(kFirstVersionNote); }

bool is_assumed(const Setting<CgroupDriver>& driver) { return driver.origin.ends_with(kAssumedNote); }

}  // namespace coreward
