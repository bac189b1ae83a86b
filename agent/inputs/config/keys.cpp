#include "agent/inputs/config/keys.h"

#include <algorithm>
#include <type_traits>

#include <fmt/core.h>

#include "agent/inputs/config/list_items.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "policy/placement/pod.h"
#include "policy/plausible_amount.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using Texts = std::vector<std::string>;

Result<std::string> read_text(const TreeNode& value) {
  if (value.kind != TreeNode::Kind::kQuoted) return bad_input("it must be text; write it in quotes");
  return value.text;
}

Result<Texts> read_texts(const TreeNode& value) {
  const auto is_text = [](const TreeNode& item) {
    return item.kind == TreeNode::Kind::kQuoted && !trim(item.text).empty();
  };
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
  if (value.kind == TreeNode::Kind::kBare && parse_integer<unsigned>(value.text)) {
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
  const bool is_fraction = value.kind == TreeNode::Kind::kBare && bytes != Quantity::whole(bytes.value());
  if (is_fraction || trim(value.text).ends_with('m')) {
    return bad_input(in_quotes(value.text) + R"( counts fractions of a byte; write a size like "100Mi" or "0.5Gi")");
  }
  if (lacks_its_unit(bytes)) {
    return bad_input(fmt::format(R"({} is only {}; write it with its unit, like "512Mi" or "1Gi")",
                                 in_quotes(value.text), counted(static_cast<std::size_t>(bytes.value()), "byte")));
  }
  return bytes;
}

Result<MemoryFloor> read_floor(const TreeNode& value) {
  if (value.is_scalar() && trim(value.text) == "auto") return MemoryFloor();
  if (value.text.find_first_of("0123456789") == std::string::npos)
    return bad_input(R"(it must be "auto" or a quantity; write a size like "512Mi", or 0 for no floor)");
  return MemoryFloor{TRY(read_memory(value))};
}

Result<Quantity> read_pids(const TreeNode& value) {
  const Quantity count = TRY(read_amount(value));
  if (count != Quantity::whole(count.value())) {
    return bad_input(in_quotes(value.text) + " is not whole; write a number like 1000");
  }
  return count;
}

// A list of names, each of which must be among `Names`.
template <const auto& Names, class T = decltype(Names[0].value)>
Result<std::set<T>> read_set_of(const TreeNode& value) {
  const Texts names = TRY(read_texts(value));
  std::set<T> values;
  for (const std::string& name : names) values.insert(TRY(value_spelled(Names, name)));
  return values;
}

Result<bool> read_boolean(const TreeNode& value) {
  if (value.kind != TreeNode::Kind::kBare || (value.text != "true" && value.text != "false")) {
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
std::string shown(const MemoryFloor& floor) { return floor.fixed ? floor.fixed->str() : "auto"; }
std::string shown(CgroupDriver driver) { return std::string(name_of(driver)); }
std::string shown(const std::set<Kind>& limits) {
  Texts names;
  for (const Kind limit : limits) names.emplace_back(spelling_of(kEnforceNames, limit));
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

template <class Names>
ValueForm with_choices(const char* form, const Names& names) {
  ValueForm result{form};
  for (const auto& [name, value] : names) result.choices.push_back(name);
  return result;
}

template <class T>
ValueForm form_of() {
  if constexpr (std::is_same_v<T, bool>) return {"boolean"};
  if constexpr (std::is_same_v<T, int>) return {"count"};
  if constexpr (std::is_same_v<T, CpuSet>) return {"cpus"};
  if constexpr (std::is_same_v<T, Quantity> || std::is_same_v<T, MemoryFloor>) return {"quantity"};
  if constexpr (std::is_same_v<T, std::string>) return {"text"};
  if constexpr (std::is_same_v<T, Texts>) return {"texts"};
  if constexpr (std::is_same_v<T, Mode>) return with_choices("text", kModeNames);
  if constexpr (std::is_same_v<T, InitCpus>) return with_choices("text", kInitCpusNames);
  if constexpr (std::is_same_v<T, Alignment>) return with_choices("text", kAlignmentNames);
  if constexpr (std::is_same_v<T, Housekeeping>) return with_choices("text", kHousekeepingNames);
  if constexpr (std::is_same_v<T, CpuOptions>) return with_choices("texts", kCpuOptionNames);
  if constexpr (std::is_same_v<T, std::set<Kind>>) return with_choices("texts", kEnforceNames);
  if constexpr (std::is_same_v<T, std::set<QuietItem>>) return with_choices("texts", kMoveNames);
  if constexpr (std::is_same_v<T, CgroupDriver>) {
    ValueForm form = with_choices("text", kDriverNames);
    form.choices.emplace_back("auto");
    return form;
  }
}

// `read` gives a T, or an optional one if the key has a way to say "not set". `unset` shows a default that is the
// same on every node.
template <class T, class Read>
Key stored(const std::string& name, MaybeSetting<T>& place, Read read, KeyHelp help, const std::string& unset = "") {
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
              },
          .form = form_of<T>,
          .help = help};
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
              },
          .form = form_of<Mode>,
          .help = {R"("enforce")", "With observe, coreward reports drift and never writes a cgroup."}};
}

void add_reservation(std::vector<Key>& keys, const std::string& table, OwnReservation& reservation, KeyHelp cgroup) {
  keys.push_back(stored(table + ".cgroup", reservation.cgroup, read_name, cgroup));
  keys.push_back(stored(table + ".cpu", reservation.amounts.cpu, read_amount,
                        {R"("500m")", "The CPU time that is kept from pods. It sets a weight, and pins nothing."}));
  keys.push_back(stored(
      table + ".memory", reservation.amounts.memory, read_memory,
      {R"("1Gi")", "The memory that is kept from pods. A bare number counts bytes, and less than 1Mi is refused."}));
  keys.push_back(stored(table + ".memory_min", reservation.memory_min, read_floor,
                        {R"("512Mi")",
                         "The memory that the kernel never takes from that cgroup, on cgroup v2.\n"
                         "auto is the larger of the reservation and what its daemons need. 0 sets no floor.\n"
                         "0 under system_reserved turns off all floors, unless kube_reserved has a value of its own."},
                        "auto"));
  keys.push_back(
      stored(table + ".pids", reservation.amounts.pids, read_pids,
             {"1000",
              "The process IDs that are kept from pods.\n"
              "Where nobody reserves any, the host gets a twentieth of them, and at least 1000. 0 turns that off."}));
  keys.push_back(
      stored(table + ".enforce", reservation.enforce, read_set_of<kEnforceNames>,
             {R"(["cpuset", "cpu"])",
              "The limits that are written to that cgroup.\n"
              "The default is what the kubelet enforces, and cpuset if somebody chose two or more reserved CPUs."}));
}

}  // namespace

// A new key needs a row here, and `./dev generate`.
std::vector<Key> keys_of(OwnSettings& own) {
  std::vector<Key> keys{
      mode_key(own.mode),
      stored("kubelet.config", own.kubelet_config, read_path,
             {R"("/var/lib/kubelet/config.yaml")",
              "An absolute path that stands for the kubelet's --config.\n"
              "By default coreward finds it from the kubelet's unit or process, or where distributions put it.\n"
              "Set it if coreward warns of kubelet-settings-unknown."}),
      stored("cpus.reserved", own.reserved_cpus, read_cpus,
             {R"("0-1")",
              "The CPUs of the host and the Kubernetes daemons. An empty text reserves none.\n"
              "The default is the cpuset in /etc/kubernetes/openshift-workload-pinning, or else the kubelet's "
              "reservedSystemCPUs less the isolated CPUs."}),
      stored(
          "cpus.reserved_count", own.reserved_count, read_count,
          {"2",
           "Let coreward pick this many, by NUMA node and then by core: whole cores first, and never isolated ones.\n"
           "One file cannot have both this and cpus.reserved. Across files, the later replaces the earlier."}),
      stored("cpus.reserved_spread", own.reserved_spread, read_boolean,
             {"true", "Whether a count takes a core from each NUMA node in turn, rather than fill the first node."},
             "false"),
      stored("cgroups.driver", own.driver, read_driver,
             {R"("systemd")",
              "How the pods cgroup is named and written.\n"
              "auto takes the first evidence: a pods cgroup with QoS children, the runtime's configuration, the "
              "kubelet's cgroupDriver, the init system.\n"
              "With containerd 1, which cannot tell the kubelet its driver, cgroupDriver goes before the runtime's."},
             "auto"),
      stored("cgroups.also_pin", own.also_pin, read_checked<check_cgroup_name>,
             {R"(["user.slice", "init.scope"])",
              "More cgroups to confine to the reserved CPUs.\n"
              "Under systemd the default is user.slice and init.scope."}),
      stored("cgroups.leave_alone", own.leave_alone, read_units,
             {R"(["ovs-*.service"])",
              "Units that are never confined, as patterns of a shell.\n"
              "A daemon that is pinned already, or whose unit pins it, keeps its CPUs without an entry."}),
      stored("doctor.ignore", own.ignored_findings, read_checked<check_finding_id>,
             {R"(["shared-pool-empty"])",
              "The ids of findings that doctor lists as ignored, and leaves out of its exit status. Its --ignore adds "
              "to them.\n"
              "An unknown id is accepted, since it may be a later release's, but a near miss of a check's id is a "
              "finding."}),
      stored(
          "metrics.textfile", own.metrics_file, read_metrics_file,
          {R"("/run/coreward/coreward.prom")",
           "Where the service writes its metrics: an absolute path that ends in .prom, or an empty text for nowhere.\n"
           "The unit lets it write below /run and /var, but not below /etc, /home or /usr."},
          kDefaultMetricsFile),
      stored("pods.placement", own.pods.placement, read_boolean,
             {"true",
              "Whether the service chooses containers' CPUs, through NRI.\n"
              "It needs reserved CPUs, and the kubelet's cpuManagerPolicy none."},
             "false"),
      stored("pods.infra_namespaces", own.pods.infra_namespaces, read_checked<check_namespace>,
             {R"(["kube-system"])", "The namespaces whose pods run on the reserved CPUs. A name may end in *."},
             shown(Texts(kDefaultInfraNamespaces.begin(), kDefaultInfraNamespaces.end()))),
      stored("pods.infra_labels", own.pods.infra_labels, read_checked<check_label>,
             {R"(["app.starlingx.io/component=platform"])",
              "Labels, each as key=value, that put a pod of any namespace on the reserved CPUs.\n"
              "Anyone who can create a pod can set such a label."}),
      stored("pods.management_namespaces", own.pods.management_namespaces, read_checked<check_namespace>,
             {R"(["openshift-*"])",
              "The namespaces in which OpenShift's management annotation puts a pod on the reserved CPUs. A name may "
              "end in *."}),
      stored("pods.init_cpus", own.pods.init_cpus, read_init_cpus,
             {R"("reuse-first")",
              "Whether a container picks its CPUs afresh, or first takes those of a finished init container."},
             shown(InitCpus::kRepack)),
      stored("pods.options", own.pods.options, read_cpu_options,
             {R"(["full-pcpus-only"])",
              "How exclusive CPUs are picked.\n"
              "The default is the kubelet's cpuManagerPolicyOptions."}),
      stored("pods.align", own.pods.align, read_alignment,
             {R"("required")",
              "required refuses a container whose exclusive CPUs cannot be on the NUMA nodes of its devices and its "
              "memory.\n"
              "Under the kubelet's topology policies restricted and single-numa-node, required takes the place of the "
              "default."},
             shown(Alignment::kPreferred)),
      stored("pods.keep_exclusive", own.pods.keep_exclusive, read_boolean,
             {"true", "Whether a change of the settings waits for the running containers that it would move."}, "true"),
      stored(
          "pods.partition", own.pods.partition, read_boolean,
          {"true",
           "Whether each container with CPUs of its own becomes a cpuset partition, so that the kernel keeps all else "
           "off those CPUs. It needs cgroup v2 and Linux 6.11."},
          "true"),
      stored("pod_resources.socket", own.pod_resources_socket, read_socket_path,
             {R"("/run/coreward/pod-resources/kubelet.sock")",
              "Where coreward-isolcpus serves the kubelet's PodResources API with placement's CPUs."}),
      stored("isolated.exclusive", own.isolated.exclusive, read_boolean,
             {"false",
              "Whether exclusive CPUs come from the isolated pool first.\n"
              "It needs placement, and excludes isolated.offer."},
             "false"),
      stored("isolated.offer", own.isolated.offer, read_boolean,
             {"true", "Whether coreward-isolcpus offers the isolated CPUs to pods as a resource. It needs placement."},
             "false"),
      stored("isolated.resource", own.isolated.resource, read_resource,
             {R"("example.com/isolcpus")", "The name of the resource that isolated.offer offers."},
             IsolatedSettings().resource_name()),
      stored("quiet.enable", own.quiet.enable, read_boolean,
             {"true", "Whether the kernel's work is kept off exclusive and isolated CPUs, under any CPU policy."},
             "false"),
      stored("quiet.move", own.quiet.move, read_set_of<kMoveNames>,
             {R"(["interrupts", "workqueues"])",
              "Which work is kept off them.\n"
              "The default leaves out the items that have no effect on the running kernel."},
             shown(every_item())),
      stored("quiet.housekeeping", own.quiet.housekeeping, read_housekeeping,
             {R"("reserved")", "Whether that work goes to all the other CPUs, or only to the reserved ones."},
             shown(Housekeeping::kAuto)),
      stored("quiet.keep_interrupts", own.quiet.keep_interrupts, read_checked<check_interrupt_pattern>,
             {R"(["ice-*"])",
              "The interrupts that stay where they are, as patterns for their names in /proc/interrupts."}),
      stored("quiet.tuning_namespaces", own.quiet.tuning_namespaces, read_checked<check_namespace>,
             {R"(["ran-*"])",
              "The namespaces whose pods may ask for a cpuset partition, a wake-up latency and a governor by CRI-O's "
              "annotations."}),
  };
  add_reservation(keys, "system_reserved", own.system_reserved,
                  {R"("/system.slice")",
                   "The cgroup of the host's daemons.\nThe default is the kubelet's setting, or else /system.slice "
                   "under systemd."});
  add_reservation(keys, "kube_reserved", own.kube_reserved,
                  {R"("/runtime.slice")",
                   "The cgroup of the kubelet and the runtime.\nThe default is the kubelet's setting, or else none."});
  return keys;
}

}  // namespace coreward
