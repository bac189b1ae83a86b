#include "agent/inputs/manifests/manifests.h"

#include <algorithm>
#include <list>
#include <set>

#include <fmt/core.h>

#include "agent/inputs/formats/read_stream.h"
#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/manifests/pod_reader.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// `kubectl get pods -A -o json` has about 500 values a pod.
constexpr YamlLimits kLimits{.bytes = kLargestManifest, .depth = 64, .values = 2'000'000};

// Multiplies without overflow. Each factor is capped just above the limit, since any larger count is refused anyway.
std::size_t times(std::size_t a, std::size_t b) { return std::min(a, kMostPods + 1) * std::min(b, kMostPods + 1); }

// `kubectl get all` lists a Deployment, its ReplicaSets and their pods, and only the last of these must count.
std::set<std::string> controllers_of(const std::vector<ManifestObject>& objects) {
  std::set<std::string> controllers;
  for (const ManifestObject& object : objects) {
    const TreeNode* owners = object.tree->find({"metadata", "ownerReferences"});
    if (owners == nullptr || has_ended(*object.tree)) continue;
    if (object.kind != "Pod" && !is_workload(object.kind) && !is_virtual_machine(*object.tree, object.kind)) continue;
    const std::string namespace_name = namespace_of(*object.tree);
    for (const TreeNode& owner : owners->children) {
      if (owner.text_at({"controller"}) == "true" && owner.text_at({"kind"}) != "Pod")
        controllers.insert(object_key(namespace_name, owner.text_at({"kind"}), owner.text_at({"name"})));
    }
  }
  return controllers;
}

// Turns the objects of one file into pods.
class WorkloadReader {
 public:
  WorkloadReader(const ManifestFile& file, const OwnSettings& settings, const ClusterObjects& cluster,
                 Manifests& manifests)
      : file_(file),
        reader_(file, settings, cluster),
        cluster_(cluster),
        manifests_(manifests),
        pods_(manifests.pods) {}

  Result<void> add_all(const std::vector<ManifestObject>& objects) {
    const std::set<std::string> controllers = controllers_of(objects);
    for (const ManifestObject& object : objects) {
      if (controllers.contains(object_key(object))) continue;
      Result<void> added = add(object);
      if (added) continue;
      if (!object.lacks_parameters) return added;
      constexpr const char* kText =
          "a Template's {} is left out, since a parameter has no value; give the output of `oc process`";
      file_.warn("not-checked", {object.kind_line(), fmt::format(kText, described(object))});
    }
    return {};
  }

 private:
  Result<void> add(const ManifestObject& object) {
    const TreeNode& tree = *object.tree;
    const std::string& kind = object.kind;
    if (is_virtual_machine(tree, kind)) return add_virtual_machine(object);
    // A custom resource may have the name of a workload, and another shape.
    const bool has_other_shape = is_custom_resource(tree) && tree.find({"spec", "template"}) == nullptr &&
                                 tree.find({"spec", "jobTemplate"}) == nullptr;
    if (kind == "Pod" || (is_workload(kind) && !has_other_shape)) {
      TRY(check_own_keys(tree, tree,
                         kind == "PodTemplate" ? ManifestLevel::kPodTemplateObject : ManifestLevel::kObject));
      file_.warn_of_repeats(tree);
      return kind == "Pod" ? add_pod(tree) : add_workload(object);
    }
    // Unknown kinds are skipped, so a misspelt kind would silently drop a pod. That is why a near miss is an error.
    const std::optional<std::string_view> meant = kind_meant(tree, kind);
    if (!meant) return add_other(object);
    const TreeNode* named = tree.find({"kind"});
    const TreeNode& culprit = named != nullptr ? *named : tree;
    TRY(file_.refuse(slip_in_value(culprit)));
    return file_.wrong(culprit, "kind",
                       fmt::format("{} is no kind; the nearest known one is {}", in_quotes(kind), *meant));
  }

  static std::string described(const ManifestObject& object) {
    return printable(object.kind) + " " + in_quotes(object.tree->text_at({"metadata", "name"}));
  }

  // Like check_keys, but it does not warn about a custom resource, which has keys of its own outside its pod template.
  Result<void> check_own_keys(const TreeNode& object, const TreeNode& map, ManifestLevel level) const {
    return is_custom_resource(object) ? file_.refuse(find_wrong_key(map, level)) : file_.check_keys(map, level);
  }

  Result<void> add_pod(const TreeNode& object) {
    const PodSpec pod = TRY(reader_.read_pod(object, object, pods_.size()));
    const TreeNode* node = object.find({"spec", "nodeName"});
    if (node != nullptr && !node->text.empty() && !pod.deleted) {
      if (node_name_.empty()) node_name_ = node->text;
      if (node->text != node_name_) {
        file_.warn("configuration", {node->line,
                                     "nodeName: the pods are on several nodes, and all are simulated on this one; "
                                     "select one with --field-selector spec.nodeName=NODE"});
      }
    }
    return append(object, pod, 1);
  }

  Result<void> append(const TreeNode& object, const PodSpec& pod, std::size_t replicas) {
    if (replicas > kMostPods - std::min(pods_.size(), kMostPods))
      return file_.wrong(object, "spec",
                         fmt::format("the limit is {} pods in all; simulate one node's share", kMostPods));
    // Each replica has a copy of its resources' names, which costs as much memory as a container does.
    for (const ContainerSpec& container : pod.containers)
      manifests_.containers += replicas * std::max<std::size_t>(1, container.others.size() / 2);
    if (manifests_.containers > kMostContainersInAll) {
      return file_.wrong(
          object, "spec",
          fmt::format("the limit is {} containers in all; simulate one node's share", kMostContainersInAll));
    }
    for (std::size_t replica = 0; replica < replicas; ++replica) {
      pods_.push_back(pod);
      if (replicas > 1) pods_.back().name += fmt::format("-{}", replica);
    }
    return {};
  }

  // A Job runs no more pods at once than are still to complete. See
  // https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/job/job_controller.go.
  Result<std::size_t> pods_of_job(const TreeNode& object, const TreeNode& spec) const {
    const std::size_t parallelism = TRY(file_.count_at(spec, {"parallelism"})).value_or(1);
    const std::optional<std::size_t> completions = TRY(file_.count_at(spec, {"completions"}));
    const std::size_t succeeded = TRY(file_.count_at(object, {"status", "succeeded"})).value_or(0);
    if (completions) return std::min(parallelism, *completions - std::min(*completions, succeeded));
    if (succeeded == 0) return parallelism;
    return TRY(file_.count_at(object, {"status", "active"})).value_or(0);
  }

  Result<void> add_workload(const ManifestObject& workload) {
    const TreeNode& object = *workload.tree;
    const std::string& kind = workload.kind;
    const TreeNode* spec = &object;
    if (kind == "CronJob") {
      TRY(check_own_keys(object, *TRY(file_.child(object, {"spec"})), ManifestLevel::kCronJobSpec));
      spec = TRY(file_.child(object, {"spec", "jobTemplate"}));
      TRY(check_own_keys(object, *spec, ManifestLevel::kTemplate));
    }
    if (kind != "PodTemplate") {
      spec = TRY(file_.child(*spec, {"spec"}));
      TRY(check_own_keys(object, *spec, level_of_spec(kind)));
    }
    const std::size_t replicas =
        kind.ends_with("Job") ? TRY(pods_of_job(object, *spec)) : TRY(file_.count_at(*spec, {"replicas"})).value_or(1);
    const TreeNode* source = TRY(file_.child(*spec, {"template"}));
    TRY(file_.check_keys(*source, ManifestLevel::kTemplate));
    PodSpec pod = TRY(reader_.read_pod(object, *source, pods_.size()));
    // A DaemonSet makes no pod for a node that it does not select.
    const bool skips_this_node = kind == "DaemonSet" && pod.constraints->is_for_windows;
    return add_replicas(workload, std::move(pod), skips_this_node ? 0 : replicas);
  }

  Result<void> add_replicas(const ManifestObject& workload, PodSpec pod, std::size_t replicas) {
    pod.workload = fmt::format("{}/{}", workload.kind, pod.name);
    const std::size_t first = pods_.size();
    TRY(append(*workload.tree, pod, cluster_.scaled(workload, replicas)));
    remove_surplus_replicas(pod, first);
    return {};
  }

  // A workload that is given again replaces the earlier one, so the replicas that it no longer has are deleted.
  void remove_surplus_replicas(const PodSpec& workload, std::size_t first) {
    std::set<std::string> surplus;
    for (std::size_t i = 0; i < pods_.size(); ++i) {
      if (pods_[i].workload != workload.workload || pods_[i].namespace_name != workload.namespace_name) continue;
      surplus.erase(pods_[i].name);
      if (i < first && !pods_[i].deleted) surplus.insert(pods_[i].name);
    }
    PodSpec removal = workload;
    removal.deleted = true;
    removal.containers = std::vector<ContainerSpec>();
    for (const std::string& name : surplus) {
      removal.name = name;
      pods_.insert(pods_.begin() + static_cast<std::ptrdiff_t>(first), removal);
    }
  }

  Result<void> add_virtual_machine(const ManifestObject& object) {
    const TreeNode& tree = *object.tree;
    file_.warn_of_repeats(tree);
    const TreeNode* machine = &tree;
    if (object.kind == "VirtualMachinePool") machine = TRY(file_.child(tree, {"spec", "virtualMachineTemplate"}));
    const bool is_stopped = !TRY(file_.flag_at(*machine, {"spec", "running"})).value_or(true) ||
                            machine->text_at({"spec", "runStrategy"}) == "Halted";
    if (is_stopped || machine->find({"spec", "instancetype"}) != nullptr) {
      const char* why = is_stopped ? "it is stopped; to count it, give it runStrategy: Always"
                                   : "its size is in an instancetype; to count it, give its VirtualMachineInstance";
      file_.warn("not-checked",
                 {object.kind_line(), fmt::format("the {} is left out, since {}", described(object), why)});
      return {};
    }
    const TreeNode* source =
        object.kind == "VirtualMachineInstance" ? &tree : TRY(file_.child(*machine, {"spec", "template"}));
    const std::size_t replicas = TRY(file_.count_at(tree, {"spec", "replicas"})).value_or(1);
    return add_replicas(object, TRY(reader_.read_launcher(tree, *source, pods_.size())), replicas);
  }

  Result<void> add_other(const ManifestObject& object) {
    if (!describes_pods(*object.tree, object.kind)) return {};
    std::string verdict =
        "is not simulated, so its pods are left out; to count them, give their template in a Deployment";
    if (is_replicated_plainly(*object.tree, object.kind)) {
      file_.warn_of_repeats(*object.tree);
      const std::size_t pods_before = pods_.size();
      const Result<std::size_t> templates = add_templates_in(object, *TRY(file_.child(*object.tree, {"spec"})), "", 1);
      // Its controller may complete a template that the API server would refuse.
      if (!templates) {
        pods_.resize(pods_before);
        verdict = "is not simulated, so its pods are left out: " + templates.error().message;
      } else if (*templates > 0) {
        verdict = "is counted by its pod templates, without any pod or container that its controller adds";
      }
    }
    file_.warn("not-checked", {object.kind_line(), fmt::format("kind: {} {}", in_quotes(object.kind), verdict)});
    return {};
  }

  // Returns the number of pod templates. Each count on the way down to one multiplies its pods, and `role` names them.
  Result<std::size_t> add_templates_in(const ManifestObject& object, const TreeNode& node, const std::string& role,
                                       std::size_t copies) {
    if (!has_pod_template(node)) return 0;
    for (const std::string_view key : {"replicas", "numOfHosts"})
      copies = times(copies, TRY(file_.count_at(node, {key})).value_or(1));
    if (node.find({"template", "spec", "containers"}) != nullptr) {
      PodSpec pod = TRY(reader_.read_pod(*object.tree, *node.find({"template"}), pods_.size()));
      if (!role.empty()) pod.name.append("-").append(role, 0, kLongestName);
      TRY(add_replicas(object, std::move(pod), times(copies, TRY(pods_of_job(TreeNode(), node)))));
      return 1;
    }
    std::size_t templates = 0;
    for (const TreeNode& inner : node.children) {
      std::string inner_role = node.is_list() ? inner.text_at({"name"}) + inner.text_at({"groupName"}) : inner.key;
      if (inner_role.empty()) inner_role = std::to_string(templates);
      templates += TRY(
          add_templates_in(object, inner, inner.key == "template" || inner.key == "spec" ? role : inner_role, copies));
    }
    return templates;
  }

  const ManifestFile& file_;
  PodReader reader_;
  const ClusterObjects& cluster_;
  Manifests& manifests_;
  std::vector<PodSpec>& pods_;
  std::string node_name_;  // of the first pod that has one
};

// Holds all files until the last is read, since a LimitRange or an autoscaler may come after the pods that it changes.
class ManifestSet {
 public:
  explicit ManifestSet(Manifests& manifests) : manifests_(manifests) {}

  Result<void> parse(std::string_view text, const std::string& name) {
    std::vector<TreeNode> documents = TRY(read_printed_objects(text, name, limits_, bears_on_placement));
    if (documents.empty()) return bad_input(name + ": it is empty; did the command that wrote it fail?");
    for (const TreeNode& document : documents) limits_.values -= std::min(limits_.values, document.count_values());
    Parsed& parsed = files_.emplace_back(Parsed{{name, manifests_.warnings}, std::move(documents), {}});
    parsed.objects = TRY(find_objects(parsed.documents, parsed.file));
    for (const ManifestObject& object : parsed.objects) {
      Result<void> added = cluster_.add(object, parsed.file);
      if (!added && !object.lacks_parameters) return added;
    }
    return {};
  }

  Result<void> add_pods(const OwnSettings& settings) {
    for (const Parsed& parsed : files_)
      TRY(WorkloadReader(parsed.file, settings, cluster_, manifests_).add_all(parsed.objects));
    return {};
  }

 private:
  struct Parsed {
    ManifestFile file;
    std::vector<TreeNode> documents;
    std::vector<ManifestObject> objects;
  };

  Manifests& manifests_;
  YamlLimits limits_ = kLimits;  // reduced by the values of the files that were parsed so far
  std::list<Parsed> files_;
  ClusterObjects cluster_;
};

}  // namespace

Result<void> read_manifests(std::string_view text, const std::string& file, const OwnSettings& settings,
                            Manifests& manifests) {
  ManifestSet set(manifests);
  TRY(set.parse(text, file));
  return set.add_pods(settings);
}

Result<Manifests> load_manifests(const std::vector<std::string>& files, const OwnSettings& settings) {
  Manifests manifests;
  ManifestSet set(manifests);
  for (const std::string& file : files) {
    const std::string text = TRY(read_stream(file, kLargestManifest));
    TRY(set.parse(text, stream_name(file)));
  }
  TRY(set.add_pods(settings));
  return manifests;
}

}  // namespace coreward
