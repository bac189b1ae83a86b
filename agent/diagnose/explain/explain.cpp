#include "agent/diagnose/explain/explain.h"

#include <algorithm>
#include <iterator>

#include <fmt/core.h>

#include "agent/diagnose/explain/answers.h"
#include "agent/diagnose/explain/find_pod.h"
#include "agent/diagnose/facts/facts.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/state/annotations_file.h"
#include "agent/state/tuning_file.h"
#include "cgroupfs/cgroup_files.h"

namespace coreward {
namespace {

using Row = Explanation::Row;
using Rows = std::vector<Row>;

Row level(std::string where, const char* limit, std::string value) {
  return {{"limit", limit}, {"value", std::move(value)}, {"level", std::move(where)}};
}

// One row for each cgroup below `top` that has a lower memory or pids limit than all above it.
Rows limits_below(const Node& node, const Membership& cgroups, const std::string& top) {
  Rows rows;
  for (const Kind limit : {Kind::kMemory, Kind::kPids}) {
    std::uint64_t least = kUnlimited;
    for (const std::string& path : levels_of(limit == Kind::kMemory ? cgroups.memory : cgroups.pids)) {
      const std::uint64_t value = CgroupFiles{node.root, node.hierarchy, path}.limit(limit).value_or(kUnlimited);
      if (value >= least) continue;
      least = value;
      if (is_within(top, path)) continue;
      rows.push_back(limit == Kind::kMemory ? level(path, "memory", human_bytes(value))
                                            : level(path, "pids", std::to_string(value)));
    }
  }
  return rows;
}

Rows limits_of_containers(const Node& node, const SeenPod& pod) {
  Rows rows;
  for (const SeenContainer& container : pod.containers) {
    for (Row& row : limits_below(node, Membership::all_in(container.subgroup.value_or(container.cgroup)), pod.cgroup)) {
      row.insert(row.begin(), Explanation::Field{"container", container.label()});
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

// One row for each cgroup, from the root down, that is more limited than its parent. Sets `cpus` to the effective CPUs.
Rows levels_for(const Facts& facts, const Membership& cgroups, CpuSet& cpus) {
  const Node& node = facts.node;
  cpus = node.machine.online;
  Rows rows{level("the machine", "cpus", cpus.str())};
  for (const std::string& path : levels_of(cgroups.cpuset)) {
    // v2 ignores a cpuset that has nothing in common with its parent's.
    const CpuSet left = cpus & CgroupFiles{node.root, node.hierarchy, path}.cpuset("cpuset.cpus").value_or(cpus);
    if (!left.empty() && left != cpus) rows.push_back(level(path, "cpus", (cpus = left).str()));
  }
  // A partition takes its CPUs from every cgroup outside it, and no cpuset.cpus shows that.
  const std::optional<CpuSet> effective =
      CgroupFiles{node.root, node.hierarchy, cgroups.cpuset}.cpuset("cpuset.cpus.effective");
  if (effective && *effective != cpus) rows.push_back(level("a cpuset partition", "cpus", (cpus = *effective).str()));
  CpuSet nodes = node.machine.memory_nodes;
  for (const std::string& path : levels_of(cgroups.cpuset)) {
    const CpuSet left = nodes & CgroupFiles{node.root, node.hierarchy, path}.cpuset("cpuset.mems").value_or(nodes);
    if (!left.empty() && left != nodes) rows.push_back(level(path, "memory nodes", (nodes = left).str()));
  }
  std::ranges::move(limits_below(node, cgroups, ""), std::back_inserter(rows));
  return rows;
}

void add_quota(const std::string& cgroup, const Quota& quota, Rows& rows) {
  if (quota.milli) rows.push_back(level(cgroup, "cpu quota", fmt::format("{}m", *quota.milli)));
}

// "Shared" is what remains, so a CPU can be called that only if the reserved and exclusive CPUs are known.
bool has_known_pool(const Facts& facts, int cpu) {
  return facts.pool_of(cpu) != name_of(Pool::kShared) || (facts.owners_are_known && facts.kubelet_is_known);
}

// Lets a loop run over a list of the facts that may be unknown.
template <class T>
std::span<const T> if_known(const Result<std::vector<T>>& list) {
  return list ? std::span<const T>(*list) : std::span<const T>();
}

std::string pools_of(const Facts& facts, const CpuSet& cpus) {
  if (!std::ranges::all_of(cpus, [&](int cpu) { return has_known_pool(facts, cpu); })) return "";
  std::vector<std::string_view> names;
  for (const Pool pool : {Pool::kReserved, Pool::kShared, Pool::kExclusive, Pool::kIsolated}) {
    if (std::ranges::any_of(cpus, [&](int cpu) { return facts.pool_of(cpu) == name_of(pool); }))
      names.push_back(name_of(pool));
  }
  return comma_separated(names);
}

Explanation explain_thread(const Facts& facts, const Task& task, const Thread& thread) {
  const auto [pod, container] = facts.resident_of(task.cgroups.path);
  CpuSet cpus;
  Rows rows = levels_for(facts, task.cgroups, cpus);
  if (pod != nullptr) add_quota(pod->cgroup, pod->quota, rows);
  if (container != nullptr) add_quota(container->cgroup, container->quota, rows);
  const CpuSet allowed = thread.allowed & facts.node.machine.online;
  if (allowed != cpus)
    rows.push_back(level(task.process.is_bound ? "the kernel's binding" : "its own affinity", "cpus", allowed.str()));

  Rows others;
  for (const Thread& other : task.threads) {
    if (other.allowed != thread.allowed)
      others.push_back({{"thread", other.stat.pid}, {"name", other.stat.name}, {"cpus", other.allowed.str()}});
  }
  Row summary{{"pid", thread.stat.pid},
              {"name", thread.stat.name},
              {"cgroup", task.cgroups.shown()},
              {"pod", pod != nullptr ? pod->label() : ""},
              {"container", container != nullptr ? container->label() : ""},
              {"cpus", allowed.str()},
              {"pool", pools_of(facts, allowed)},
              {"last_cpu", ""}};
  if (thread.stat.last_cpu) summary.back().value = *thread.stat.last_cpu;
  Explanation explanation{
      summary, {{"levels", "What narrows it", rows}, {"threads", "Its threads that have other CPUs", others}}};
  if (pod != nullptr && container != nullptr)
    explanation.answers = answer_for(facts, *pod, read_declarations(facts), container->label());
  return explanation;
}

std::optional<Explanation> explain_process(const Facts& facts, int id) {
  for (const Task& task : if_known(facts.tasks)) {
    for (const Thread& thread : task.threads) {
      if (thread.stat.pid == id) return explain_thread(facts, task, thread);
    }
  }
  return std::nullopt;
}

Explanation explain_pod(const Facts& facts, const SeenPod& pod) {
  CpuSet cpus;
  Rows levels = pod.cgroup.empty() ? Rows() : levels_for(facts, Membership::all_in(pod.cgroup), cpus);
  add_quota(pod.cgroup, pod.quota, levels);
  std::map<std::string_view, int> first_pids;
  for (const Task& task : if_known(facts.tasks)) {
    if (const SeenContainer* const container = facts.resident_of(task.cgroups.path).container)
      first_pids.try_emplace(container->cgroup, task.process.pid);
  }
  Rows containers;
  for (const SeenContainer& container : pod.containers) {
    const CpuSet& own = container.effective.empty() ? cpus : container.effective;
    containers.push_back({{"name", container.label()},
                          {"cpus", own.str()},
                          {"pool", pools_of(facts, own)},
                          {"quota", container.quota.milli ? fmt::format("{}m", *container.quota.milli) : ""},
                          {"pid", ""}});
    if (first_pids.contains(container.cgroup)) containers.back().back().value = first_pids.at(container.cgroup);
  }
  Rows refusals;
  for (const RefusedContainer& refused :
       facts.placement ? facts.placement->refusals : std::vector<RefusedContainer>()) {
    if (refused.uid == pod.uid)
      refusals.push_back({{"container", refused.container}, {"reason", refused.reason}, {"message", refused.message}});
  }
  const char* qos = pod.cgroup.empty() ? "" : name_of(qos_of(pod));
  return {{{"pod", pod.label()}, {"uid", pod.uid}, {"qos", qos}, {"cgroup", pod.cgroup}},
          {{"containers", "Its containers", containers},
           {"refused", "What coreward has refused", refusals},
           {"levels", "What narrows them all", levels},
           {"container_levels", "What narrows one of them further", limits_of_containers(facts.node, pod)}}};
}

std::string reason_for(const Facts& facts, int cpu) {
  const Machine& machine = facts.node.machine;
  if (!machine.online.contains(cpu)) return "it is offline";
  if (facts.exclusive.contains(cpu))
    return facts.placement ? "placement gave it to a Guaranteed pod" : "a Guaranteed pod is pinned to it";
  if (facts.pools.isolated.contains(cpu)) return "the boot argument isolcpus= names it";
  if (facts.pools.reserved.contains(cpu)) return facts.pools.reserved_source;
  return machine.kernel_isolated.contains(cpu) ? "it is isolated, but ignore_isolcpus overrides that"
                                               : "nothing reserves, isolates or holds it";
}

// The running container that owns the CPU, or else the pod that holds it in our ledger or the kubelet's checkpoint.
std::string owner_of(const Facts& facts, int cpu) {
  std::map<std::string_view, const SeenPod*> by_uid;
  for (const SeenPod& pod : if_known(facts.pods)) {
    by_uid[pod.uid] = &pod;
    if (pod.is_sandboxed && pod.own_cpus.contains(cpu)) return pod.label() + "/(sandbox)";
    for (const SeenContainer& container : pod.containers) {
      if (container.has_own_cpus && container.cpus.contains(cpu)) return pod.label(container);
    }
  }
  for (const auto& [uid, pod] : facts.placement ? facts.placement->pods : Ledger::Pods()) {
    if (pod.held.contains(cpu))
      return fmt::format("{}/{}, for a container that does not run", pod.facts.namespace_name, pod.facts.name);
  }
  const CpuManagerState state = facts.cpu_state.value_or(std::nullopt).value_or(CpuManagerState());
  for (const auto& [uid, holdings] : state.pods) {
    for (const auto& [name, cpus] : holdings) {
      if (cpus.contains(cpu) && facts.exclusive.contains(cpu))
        return fmt::format("{}/{}, which does not run", by_uid.contains(uid) ? by_uid.at(uid)->label() : "pod " + uid,
                           name);
    }
  }
  return "";
}

// The other threads that may run on the CPU, grouped by container or cgroup so that thousands fit on a page.
Rows other_threads_on(const Facts& facts, int cpu) {
  struct Group {
    std::int64_t threads = 0;
    std::int64_t last_here = 0;
    const Task* example = nullptr;
  };
  std::map<std::string, Group> groups;
  for (const Task& task : *facts.tasks) {
    const Facts::Resident resident = facts.resident_of(task.cgroups.path);
    if (resident.own_cpus(task).contains(cpu)) continue;
    const std::string who = resident.pod != nullptr          ? resident.pod->label(resident.container)
                            : !task.process.is_kernel_thread ? task.cgroups.shown()
                            : task.is_movable()              ? "the kernel, movable"
                                                             : "the kernel, bound";
    for (const Thread& thread : task.threads) {
      if (!thread.allowed.contains(cpu)) continue;
      Group& group = groups[who];
      const bool was_here = thread.stat.last_cpu == cpu;
      if (group.example == nullptr || (was_here && group.last_here == 0)) group.example = &task;
      ++group.threads;
      group.last_here += was_here ? 1 : 0;
    }
  }
  Rows rows;
  for (const auto& [who, group] : groups)
    rows.push_back({{"who", who},
                    {"threads", group.threads},
                    {"last_ran_here", group.last_here},
                    {"such_as", group.example->label()}});
  return rows;
}

Rows tuning_of(const Plan& plan, int cpu) {
  std::set<std::string> cgroups;
  Rows rows;
  for (const Desired& desired : plan.desired) {
    const auto& [kind, subject] = desired.resource;
    const KindRow& row = plan.row(desired);
    if (kind == Kind::kExclusiveCpus && desired.cpus().contains(cpu)) cgroups.insert(subject);
    const bool is_here = kind == Kind::kPartition ? cgroups.contains(subject)
                                                  : kind >= Kind::kResumeLatency && subject == std::to_string(cpu);
    if (is_here && !desired.restoring)
      rows.push_back({{"setting", row.name},
                      {"wanted", row.format(desired.value)},
                      {"actual", row.format(desired.seen.value_or(""))}});
  }
  return rows;
}

Explanation explain_cpu(const Facts& facts, int cpu) {
  const Machine& machine = facts.node.machine;
  const char* quiet = !facts.quiet                      ? ""
                      : facts.quiet->cpus.contains(cpu) ? "yes"
                      : facts.quiet->owners_are_known   ? "no"
                                                        : "";
  Explanation explanation{{{"cpu", cpu},
                           {"siblings", (machine.whole_cores({cpu}) - CpuSet{cpu}).str()},
                           {"pool", has_known_pool(facts, cpu) ? std::string(facts.pool_of(cpu)) : ""},
                           {"why", has_known_pool(facts, cpu) ? reason_for(facts, cpu) : ""},
                           {"owner", owner_of(facts, cpu)},
                           {"quiet", quiet},
                           {"node", ""}},
                          {}};
  for (const NumaNode& node : machine.nodes) {
    if (node.cpus.contains(cpu)) explanation.summary.back().value = node.id;
  }
  const auto add = [&](const char* key, const char* title, const auto& part, const auto& rows_of) {
    if (part) return explanation.sections.push_back({key, title, rows_of()});
    explanation.warnings.push_back({"not-checked", part.error().message});
  };
  add("others", "Who else may run there", facts.tasks, [&] { return other_threads_on(facts, cpu); });
  add("interrupts", "Interrupts that may fire there", facts.interrupts, [&] {
    Rows rows;
    std::map<int, std::string> reasons;
    if (facts.quiet && facts.quiet->cpus.contains(cpu)) {
      for (const PlannedInterrupt& planned : facts.quiet->interrupts)
        reasons[planned.number] = planned.wanted ? "drift: it belongs on " + planned.wanted->str() : planned.reason;
    }
    for (const Interrupt& interrupt : *facts.interrupts) {
      if (!interrupt.allowed.contains(cpu)) continue;
      rows.push_back({{"irq", interrupt.number},
                      {"device", interrupt.device},
                      {"has_fired_here", interrupt.fired.contains(cpu) ? "yes" : "no"}});
      if (!reasons.empty()) rows.back().push_back({"why", reasons[interrupt.number]});
    }
    return rows;
  });
  if (facts.quiet)
    explanation.sections.push_back({"tuning", "What its pod has asked for", tuning_of(facts.decision->in_force, cpu)});
  return explanation;
}

Result<Explanation> explain_pod_named(const Facts& facts, std::string_view name) {
  const std::vector<PodDeclaration> declarations = read_declarations(facts);
  NamedPod named = TRY(find_pod(facts, declarations, name));
  Answers answers = answer_for(facts, named.pod, declarations, named.container);
  if (!named.container.empty())
    std::erase_if(named.pod.containers, [&](const SeenContainer& one) { return one.label() != named.container; });
  Explanation explanation = explain_pod(facts, named.pod);
  explanation.answers = std::move(answers);
  return explanation;
}

// The number in "cpu6", "cpu:6" or "cpu 6".
std::optional<int> number_with(std::string_view prefix, std::string_view subject) {
  if (!subject.starts_with(prefix)) return std::nullopt;
  subject.remove_prefix(prefix.size());
  if (subject.starts_with(':') || subject.starts_with(' ')) subject.remove_prefix(1);
  return subject.starts_with('-') ? std::nullopt : parse_integer<int>(subject);
}

Result<Explanation> explain_subject(const Facts& facts, std::string_view subject) {
  const std::optional<int> bare = number_with("", subject);
  const std::optional<int> pid = bare ? bare : number_with("pid", subject);
  const std::optional<int> cpu = bare ? bare : number_with("cpu", subject);
  if (std::optional<Explanation> process = pid ? explain_process(facts, *pid) : std::nullopt)
    return *std::move(process);
  const CpuSet& present = facts.node.machine.present;
  if (cpu && *cpu < kMaxCpus && present.contains(*cpu)) return explain_cpu(facts, *cpu);
  // The start of a container's id may be all digits.
  if (bare) {
    if (Result<Explanation> container = explain_pod_named(facts, subject)) return container;
  }
  if (pid && !facts.tasks) return Failure(facts.tasks.error());
  if (pid) return bad_input(fmt::format("there is no process {}", *pid));
  if (cpu) return bad_input(fmt::format("there is no CPU {}; choose from {}", *cpu, present.str()));
  return explain_pod_named(facts, subject.substr(subject.starts_with("pod:") || subject.starts_with("pod ") ? 4 : 0));
}

void make_printable(Row& row) {
  for (Explanation::Field& field : row) {
    if (std::string* text = std::get_if<std::string>(&field.value)) *text = printable(*text);
  }
}

}  // namespace

Result<Explanation> explain(const Facts& facts, std::string_view subject) {
  Explanation explanation = TRY(explain_subject(facts, subject));
  // JSON is often printed on a terminal too, so control characters are escaped for both forms.
  make_printable(explanation.summary);
  for (Explanation::Section& section : explanation.sections) std::ranges::for_each(section.rows, make_printable);
  const Result<void>& known = facts.kubelet_is_known ? facts.owners_are_known : facts.kubelet_is_known;
  if (!known) explanation.warnings.push_back({"not-checked", known.error().message});
  return explanation;
}

void read_all_levels(const Facts& facts) {
  (void)load_annotations(facts.node.root);
  (void)load_tuning(facts.node.root);
  CpuSet cpus;
  for (const Task& task : if_known(facts.tasks)) levels_for(facts, task.cgroups, cpus);
  std::vector<SeenPod> pods = pods_of_other_driver(facts);
  std::ranges::copy(if_known(facts.pods), std::back_inserter(pods));
  for (const SeenPod& pod : pods) {
    levels_for(facts, Membership::all_in(pod.cgroup), cpus);
    limits_of_containers(facts.node, pod);
    logged_containers_of(facts.node.root, pod);
  }
}

}  // namespace coreward
