#include "agent/config/own_config.h"

#include <algorithm>
#include <functional>

#include <fmt/core.h>

#include "agent/config/list_items.h"
#include "agent/formats/read_toml.h"
#include "agent/formats/slips.h"
#include "agent/kubelet/setting_names.h"
#include "policy/placement/pod.h"
#include "policy/plausible_amount.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using Kind = TreeNode::Kind;
using Texts = std::vector<std::string>;

Result<std::string> read_text(const TreeNode& value) {
  if (value.kind != Kind::kQuoted) return bad_input("it must be text; write it in quotes");
  return value.text;
}

Result<Texts> read_texts(const TreeNode& value) {
  const auto is_text = [](const TreeNode& item) { return item.kind == Kind::kQuoted && !trim(item.text).empty(); };
  if (!value.is_list() || !std::ranges::all_of(value.children, is_text)) {
    return bad_input(R"(it must be a list of names; write it like ["a", "b"])");
  }
  Texts texts;
  for (const TreeNode& item : value.children) texts.emplace_back(trim(item.text));
  return texts;
}

// Empty text unsets what an earlier file set.
Result<std::optional<std::string>> read_name(const TreeNode& value) {
  const std::string text = TRY(read_text(value));
  if (trim(text).empty()) return std::optional<std::string>();
  return std::optional<std::string>(trim(text));
}

Result<std::optional<std::string>> read_path(const TreeNode& value) {
  std::optional<std::string> path = TRY(read_name(value));
  if (path && !path->starts_with('/')) return bad_input(in_quotes(*path) + " is relative; write the path from /");
  return path;
}

// The service overwrites this file as root. Requiring .prom keeps a typo from naming a file that matters.
Result<std::string> read_metrics_file(const TreeNode& value) {
  const std::optional<std::string> path = TRY(read_path(value));
  if (path && !path->ends_with(".prom")) {
    return bad_input(in_quotes(*path) + " would not be read by node_exporter; end the file's name in .prom");
  }
  return path.value_or("");
}

Result<std::optional<std::string>> read_socket_path(const TreeNode& value) {
  constexpr std::size_t kLongestSocketPath = 107;
  std::optional<std::string> path = TRY(read_path(value));
  if (path && (path->size() > kLongestSocketPath || path->ends_with('/') || printable(*path) != *path)) {
    return bad_input(fmt::format("{} cannot be a socket; name a file, in at most {} printable characters",
                                 in_quotes(*path), kLongestSocketPath));
  }
  return path;
}

Result<std::optional<CgroupDriver>> read_driver(const TreeNode& value) {
  const std::string name = TRY(read_text(value));
  if (name == "auto") return std::optional<CgroupDriver>();
  const Result<CgroupDriver> driver = value_spelled(kDriverNames, name);
  if (!driver) return bad_input(driver.error().message + ", auto");
  return std::optional(*driver);
}

Result<CpuSet> read_cpus(const TreeNode& value) {
  if (value.kind == Kind::kBare && parse_integer<unsigned>(value.text)) {
    return bad_input(fmt::format(
        "{0} could be an id or a count; write reserved = \"{0}\" for that CPU, or reserved_count = {0} for that many",
        value.text));
  }
  if (!value.is_list()) return CpuSet::parse(TRY(read_text(value)));
  CpuSet cpus;
  for (const TreeNode& item : value.children) {
    if (!item.is_scalar()) return bad_input("it must be a CPU list; write one like \"0-3,8\"");
    cpus |= TRY(CpuSet::parse(item.text));
  }
  return cpus;
}

Result<int> read_count(const TreeNode& value) {
  const std::optional<int> count = parse_integer<int>(trim(value.text));
  if (!count || *count < 1 || *count > kMaxCpus) {
    return bad_input(fmt::format("it must be a whole number from 1 to {}; write reserved = \"\" for none", kMaxCpus));
  }
  return *count;
}

Result<Quantity> read_amount(const TreeNode& value) {
  // Kubernetes reads a suffix alone as 0.
  if (value.text.find_first_of("0123456789") == std::string::npos) {
    return bad_input(R"(it must be a quantity; write one like 2, "500m" or "1Gi")");
  }
  return parse_amount(value.text);
}

Result<Quantity> read_memory(const TreeNode& value) {
  const Quantity bytes = TRY(read_amount(value));
  const bool is_fraction = value.kind == Kind::kBare && bytes != Quantity::whole(bytes.value());
  if (is_fraction || trim(value.text).ends_with('m')) {
    return bad_input(in_quotes(value.text) + R"( counts fractions of a byte; write a size like "100Mi" or "0.5Gi")");
  }
  if (lacks_its_unit(bytes)) {
    return bad_input(fmt::format(R"({} is only {}; write it with its unit, like "512Mi" or "1Gi")",
                                 in_quotes(value.text), counted(static_cast<std::size_t>(bytes.value()), "byte")));
  }
  return bytes;
}

Result<Quantity> read_pids(const TreeNode& value) {
  const Quantity count = TRY(read_amount(value));
  if (count != Quantity::whole(count.value())) {
    return bad_input(in_quotes(value.text) + " is not whole; write a number like 1000");
  }
  return count;
}

Result<std::set<Attribute>> read_limits(const TreeNode& value) {
  const Texts names = TRY(read_texts(value));
  std::set<Attribute> limits;
  for (const std::string& name : names) limits.insert(TRY(value_spelled(kEnforceNames, name)));
  return limits;
}

Result<bool> read_boolean(const TreeNode& value) {
  if (value.kind != Kind::kBare || (value.text != "true" && value.text != "false")) {
    return bad_input("it must be true or false, without quotes");
  }
  return value.text == "true";
}

// Follows IsExtendedResourceName:
// https://github.com/kubernetes/kubernetes/blob/master/pkg/apis/core/v1/helper/helpers.go
Result<std::string> read_resource(const TreeNode& value) {
  std::string name(trim(TRY(read_text(value))));
  const std::vector<std::string_view> parts = split(name, '/');
  if (parts.size() != 2 || parts[0].size() > 244 || !is_qualified_name(name) || parts[0].ends_with("kubernetes.io") ||
      name.starts_with("requests.")) {
    return bad_input(in_quotes(name) +
                     R"( is no resource name; write one like "example.com/isolcpus", outside kubernetes.io)");
  }
  return name;
}

// A list whose items must each pass `Check`.
template <Result<void> (*Check)(std::string_view)>
Result<Texts> read_checked(const TreeNode& value) {
  Texts items = TRY(read_texts(value));
  for (const std::string& item : items) TRY(Check(item));
  return items;
}

// As with systemctl, a name without a type is a service's.
Result<Texts> read_units(const TreeNode& value) {
  Texts units = TRY(read_texts(value));
  for (std::string& unit : units) {
    if (unit.find_first_of(" \t,;/") != std::string::npos)
      return bad_input(in_quotes(unit) + R"( is no unit's name; write them like ["ptp4l.service", "ovs-*.service"])");
    if (!unit.ends_with(".service") && !unit.ends_with(".scope") && !unit.ends_with(".slice") && !unit.ends_with('*'))
      unit += ".service";
  }
  return units;
}

Result<InitCpus> read_init_cpus(const TreeNode& value) { return value_spelled(kInitCpusNames, TRY(read_text(value))); }

Result<Alignment> read_alignment(const TreeNode& value) {
  return value_spelled(kAlignmentNames, TRY(read_text(value)));
}

Result<Housekeeping> read_housekeeping(const TreeNode& value) {
  return value_spelled(kHousekeepingNames, TRY(read_text(value)));
}

Result<std::set<QuietItem>> read_items(const TreeNode& value) {
  const Texts names = TRY(read_texts(value));
  std::set<QuietItem> items;
  for (const std::string& name : names) items.insert(TRY(value_spelled(kMoveNames, name)));
  return items;
}

Result<CpuOptions> read_cpu_options(const TreeNode& value) {
  const Texts names = TRY(read_texts(value));
  CpuOptions options;
  for (const std::string& name : names) options.*TRY(value_spelled(kCpuOptionNames, name)) = true;
  TRY(check_cpu_options(options));
  return options;
}

std::string shown(const std::string& text) { return text; }
std::string shown(const Texts& texts) { return comma_separated(texts); }
std::string shown(bool flag) { return flag ? "true" : "false"; }
std::string shown(InitCpus choice) { return std::string(spelling_of(kInitCpusNames, choice)); }
std::string shown(Alignment choice) { return std::string(spelling_of(kAlignmentNames, choice)); }
std::string shown(const CpuOptions& options) { return comma_separated(cpu_option_names(options)); }
std::string shown(int count) { return std::to_string(count); }
std::string shown(const CpuSet& cpus) { return cpus.str(); }
std::string shown(const Quantity& amount) { return amount.str(); }
std::string shown(CgroupDriver driver) { return std::string(name_of(driver)); }
std::string shown(const std::set<Attribute>& limits) {
  Texts names;
  for (const Attribute limit : limits) names.emplace_back(spelling_of(kEnforceNames, limit));
  return comma_separated(names);
}
std::string shown(Housekeeping choice) { return std::string(spelling_of(kHousekeepingNames, choice)); }
std::string shown(const std::set<QuietItem>& items) {
  Texts names;
  for (const QuietItem item : items) names.emplace_back(spelling_of(kMoveNames, item));
  return comma_separated(names);
}

std::set<QuietItem> every_item() {
  std::set<QuietItem> items;
  for (const auto& [name, item] : kMoveNames) items.insert(item);
  return items;
}

struct Key {
  std::string name;
  std::function<Result<void>(const TreeNode& value, const std::string& origin)> read;
  std::function<Setting<std::string>()> show;
};

// `read` gives a T, or an optional one if the key has a way to say "not set". `unset` shows a default that is the
// same on every node.
template <class T, class Read>
Key stored(const std::string& name, MaybeSetting<T>& place, Read read, const std::string& unset = "") {
  return {.name = name,
          .read = [&place, read](const TreeNode& node, const std::string& origin) -> Result<void> {
            std::optional<T> value = TRY(read(node));
            place.reset();
            if (value) place = Setting<T>{*std::move(value), origin};
            return {};
          },
          .show =
              [&place, unset] {
                return place ? Setting<std::string>{shown(place->value), place->origin} : Setting<std::string>{unset};
              }};
}

Key mode_key(Setting<Mode>& mode) {
  return {.name = "mode",
          .read = [&mode](const TreeNode& node, const std::string& origin) -> Result<void> {
            const std::string name = TRY(read_text(node));
            mode.value = TRY(value_spelled(kModeNames, name));
            mode.origin = origin;
            return {};
          },
          .show =
              [&mode] {
                return Setting<std::string>{std::string(spelling_of(kModeNames, mode.value)), mode.origin};
              }};
}

// Every key, bound to its place in `own`. A new key needs a line here and nothing else.
std::vector<Key> keys_of(OwnSettings& own) {
  std::vector<Key> keys{
      mode_key(own.mode),
      stored("kubelet.config", own.kubelet_config, read_path),
      stored("cpus.reserved", own.reserved_cpus, read_cpus),
      stored("cpus.reserved_count", own.reserved_count, read_count),
      stored("cpus.reserved_spread", own.reserved_spread, read_boolean, "false"),
      stored("cgroups.driver", own.driver, read_driver, "auto"),
      stored("cgroups.also_pin", own.also_pin, read_checked<check_cgroup_name>),
      stored("cgroups.leave_alone", own.leave_alone, read_units),
      stored("doctor.ignore", own.ignored_findings, read_checked<check_finding_id>),
      stored("metrics.textfile", own.metrics_file, read_metrics_file, kDefaultMetricsFile),
      stored("pods.placement", own.pods.placement, read_boolean, "false"),
      stored("pods.infra_namespaces", own.pods.infra_namespaces, read_checked<check_namespace>,
             shown(Texts(kDefaultInfraNamespaces.begin(), kDefaultInfraNamespaces.end()))),
      stored("pods.infra_labels", own.pods.infra_labels, read_checked<check_label>),
      stored("pods.management_namespaces", own.pods.management_namespaces, read_checked<check_namespace>),
      stored("pods.init_cpus", own.pods.init_cpus, read_init_cpus, shown(InitCpus::kRepack)),
      stored("pods.options", own.pods.options, read_cpu_options),
      stored("pods.align", own.pods.align, read_alignment, shown(Alignment::kPreferred)),
      stored("pods.keep_exclusive", own.pods.keep_exclusive, read_boolean, "true"),
      stored("pod_resources.socket", own.pod_resources_socket, read_socket_path),
      stored("isolated.exclusive", own.isolated.exclusive, read_boolean, "false"),
      stored("isolated.offer", own.isolated.offer, read_boolean, "false"),
      stored("isolated.resource", own.isolated.resource, read_resource, IsolatedSettings().resource_name()),
      stored("quiet.enable", own.quiet.enable, read_boolean, "false"),
      stored("quiet.move", own.quiet.move, read_items, shown(every_item())),
      stored("quiet.housekeeping", own.quiet.housekeeping, read_housekeeping, shown(Housekeeping::kAuto)),
      stored("quiet.keep_interrupts", own.quiet.keep_interrupts, read_checked<check_interrupt_pattern>),
      stored("quiet.tuning_namespaces", own.quiet.tuning_namespaces, read_checked<check_namespace>),
  };
  const auto add_reservation = [&](const std::string& table, OwnReservation& reservation) {
    keys.push_back(stored(table + ".cgroup", reservation.cgroup, read_name));
    keys.push_back(stored(table + ".cpu", reservation.amounts.cpu, read_amount));
    keys.push_back(stored(table + ".memory", reservation.amounts.memory, read_memory));
    keys.push_back(stored(table + ".pids", reservation.amounts.pids, read_pids));
    keys.push_back(stored(table + ".enforce", reservation.enforce, read_limits));
  };
  add_reservation("system_reserved", own.system_reserved);
  add_reservation("kube_reserved", own.kube_reserved);
  return keys;
}

// Of a list only the bad items are skipped.
void skip_bad_values(Key& key) {
  key.read = [read = key.read](const TreeNode& value, const std::string& origin) -> Result<void> {
    TreeNode good = value;
    std::erase_if(good.children, [&](const TreeNode& item) {
      TreeNode alone = value;
      alone.children = {item};
      return !read(alone, origin);
    });
    (void)read(good, origin);
    return {};
  };
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

// The known key to suggest for an unknown one. The right name in the wrong table counts as close too.
std::string_view nearest_name(const std::vector<Key>& keys, std::string_view unknown, bool is_table) {
  unknown = unknown.substr(0, 100);
  std::string_view nearest;
  std::size_t least = std::string::npos;
  for (const Key& key : keys) {
    const std::string_view known =
        std::string_view(key.name).substr(0, is_table ? key.name.find('.') : key.name.size());
    const std::size_t distance =
        std::min(edit_distance(unknown, known), 2 * edit_distance(last_part(unknown), last_part(known)) + 2);
    if (distance < least) {
      least = distance;
      nearest = known;
    }
  }
  return nearest;
}

Result<void> read_table(const TreeNode& table, const std::string& prefix, const std::string& file,
                        const std::vector<Key>& keys) {
  for (const TreeNode& value : table.children) {
    const std::string name = prefix + value.key;
    const std::string as_table = name + ".";
    const auto key = std::ranges::find(keys, name, &Key::name);
    std::optional<Slip> slip = slip_in_key(value);
    if (!slip && value.is_scalar()) slip = slip_in_value(value);
    if (slip) return bad_input(fmt::format("{}:{}: {}", file, slip->line, slip->message));
    if (key != keys.end()) {
      const std::string origin = fmt::format("{}:{}: {}", file, value.line, name);
      TRY(blame(origin, key->read(value, origin)));
    } else if (std::ranges::none_of(keys, [&](const Key& known) { return known.name.starts_with(as_table); })) {
      return bad_input(fmt::format("{}:{}: unknown key {}; the nearest known one is {}", file, value.line,
                                   in_quotes(name), nearest_name(keys, name, value.is_map() && prefix.empty())));
    } else if (value.is_map()) {
      TRY(read_table(value, as_table, file, keys));
    } else {
      return bad_input(fmt::format("{0}:{1}: {2}: it must be a table; write [{2}], and its keys below that", file,
                                   value.line, name));
    }
  }
  return {};
}

}  // namespace

Result<OwnSettings> parse_own_settings(const std::vector<TextFile>& files, BadValues bad_values) {
  OwnSettings own;
  std::vector<Key> keys = keys_of(own);
  if (bad_values == BadValues::kSkip) std::ranges::for_each(keys, skip_bad_values);
  for (const TextFile& file : files) {
    const TreeNode document = TRY(read_toml(file.text, file.name()));
    if (document.find({"cpus", "reserved"}) != nullptr) own.reserved_count.reset();
    if (document.find({"cpus", "reserved_count"}) != nullptr) own.reserved_cpus.reset();
    TRY(read_table(document, "", file.name(), keys));
    if (own.reserved_cpus && own.reserved_count) {
      return bad_input(own.reserved_count->origin + ": cpus.reserved is set too; keep one of them");
    }
  }
  for (const MaybeSetting<bool>& use : {own.isolated.offer, own.isolated.exclusive}) {
    if (use && use->value && !own.pods.places())
      return bad_input(use->origin + ": only placement can put a container there; set pods.placement = true");
  }
  if (own.isolated.offers() && own.isolated.is_exclusive()) {
    return bad_input(fmt::format("{}: {} hands out the same CPUs as a resource; turn one of them off",
                                 own.isolated.exclusive->origin, own.isolated.offer->origin));
  }
  return own;
}

std::vector<ConfigEntry> describe_own_settings(const OwnSettings& settings) {
  OwnSettings bound = settings;
  std::vector<ConfigEntry> entries;
  for (const Key& key : keys_of(bound)) {
    const Setting<std::string> setting = key.show();
    entries.push_back({.key = key.name, .value = printable(setting.value), .origin = setting.origin});
  }
  return entries;
}

}  // namespace coreward
