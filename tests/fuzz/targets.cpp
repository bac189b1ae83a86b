#include "fuzz/targets.h"

#include <cstdlib>

#include "agent/diagnose/facts/tasks.h"
#include "agent/inputs/config/own_config.h"
#include "agent/inputs/formats/read_toml.h"
#include "agent/inputs/kubelet/cpu_manager_state.h"
#include "agent/inputs/kubelet/kubelet_fields.h"
#include "agent/inputs/kubelet/kubelet_json.h"
#include "agent/inputs/manifests/manifests.h"
#include "agent/inputs/node/tuned_profile.h"
#include "agent/nri/session.h"
#include "agent/state/baseline_file.h"
#include "agent/state/migration_file.h"
#include "agent/state/tuning_file.h"
#include "cgroupfs/irqbalance.h"
#include "cgroupfs/undo_file.h"
#include "policy/plan/plan_cgroups.h"
#include "support/fake_runtime.h"
#include "support/nri_calls.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

void promise(bool kept) {
  if (!kept) std::abort();
}

const Machine& machine() {
  static const Machine kMachine = [] {
    Machine made = regular_machine(2, 4, 2);
    made.kernel_isolated = cpus("12-15");
    made.memory_bytes = std::uint64_t{16} << 30;
    made.pid_limit = 100'000;
    return made;
  }();
  return kMachine;
}

// Whatever is accepted must also get through planning.
Result<Plan> plan_for(const Settings& settings) {
  Result<Plan> plan = plan_cgroups(machine(), settings, {}, Baseline::of(machine()));
  promise(!plan || (plan->pools.reserved | plan->pools.shared | plan->pools.isolated) == machine().online);
  return plan;
}

bool cpu_lists(std::string_view input) {
  const Result<CpuSet> list = CpuSet::parse(input);
  promise(!list || must(CpuSet::parse(list->str())) == *list);
  const Result<CpuSet> boot_list = CpuSet::parse_boot_list(input, 15);
  promise(!list || (boot_list && *boot_list == *list));
  const Result<CpuSet> mask = CpuSet::parse_mask(input);
  promise(!mask || must(CpuSet::parse_mask(mask->mask())) == *mask);
  return mask || boot_list;
}

bool quantities(std::string_view input) {
  const Result<Quantity> amount = Quantity::parse(input);
  promise(!amount || must(Quantity::parse(amount->str())) == *amount);
  promise(!amount || *amount < Quantity() || amount->milli_value() >= amount->value());
  return amount.has_value();
}

Result<KubeletSettings> settings_in_flags(std::string_view input) {
  std::vector<Definition> assignments = TRY(parse_assignments({"f", std::string(input)}));
  Variables variables;
  for (Definition& assignment : assignments) variables.set(std::move(assignment));
  const std::vector<CommandWord> words =
      TRY(variables.expand(command_words("$ARGS " + variables.value_of("EXEC"), "f")));
  const KubeletFlags flags = TRY(parse_kubelet_flags(words));
  KubeletFields fields;
  TRY(fields.apply_flags(flags.settings));
  Diagnostics warnings;
  return interpret_kubelet_fields(fields, warnings);
}

// Settings are stored as JSON, in the state and in snapshots.
bool survives_storage(const Result<KubeletSettings>& settings) {
  if (!settings) return false;
  const std::string json = to_kubelet_json(*settings);
  const Result<KubeletSettings> stored = from_kubelet_json(json, "f");
  // JSON cannot hold a cgroup's name that is not UTF-8.
  promise(stored && (*stored == *settings || json.find("\ufffd") != std::string::npos));
  (void)plan_for({{}, *settings});
  return true;
}

bool configuration(std::string_view input) {
  const Result<OwnSettings> own = parse_own_settings({{"f", std::string(input)}});
  if (own) {
    (void)plan_for({*own, std::nullopt});
    // A snapshot holds the file less its comments.
    const Result<OwnSettings> bare = parse_own_settings({{"f", toml_without_comments(input)}});
    promise(bare && bare->pods == own->pods && bare->reserved_cpus == own->reserved_cpus &&
            bare->kube_reserved == own->kube_reserved);
  }
  return survives_storage(from_kubelet_json(input, "f")) || own;
}

bool state_files(std::string_view input) {
  const Result<UndoLog> record = parse_undo_log(input);
  if (record) {
    for (const auto& [path, cgroup] : record->cgroups) promise(is_cgroup_path(path));
    const std::string stored = format_undo_log(*record, CgroupVersion::kV2);
    promise(format_undo_log(must(parse_undo_log(stored)), CgroupVersion::kV2) == stored);
  }
  const Result<KubeletBaseline> memo = parse_baseline(input);
  // With a right checksum too, or nothing behind it would be reached.
  const auto as_version = [&](char version) {
    return parse_placement(std::string(R"({"version":)") + version + R"(,"checksum":)" + std::to_string(fnv1a(input)) +
                           R"(,"state":)" + std::string(input) + "}");
  };
  const Result<Placement> placement = as_version('2') ? as_version('2') : as_version('1');
  if (placement) {
    const std::string stored = format_placement(*placement);
    promise(format_placement(must(parse_placement(stored))) == stored);
  }
  parse_membership(input);
  (void)parse_irqbalance_setup(input);
  if (const Result<Tuning> tuning = parse_tuning(input)) must(parse_tuning(format_tuning(*tuning)));
  const std::optional<Process> process = parse_stat(input);
  promise(!process || parse_stat(redact_stat(input)).value().last_cpu == process->last_cpu);
  const bool is_grants = parse_device_checkpoint(input).has_value();
  promise(!is_grants || parse_device_checkpoint(redact_device_checkpoint(input)).has_value());
  if (const Result<Migration> migration = parse_migration(input))
    promise(must(parse_migration(format_migration(*migration))) == *migration);
  return !parse_cpu_manager_state(input).damage || record || memo || placement || process || is_grants;
}

bool tuned_profile(std::string_view input) {
  const std::string path = "/etc/tuned/site/tuned.conf";
  const auto items_of = [&](std::string text) {
    static const TempTree kEmpty;
    ConfigFiles files(kEmpty.root(), {{path, std::move(text)}});
    return items_set_by_profiles(files, "site").value_or(std::set<QuietItem>());
  };
  items_of(redact_tuned_file(path, input).value());
  return !items_of(std::string(input)).empty();
}

bool manifests(std::string_view input) {
  constexpr std::size_t kMostSimulated = 50;
  static const Settings kSettings{
      must(parse_own_settings({{"f",
                                "cpus.reserved = '0'\npods.placement = true\nisolated.offer = true\n"
                                "isolated.resource = 'a.b/c'"}})),
      {}};
  Manifests read;
  if (!read_manifests(input, "f", kSettings.own, read)) return false;
  std::vector<PodSpec>& pods = read.pods;
  pods.resize(std::min(pods.size(), kMostSimulated));
  static const Plan kPlan = must(plan_for(kSettings));
  must(simulate(pods, machine(), kSettings, kPlan, Policy::kKubelet));
  CpuSet held;
  for (const PlacedPod& pod : must(simulate(pods, machine(), kSettings, kPlan, Policy::kCoreward)).pods) {
    promise(!held.intersects(pod.holds));
    held |= pod.holds;
  }
  return true;
}

const PlacerSettings& nri_settings() {
  static const PlacerSettings kSettings =
      placer_settings(regular_machine(2, 2, 2), {"/kubepods.slice", "kubepods.slice"});
  return kSettings;
}

bool nri_wire(std::string_view input) {
  Placer placer(nri_settings(), no_cgroups(), {});
  Session session(placer);
  // In two parts, since a read may end anywhere.
  const bool accepted =
      session.receive(input.substr(0, input.size() / 3)) && session.receive(input.substr(input.size() / 3));
  placer.sweep();
  const Placement state = placer.take_report().state.value();
  promise(state.reserved.empty() || nri_settings().rules.pools.shared.includes(state.exclusive()));
  for (const auto& [path, cgroup] : undo_log_of(state).cgroups) promise(is_within(path, "/kubepods.slice"));
  return accepted && session.is_synchronized();
}

std::string conversation() {
  std::string bytes = runtime_call("Configure", "") + runtime_call("Synchronize", "");
  for (const char* method :
       {"RunPodSandbox", "CreateContainer", "StartContainer", "UpdateContainer", "StopContainer", "StopPodSandbox"}) {
    for (const char* name : {"a", "b"}) bytes += runtime_call(method, exclusive_container(name).SerializeAsString());
  }
  return bytes;
}

std::string creation_of(const char* name) {
  return runtime_call("CreateContainer", exclusive_container(name, 1024).SerializeAsString());
}

bool nri_handover(std::string_view input) {
  Placer placer(nri_settings(), no_cgroups(), {});
  Session session(placer);
  if (!session.take_over(std::string(input))) return false;
  (void)session.receive(creation_of("b"));
  placer.sweep();
  promise(nri_settings().rules.pools.shared.includes(placer.take_report().state.value().exclusive()));
  return true;
}

std::string handed_over_state() {
  Placer placer(nri_settings(), no_cgroups(), {});
  Session session(placer);
  must(session.receive(runtime_call("Synchronize", "") + creation_of("a")));
  return must(session.hand_over(std::string(200, 'x')));
}

std::string placement_state() {
  Placer placer(placer_settings(regular_machine(2, 2, 2)), no_cgroups(), {});
  placer.synchronize({}, {});
  const Sandbox pod = sandbox_named("a", 100);
  placer.start(pod, container_in(pod, "c", 100));
  const std::string file = format_placement(placer.state());
  const std::size_t begin = file.find('{', 1);
  return file.substr(begin, file.rfind('}') - begin);
}

}  // namespace

const std::vector<FuzzTarget>& fuzz_targets() {
  static const std::vector<FuzzTarget> kTargets{
      {"cpu_lists", cpu_lists, {"0-3,8,100-8191", "00000000,0000010f", "1,4-N:2/4,all:1/8"}},
      {"quantities", quantities, {"100m", "1.5Gi", "-12e3", "0.000000001k"}},
      {"kubelet_flags",
       [](std::string_view input) { return survives_storage(settings_in_flags(input)); },
       {"# a\nARGS=\"--kube-reserved=cpu=1,memory=1Gi --eviction-hard='memory.available<5%' \\\n --reserved-cpus "
        "0-1\"\nEXEC=--cgroup-root=${R}\nR=/a\n",
        "ARGS=--cpu-manager-policy=static --cpu-manager-policy-options=full-pcpus-only=true "
        "--system-reserved=cpu=1500m,pid=9 "
        "--enforce-node-allocatable=pods,system-reserved --system-reserved-cgroup=/a-b --cgroup-driver=systemd"}},
      {"configuration",
       configuration,
       {"[cpus]\nreserved_count = 3\nreserved_spread = true\n[kube_reserved]\ncgroup = '/a'\nmemory = \"1Gi\"\nenforce "
        "= ['memory']\n[pods]\nplacement = true # on\n[quiet]\nkeep_interrupts = [\"a=\\\"#\", '''b='#''']",
        "kind: KubeletConfiguration\nkubeReserved: &a {cpu: 1, memory: 1Gi}\nsystemReserved:\n  <<: *a\n  pid: "
        "'9'\nevictionHard: {memory.available: 5%}"}},
      {"state_files",
       state_files,
       {R"({"version":2,"later":1,"cgroups":{"/a":{"role":"pods","files":{"cpuset.cpus":{"earlier":"0","followed":["2"]}}}}})",
        format_baseline({Baseline::of(machine()), KubeletRun{5, 6}, KubeletSettings(), {"/f"}}), placement_state(),
        R"({"version":2,"cgroups":{},"tunables":{"interrupt":{"24":{"earlier":"0-7","written":["0-1"]}},"later":{}}})",
        format_tuning({.containers = {{.uid = "u", .namespace_name = "n", .pod = "p", .name = "c", .cgroup = "/a"}}}),
        R"({"policyName":"static","defaultCpuSet":"0-5","entries":{"p":{"a":"6"}},"podEntries":{},"data":""})",
        R"({"Data":{"PodDeviceEntries":[{"PodUID":"a","ContainerName":"b","ResourceName":"a.b/c","DeviceIDs":{"0":["3"]}}]}})",
        "7 (a b) S 1 1 1 0 -1 4194560 0 0 0 0 3 4 0 0 20 0 2 0 99 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 17 5 0 1"}},
      {"manifests",
       manifests,
       {"kind: Pod\nmetadata: {name: a, namespace: b}\nspec:\n  initContainers:\n  - {name: i, restartPolicy: Always, "
        "resources: &r {limits: {cpu: 1, memory: 1Mi}}}\n"
        "  containers:\n  - {name: c, resources: *r}\n  - {name: d, resources: {limits: {cpu: 3, memory: 1Mi, a.b/c: "
        "2}}}\n---\n"
        "kind: Pod\nmetadata: {name: a, namespace: b, deletionTimestamp: x}",
        R"({"kind":"List","items":[{"kind":"Job","metadata":{"name":"j"},"spec":{"parallelism":3,"template":{"spec":{"overhead":{"cpu":"1"},)"
        R"("containers":[{"name":"c","resources":{"limits":{"cpu":"2","memory":"1"}}}]}}}}]})",
        "Pulled: a\n---\nkind: Template\nparameters: [{name: A, value: '2'}]\nobjects:\n- kind: LimitRange\n  spec: "
        "{limits: [{type: Container, max: {cpu: '${A}'}}]}\n"
        "- kind: Pod\n  metadata: {name: '${{A}}'}\n  spec: {containers: [{name: c, ports: [{hostPort: 1}]}]}\n"
        "- apiVersion: kubevirt.io/v1\n  kind: VirtualMachineInstance\n  metadata: {name: a}\n  spec: {domain: {cpu: "
        "{cores: 2, dedicatedCpuPlacement: true}}}\n"}},
      {"tuned_profile",
       tuned_profile,
       {"[main]\ninclude=site,-realtime\n[variables]\na=2 # b\n[mine]\ntype=irq\ndrop=mode\naffinity=${a}\n  3\n"}},
      {"nri_wire", nri_wire, {conversation()}},
      {"nri_handover", nri_handover, {handed_over_state()}},
  };
  return kTargets;
}

}  // namespace coreward
