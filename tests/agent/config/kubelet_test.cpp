#include <gmock/gmock.h>

#include "agent/inputs/kubelet/kubelet_json.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "node.h"

namespace coreward {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

constexpr const char* kConfig = "/var/lib/kubelet/config.yaml";
constexpr const char* kDefault = "/etc/default/kubelet";
constexpr const char* kUnit = "/usr/lib/systemd/system/kubelet.service";
constexpr const char* kK3sConfig = "/etc/rancher/k3s/config.yaml";
constexpr const char* kEviction = "evictionHard.memory.available";

// Its body starts on line 3.
std::string document(const std::string& body) {
  return "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n" + body + "\n";
}

std::string unit(const std::string& body) { return "[Unit]\nDescription=kubelet\n[Service]\n" + body + "\n"; }

std::string k3s_drop_in(const std::string& name) { return "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/" + name; }

// A kubeadm node with no unit.
NodeFiles node(const std::string& body, const std::string& flags = "", const std::vector<std::string>& drop_ins = {}) {
  NodeFiles files{{kConfig, document(body)},
                  {kDefault, "KUBELET_EXTRA_ARGS=" + std::string(drop_ins.empty() ? "" : "--config-dir=/d ") + flags}};
  for (std::size_t i = 0; i < drop_ins.size(); ++i) files["/d/" + std::to_string(i) + ".conf"] = document(drop_ins[i]);
  return files;
}

NodeFiles with(NodeFiles files, const NodeFiles& more) {
  for (const auto& file : more) files[file.first] = file.second;
  return files;
}

// What the kubelet's and kubeadm's packages install.
NodeFiles packages() {
  return {{kUnit, unit("ExecStart=/usr/bin/kubelet")},
          {std::string(kUnit) + ".d/10-kubeadm.conf", R"([Service]
Environment="KUBECONFIG_ARGS=--kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
)"},
          {kDefault, "KUBELET_EXTRA_ARGS=\n"}};
}

// `fields` has no "kubelet." prefix. Whatever loads must also survive being stored.
void expect_fields(const Config& config, const Described& fields,
                   std::string ConfigEntry::*part = &ConfigEntry::value) {
  ASSERT_TRUE(config.settings.kubelet);
  Described wanted;
  for (const auto& field : fields) wanted["kubelet." + field.first] = field.second;
  EXPECT_EQ(described(config, wanted, part), wanted);
  const std::string json = to_kubelet_json(*config.settings.kubelet);
  EXPECT_TRUE(must(from_kubelet_json(json, "stored")) == *config.settings.kubelet) << json;
}

struct Case {
  const char* name;
  NodeFiles files;
  Described fields;
  std::size_t warnings = 0;
};

void expect_cases(const std::vector<Case>& cases) {
  for (const Case& row : cases) {
    SCOPED_TRACE(row.name);
    const Result<Config> config = load_node(row.files);
    ASSERT_TRUE(config) << config.error().message;
    expect_fields(*config, row.fields);
    // Many rows have bare numbers, of which the cases in tests/cli check the warning.
    std::vector<std::string> said;
    for (const Diagnostic& warning : config->warnings) {
      if (warning.message.find("needs text") == std::string::npos) said.push_back(warning.message);
    }
    EXPECT_EQ(said.size(), row.warnings) << comma_separated(said);
  }
}

TEST(KubeletFields, AnEmptyDocumentHasTheDefaults) {
  KubeletSettings defaults;
  defaults.memory_eviction.value = kDefaultEviction;
  const Config config = must(load_node(node("unknown: {a: [1]}")));
  EXPECT_TRUE(config.settings.kubelet == defaults);
  for (const ConfigEntry& entry : describe(config)) EXPECT_EQ(entry.origin, "default") << entry.key;
}

TEST(KubeletFields, AFileAndFlagsSayTheSame) {
  const Config file = must(load_node(node(R"(cgroupRoot: /k8s
cgroupDriver: systemd
enforceNodeAllocatable: [kube-reserved, system-reserved-compressible]
kubeReserved: {cpu: 1, memory: 100Mi, pid: "738", ephemeral-storage: 1Gi}
kubeReservedCgroup: /kube
systemReserved: {cpu: 0.1}
systemReservedCgroup: /system
evictionHard: {memory.available: 5%}
cpuManagerPolicy: static
cpuManagerPolicyOptions: {full-pcpus-only: true, strict-cpu-reservation: "T", align-by-socket: "false"}
topologyManagerPolicy: restricted
topologyManagerScope: pod)")));
  const KubeletSettings& kubelet = file.settings.kubelet.value();
  EXPECT_EQ(kubelet.cgroup_root.value, "/k8s");
  EXPECT_EQ(kubelet.driver.value().value, CgroupDriver::kSystemd);
  EXPECT_FALSE(kubelet.enforce_pods.value);
  EXPECT_EQ(kubelet.kube_reserved.enforcement.value, Enforcement::kAll);
  EXPECT_EQ(kubelet.kube_reserved.amounts.pids.value().value.value(), 738);
  EXPECT_EQ(kubelet.kube_reserved.cgroup.value().value, "/kube");
  EXPECT_EQ(kubelet.system_reserved.enforcement.value, Enforcement::kCompressible);
  EXPECT_EQ(kubelet.system_reserved.amounts.cpu.value().value.milli_value(), 100);
  EXPECT_EQ(static_cast<std::int64_t>(16777216000.0 * kubelet.memory_eviction.value.fraction), 838860812);
  EXPECT_TRUE(kubelet.static_policy.value);
  EXPECT_TRUE((kubelet.cpu_options.value == CpuOptions{.full_pcpus_only = true, .strict_cpu_reservation = true}));
  EXPECT_EQ(kubelet.topology_policy.value, TopologyPolicy::kRestricted);
  EXPECT_EQ(kubelet.topology_scope.value, TopologyScope::kPod);
  expect_fields(file, {{"enforceNodeAllocatable", "kube-reserved, system-reserved-compressible"},
                       {"cpuManagerPolicyOptions", "full-pcpus-only, strict-cpu-reservation"}});

  const Config flags = must(load_node(node(
      "",
      "--cgroup-root /k8s --cgroup_driver=systemd "
      "--enforce-node-allocatable=kube-reserved,system-reserved-compressible "
      "--kube-reserved=cpu=1,memory=100Mi,pid=738 --kube-reserved-cgroup=/kube --system-reserved cpu=100m "
      "--system-reserved-cgroup=/system --eviction-hard=memory.available<5% --cpu-manager-policy=static "
      "--cpu-manager-policy-options=full-pcpus-only=true,strict-cpu-reservation=1 --topology-manager-policy=restricted "
      "--topology-manager-scope=pod --cgroups-per-qos")));
  EXPECT_TRUE(flags.settings.kubelet == kubelet);
}

TEST(KubeletFields, MergeAsInTheKubelet) {
  const std::string both = "kubeReserved: {cpu: 1, memory: 1Gi}";
  const std::string disk = "evictionHard: {nodefs.available: 5%}";
  expect_cases({
      {"a drop-in merges a map",
       node(both, "", {"kubeReserved: {cpu: 2}", "kubeReserved: {pid: 9}"}),
       {{"kubeReserved.cpu", "2"}, {"kubeReserved.memory", "1Gi"}, {"kubeReserved.pid", "9"}}},
      {"null deletes a key",
       node(both, "", {"kubeReserved: {cpu: null}"}),
       {{"kubeReserved.cpu", ""}, {"kubeReserved.memory", "1Gi"}}},
      {"null brings a default back",
       node("enforceNodeAllocatable: [none]", "", {"enforceNodeAllocatable:"}),
       {{"enforceNodeAllocatable", "pods"}}},
      {"empty text clears",
       node("kubeReservedCgroup: /k\ncgroupRoot: /r", "", {"kubeReservedCgroup: ''\ncgroupRoot: ''"}),
       {{"kubeReservedCgroup", ""}, {"cgroupRoot", "/"}}},
      {"a flag replaces a map",
       node(both, "--kube-reserved=cpu=3", {"kubeReserved: {pid: 9}"}),
       {{"kubeReserved.cpu", "3"}, {"kubeReserved.memory", ""}, {"kubeReserved.pid", ""}}},
      {"repeats add up",
       node("", "--kube-reserved='cpu=1, pid = 5,' --kube-reserved=cpu=2"),
       {{"kubeReserved.cpu", "2"}, {"kubeReserved.pid", "5"}}},
      {"the last scalar wins",
       node("reservedSystemCPUs: 0", "--reserved-cpus=1 --reserved-cpus=2-3"),
       {{"reservedSystemCPUs", "2-3"}}},
      {"an empty flag clears", node("reservedSystemCPUs: 0", "--reserved-cpus="), {{"reservedSystemCPUs", ""}}},
      {"a bad value that is overridden",
       node("kubeReserved: {cpu: lots}", "--kube-reserved=cpu=1"),
       {{"kubeReserved.cpu", "1"}}},
      {"unknown flags",
       node("", "--rotate-certificates --reserved-cpus 1,3 -v 2 --node-ip 192.0.2.1 --cgroup-root=/r"),
       {{"reservedSystemCPUs", "1,3"}, {"cgroupRoot", "/r"}}},
      {"an empty list",
       node("enforceNodeAllocatable: []\ncgroupsPerQOS: no"),
       {{"enforceNodeAllocatable", "none"}, {"cgroupsPerQOS", "false"}}},
      {"an empty list under drop-ins",
       node("enforceNodeAllocatable: []", "", {""}),
       {{"enforceNodeAllocatable", "pods"}}},
      {"an empty list in a drop-in",
       node("", "", {"enforceNodeAllocatable: []"}),
       {{"enforceNodeAllocatable", "none"}}},
      {"only storage is reserved",
       node("enforceNodeAllocatable: [kube-reserved]\nkubeReservedCgroup: /k\nkubeReserved: {ephemeral-storage: 1Gi}"),
       {{"enforceNodeAllocatable", "kube-reserved"}}},
      {"one signal drops the others", node(disk), {{kEviction, "0%"}}},
      {"so does an empty map", node("evictionHard: {}"), {{kEviction, "0%"}}},
      {"null keeps them", node("evictionHard:"), {{kEviction, "100Mi"}}},
      {"so does merging", node(disk + "\nmergeDefaultEvictionSettings: true"), {{kEviction, "100Mi"}}},
      {"but not from a drop-in", node(disk, "", {"mergeDefaultEvictionSettings: true"}), {{kEviction, "0%"}}},
      {"a drop-in keeps the defaults", node("", "", {disk}), {{kEviction, "100Mi"}}},
      {"a flag drops them",
       node("mergeDefaultEvictionSettings: true", "--eviction-hard=nodefs.available<5%"),
       {{kEviction, "0%"}}},
      {"100% is off", node("evictionHard: {memory.available: 100%}"), {{kEviction, "0%"}}},
      {"ignored eviction", node("", "--experimental-allocatable-ignore-eviction --v=2"), {{kEviction, "0%"}}},
      {"flags alone have no default", {{kDefault, "ARGS=--reserved-cpus=0"}}, {{kEviction, "0%"}}},
      {"an unknown option",
       node("cpuManagerPolicy: static\ncpuManagerPolicyOptions: {new: 'true'}"),
       {{"cpuManagerPolicyOptions", ""}},
       1},
      {"options without the policy",
       node("cpuManagerPolicyOptions: {full-pcpus-only: 'true'}"),
       {{"cpuManagerPolicy", "none"}},
       1},
      {"no header", {{kConfig, "reservedSystemCPUs: 1"}}, {{"reservedSystemCPUs", "1"}}, 1},
      {"kubeadm's documents",
       {{kConfig, "---\nkind: InitConfiguration\ncgroupRoot: /no\n---\n" + document("cgroupRoot: /r")}},
       {{"cgroupRoot", "/r"}}},
      {"a folder that is missing", node("cgroupRoot: /r", "--config-dir=/d"), {{"cgroupRoot", "/r"}}, 1},
      {"folders in name order",
       with(node("", "--config-dir=/d/"), {{"/d/a/z.conf", document("cgroupRoot: /first\nreservedSystemCPUs: 1")},
                                           {"/d/a.conf", document("cgroupRoot: /last")},
                                           {"/d/b.yaml", "?"}}),
       {{"cgroupRoot", "/last"}, {"reservedSystemCPUs", "1"}},
       1},
  });
}

TEST(KubeletFields, EachValueHasItsOrigin) {
  const Config config = must(load_node(
      node("kubeReserved:\n  cpu: 1", "--reserved-cpus=0 --system-reserved=pid=1", {"kubeReserved: {memory: 1Gi}"})));
  expect_fields(config,
                {{"kubeReserved.cpu", "/var/lib/kubelet/config.yaml:4: kubeReserved.cpu"},
                 {"kubeReserved.memory", "/d/0.conf:3: kubeReserved.memory"},
                 {"reservedSystemCPUs", "/etc/default/kubelet: --reserved-cpus"},
                 {"systemReserved.pid", "/etc/default/kubelet: --system-reserved pid"}},
                &ConfigEntry::origin);
  EXPECT_THAT(config.kubelet_files, ElementsAre(kDefault, kConfig, "/d/0.conf"));
}

TEST(KubeletFields, RefusalsNameFileLineKeyAndFix) {
  const std::string static_options = "cpuManagerPolicy: static\ncpuManagerPolicyOptions: ";
  const struct {
    std::string body;
    const char* start;
    const char* fix;
  } cases[] = {
      {"kubeReserved:\n  pids: 1", "4: kubeReserved.pids", "ephemeral-storage, pid"},
      {"kubeReserved: {ephemeral-storage: -1}", "3: kubeReserved.ephemeral-storage", "0 or more"},
      {"systemReserved: {memory: 1GB}", "3: systemReserved.memory", "100Mi"},
      {"systemReserved: {memory: null}", "3: systemReserved.memory", "single value"},
      {"systemReserved: cpu=1", "3: systemReserved", "must be a map"},
      {"reservedSystemCPUs: 0-", "3: reservedSystemCPUs", "0-3,8"},
      {"reservedSystemCPUs: [0]", "3: reservedSystemCPUs", "single value"},
      {"reservedSystemCPUs: 0\nkubeReservedCgroup: /k", "3: reservedSystemCPUs", "coreward.toml instead"},
      {"enforceNodeAllocatable: pods", "3: enforceNodeAllocatable", "[pods]"},
      {"enforceNodeAllocatable: [pod]", "3: enforceNodeAllocatable", "one of pods"},
      {"enforceNodeAllocatable: [pods, pods]", "3: enforceNodeAllocatable", "once"},
      {"enforceNodeAllocatable: [pods, none]", "3: enforceNodeAllocatable", "alone"},
      {"enforceNodeAllocatable: [kube-reserved, kube-reserved-compressible]", "3: enforceNodeAllocatable", "keep one"},
      {"enforceNodeAllocatable: [kube-reserved]\nkubeReserved: {cpu: 1}", "3: enforceNodeAllocatable",
       "needs kubeReservedCgroup"},
      {"enforceNodeAllocatable: [system-reserved]\nsystemReservedCgroup: /s", "3: enforceNodeAllocatable",
       "needs systemReserved;"},
      {"cgroupsPerQOS: false", "3: cgroupsPerQOS", "set that list to []"},
      {"cgroupsPerQOS: maybe", "3: cgroupsPerQOS", "true or false"},
      {"cgroupDriver: \"\\e[2J\"", "3: cgroupDriver: \"\\x1b[2J\"", "systemd, cgroupfs"},
      {"evictionHard: {memory.free: 1Gi}", "3: evictionHard.memory.free", "memory.available"},
      {"evictionHard: {memory.available: 0}", "3: evictionHard.memory.available", "0%"},
      {"evictionHard: {nodefs.available: 101%}", "3: evictionHard.nodefs.available", "to 100%"},
      {"evictionHard: {memory.available: nan%}", "3: evictionHard.memory.available", "to 100%"},
      {"cpuManagerPolicy: Static", "3: cpuManagerPolicy", "none, static"},
      {"topologyManagerPolicy: numa", "3: topologyManagerPolicy", "single-numa-node"},
      {static_options + "{full-pcpus-only: sure}", "4: cpuManagerPolicyOptions.full-pcpus-only", "true or false"},
      {static_options + "{distribute-cpus-across-numa: t, prefer-align-cpus-by-uncorecache: t}",
       "4: cpuManagerPolicyOptions", "keep one"},
      {static_options + "{align-by-socket: t}\ntopologyManagerPolicy: single-numa-node", "4: cpuManagerPolicyOptions",
       "keep one"},
  };
  for (const auto& row : cases) {
    EXPECT_THAT(refusal(load_node(node(row.body))),
                AllOf(StartsWith(std::string(kConfig) + ":" + row.start), HasSubstr(row.fix)));
  }
}

TEST(KubeletFields, BadFlagsAndFilesAreRefused) {
  const std::pair<NodeFiles, const char*> cases[] = {
      {node("", "--kube-reserved=cpu"), "/etc/default/kubelet: --kube-reserved: \"cpu\" has no \"=\""},
      {node("", "--eviction-hard=memory.available=1Gi"), "has no \"<\""},
      {node("", "--reserved-cpus --v=2"), "write --reserved-cpus=VALUE"},
      {node("", "--cgroups-per-qos false"), "write --cgroups-per-qos=false"},
      {{{kConfig, ""}}, "config.yaml: it holds no kubelet configuration"},
      {{{kConfig, "kind: Pod"}}, "its kind is \"Pod\""},
      {{{std::string(kConfig) + "/inside", ""}}, "not a regular file"},
      {{{kConfig, document(repeated("#\n", 600'000))}}, "limit of 1MiB"},
      {node("", "", {"a: ["}), "/d/0.conf:3: not valid YAML"},
      {node("", "", std::vector<std::string>(257)), "limit of 256"},
      {with(node("", "--config-dir=/d"), {{repeated("/d", 10) + "/a.conf", ""}}), "limit of 8 folders"},
      {{{kK3sConfig, "kubelet-arg:\n- reserved-cpus: 0"}}, "config.yaml:2: kubelet-arg: write each as \"name=value\""},
  };
  for (const auto& row : cases) EXPECT_THAT(refusal(load_node(row.first)), HasSubstr(row.second));
}

TEST(KubeletUnit, IsReadAsSystemdReadsIt) {
  const NodeFiles joined = with(packages(), {{kConfig, document("cgroupRoot: /r\ncgroupDriver: cgroupfs")}});
  const std::string own_drop_ins = "/etc/systemd/system/kubelet.service.d/";
  expect_cases({
      {"kubeadm",
       with(joined, {{"/var/lib/kubelet/kubeadm-flags.env",
                      "KUBELET_KUBEADM_ARGS=\"--cgroup-driver=systemd --reserved-cpus=0\""},
                     {kDefault, "KUBELET_EXTRA_ARGS=--reserved-cpus=1\nUNUSED=--cgroup-root=/no"},
                     {"/etc/sysconfig/kubelet", "KUBELET_EXTRA_ARGS=--cgroup-root=/no"}}),
       {{"cgroupRoot", "/r"}, {"cgroupDriver", "systemd"}, {"reservedSystemCPUs", "1"}}},
      {"a file beats Environment=, even with an empty value",
       with(joined, {{own_drop_ins + "20.conf", unit("Environment=KUBELET_EXTRA_ARGS=--reserved-cpus=1")}}),
       {{"reservedSystemCPUs", ""}}},
      {"an empty value resets",
       with(joined, {{own_drop_ins + "20.conf",
                      unit("EnvironmentFile=\nEnvironment=A=1 'KUBELET_EXTRA_ARGS=--v=2 --reserved-cpus=1'")}}),
       {{"reservedSystemCPUs", "1"}}},
      {"a drop-in hides its namesake",
       with(joined, {{own_drop_ins + "10-kubeadm.conf", unit("ExecStart=\nExecStart=/bin/kubelet --v=2")}}),
       {{"cgroupRoot", "/"}, {kEviction, "0%"}}},
      {"export",
       with(joined, {{kDefault, "export KUBELET_EXTRA_ARGS=--reserved-cpus=1"}}),
       {{"reservedSystemCPUs", ""}},
       1},
      {"a wrapper and continued lines",
       {{"/etc/systemd/system/kubelet.service",
         unit(
             "EnvironmentFile=/etc/sizing*.env\r\nExecStart=-/bin/wrapper --config=/no \\\r\n /usr/bin/kubelet \\\n# "
             "--reserved-cpus=7 \\\n"
             " --root-dir /var/lib/kubelet --system-reserved=cpu=${CPU} \\\n \"--eviction-hard=memory.available<5%%\"\n"
             "[Install]\nExecStart=/bin/no")},
        {kUnit, unit("ExecStart=/bin/kubelet --cgroup-root=/no")},
        {"/etc/sizing-1.env", "CPU=500m"}},
       {{"systemReserved.cpu", "500m"}, {kEviction, "5%"}, {"cgroupRoot", "/"}, {"reservedSystemCPUs", ""}},
       1},
      {"a shell",
       {{kUnit, unit("WorkingDirectory=/srv\nEnvironment=A=--config=k.yaml\nExecStart=/bin/bash -ec 'exec kubelet $$A "
                     "--reserved-cpus 2'")},
        {"/srv/k.yaml", document("cgroupRoot: /r")}},
       {{"cgroupRoot", "/r"}, {"reservedSystemCPUs", "2"}}},
      {"a script by another name",
       {{kUnit, unit("ExecStart=/opt/start --cgroup-root=/r --root-dir /var/lib/kubelet")}},
       {{"cgroupRoot", "/r"}}},
      {"a script that hides the flags",
       with(node("cgroupRoot: /r"),
            {{kUnit, unit("Environment=ARGS=--reserved-cpus=3\nExecStart=/opt/start --verbose")}}),
       {{"cgroupRoot", "/r"}, {"reservedSystemCPUs", "3"}}},
  });
  EXPECT_THAT(must(load_node(joined)).kubelet_files,
              ElementsAre(kUnit, std::string(kUnit) + ".d/10-kubeadm.conf", kDefault, kConfig));
}

TEST(KubeletUnit, ALinkToADeviceMasks) {
  const TempTree tree{{kUnit, unit("ExecStart=/bin/kubelet --cgroup-root=/r")}};
  tree.link("/etc/systemd/system/kubelet.service", "/dev/null");
  // A test may not make a device; what matters is that it is not a regular file.
  tree.make_directory("/dev/null");
  EXPECT_FALSE(must(load_config(tree.root(), {})).settings.kubelet);
}

TEST(KubeletLayouts, AreFoundWithoutAUnit) {
  const NodeFiles openshift{{"/etc/kubernetes/kubelet.conf", document("cgroupDriver: systemd")},
                            {"/etc/node-sizing.env", "SYSTEM_RESERVED_MEMORY=1Gi\nSYSTEM_RESERVED_CPU=500m"}};
  expect_cases({
      {"kubeadm",
       with(node("cgroupRoot: /r"),
            {{"/var/lib/kubelet/kubeadm-flags.env", "KUBELET_KUBEADM_ARGS='--reserved-cpus=0 --cgroup-driver=systemd'"},
             {kDefault, "export KUBELET_EXTRA_ARGS=\"--reserved-cpus=1\""},
             {"/etc/sysconfig/kubelet", "KUBELET_EXTRA_ARGS="},
             {"/etc/kubernetes/kubelet.conf", "kind: Config"}}),
       {{"cgroupRoot", "/r"}, {"cgroupDriver", "systemd"}, {"reservedSystemCPUs", "1"}}},
      {"a variable names the file",
       {{kDefault, "KUBELET_OPTS=\"--config /home/k.yaml\""}, {"/home/k.yaml", document("cgroupRoot: /r")}},
       {{"cgroupRoot", "/r"}}},
      {"EKS",
       {{"/etc/kubernetes/kubelet/config.json", document("kubeReservedCgroup: /runtime\nkubeReserved: {cpu: 70m}")},
        {"/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf", document("kubeReservedCgroup: ''")},
        {"/etc/eks/kubelet/environment", "NODEADM_KUBELET_ARGS=\"--reserved-cpus=0\""}},
       {{"kubeReserved.cpu", "70m"}, {"kubeReservedCgroup", ""}, {"reservedSystemCPUs", "0"}}},
      {"older EKS",
       {{"/etc/kubernetes/kubelet/kubelet-config.json", document("cgroupRoot: /r")},
        {"/etc/systemd/system/kubelet.service.d/30-extra.conf",
         unit("Environment='KUBELET_EXTRA_ARGS=--reserved-cpus=0'")}},
       {{"cgroupRoot", "/r"}, {"reservedSystemCPUs", "0"}}},
      {"OpenShift",
       openshift,
       {{"cgroupDriver", "systemd"}, {"systemReserved.cpu", "500m"}, {"systemReserved.memory", "1Gi"}}},
      {"newer OpenShift",
       with(openshift, {{"/etc/openshift/kubelet.conf.d/20-auto-sizing.conf", document("systemReserved: {cpu: 1}")}}),
       {{"systemReserved.cpu", "1"}, {"systemReserved.memory", ""}}},
      {"k3s before its first start",
       {{kK3sConfig, "kubelet-arg: reserved-cpus=0,2"}},
       {{"reservedSystemCPUs", "0,2"}, {kEviction, "0%"}}},
      {"k3s beside idle packages",
       with(packages(), {{k3s_drop_in("00-k3s-defaults.conf"), document("cgroupDriver: systemd")}}),
       {{"cgroupDriver", "systemd"}}},
      {"k3s by its unit",
       {{"/etc/systemd/system/k3s-agent.service",
         unit("ExecStart=/usr/local/bin/k3s \\\n agent \\\n\t'--kubelet-arg=reserved-cpus=1' \\\n\t'--kubelet-arg' "
              "'cgroup-root=/r' --data-dir /k \\\n")},
        {"/k/agent/etc/kubelet.conf.d/50.conf", document("cgroupDriver: systemd")}},
       {{"reservedSystemCPUs", "1"}, {"cgroupRoot", "/r"}, {"cgroupDriver", "systemd"}}},
      {"RKE2",
       {{"/etc/rancher/rke2/config.yaml", "kubelet-arg: [cgroup-root=/no]"},
        {"/etc/rancher/rke2/config.yaml.d/1.yaml", "kubelet-arg:\n- --reserved-cpus=1"},
        {"/etc/rancher/rke2/config.yaml.d/2.yml", "kubelet-arg+: eviction-hard+=memory.available<1Gi"},
        {"/var/lib/rancher/rke2/agent/etc/kubelet.conf.d/00-rke2-defaults.conf", document("cgroupDriver: systemd")}},
       {{"cgroupRoot", "/"}, {"reservedSystemCPUs", "1"}, {kEviction, "1Gi"}, {"cgroupDriver", "systemd"}}},
  });
}

TEST(KubeletLayouts, K3sOriginalsTakeThePlacesOfTheirCopies) {
  const Config config = must(load_node({
      {kK3sConfig, "token: hunter2\nkubelet-arg: [config=/etc/k.yaml, config-dir=/etc/k.d]"},
      {"/etc/k.yaml", document("kubeReserved: {cpu: 1, memory: 1Gi, pid: 1}")},
      {"/etc/k.d/a.conf", document("kubeReserved: {memory: 2Gi, pid: 2}")},
      {k3s_drop_in("00-k3s-defaults.conf"), document("kubeReserved: {cpu: 9}")},
      {k3s_drop_in("10-cli-config.conf"), document("cgroupRoot: /stale")},
      {k3s_drop_in("20-cli-config-dir/a.conf"), document("cgroupRoot: /stale")},
      {k3s_drop_in("50-own.conf"), document("kubeReserved: {pid: 3}")},
  }));
  expect_fields(config, {{"kubeReserved.cpu", "1"},
                         {"kubeReserved.memory", "2Gi"},
                         {"kubeReserved.pid", "3"},
                         {"cgroupRoot", "/"},
                         {kEviction, "0%"}});
  EXPECT_THAT(config.kubelet_files,
              ElementsAre(kK3sConfig, "/etc/k.yaml", "/etc/k.d/a.conf", k3s_drop_in("50-own.conf")));
  for (const ConfigEntry& entry : describe(config)) EXPECT_THAT(entry.value + entry.origin, Not(HasSubstr("hunter2")));
}

TEST(KubeletLayouts, ANodeThatWaitsHasNoConfiguration) {
  const std::pair<NodeFiles, std::size_t> cases[] = {
      {packages(), 0},
      {with(packages(), {{kDefault, "KUBELET_EXTRA_ARGS=--reserved-cpus=0"}}), 0},
      {{{kDefault, "KUBELET_EXTRA_ARGS="}}, 0},
      {{{kDefault, "KUBELET_EXTRA_ARGS=--node-ip=192.0.2.1"}}, 0},
      {{{kUnit, unit("ExecStart=/usr/bin/kubelet")}}, 0},
      {{{"/etc/kubernetes/kubelet.conf", "kind: Config\nusers: []"}}, 0},
      {{{kUnit, unit("EnvironmentFile=/etc/sizing.env\nExecStart=/bin/kubelet --system-reserved=cpu=${CPU}")}}, 1},
      {with(node(""), {{"/etc/coreward/coreward.toml", "kubelet.config = '/later.yaml'"}}), 1},
  };
  for (const auto& row : cases) {
    const Config config = must(load_node(row.first));
    EXPECT_FALSE(config.settings.kubelet) << row.first.begin()->second;
    EXPECT_THAT(config.kubelet_files, IsEmpty());
    EXPECT_EQ(config.warnings.size(), row.second) << row.first.begin()->second;
  }
}

TEST(NamedKubeletConfig, StandsForTheConfigFlag) {
  const NodeFiles files = with(
      node("cgroupDriver: systemd", "--reserved-cpus=1 --enforce-node-allocatable=pods", {"kubeReserved: {pid: 9}"}),
      {{"/etc/coreward/coreward.toml", "kubelet.config = '/a.yaml'"},
       {"/a.yaml", "---\n" + document("cgroupRoot: /a")},
       {"/b.yaml", document("cgroupRoot: /b")},
       {"/flags", "# note\n--config=/b.yaml\n--kube-reserved \"cpu=1\"\n--reserved-cpus=5"},
       {"/empty.env", "KUBELET_EXTRA_ARGS="}});
  expect_fields(must(load_node(files)),
                {{"cgroupRoot", "/a"}, {"cgroupDriver", ""}, {"reservedSystemCPUs", "1"}, {"kubeReserved.pid", "9"}});
  expect_fields(must(load_node(files, {{}, "/b.yaml"})), {{"cgroupRoot", "/b"}, {"reservedSystemCPUs", "1"}});
  expect_fields(must(load_node(files, {{}, "/flags"})),
                {{"cgroupRoot", "/b"}, {"kubeReserved.cpu", "1"}, {"reservedSystemCPUs", "1"}});
  expect_fields(must(load_node(files, {{}, kDefault})), {{"enforceNodeAllocatable", "pods"}});
  EXPECT_FALSE(must(load_node(files, {{}, "/empty.env"})).settings.kubelet);
  EXPECT_THAT(refusal(load_node(files, {{}, "/no/such.yaml"})),
              AllOf(HasSubstr("--kubelet-config"), HasSubstr("/no/such.yaml")));
}

TEST(NamedKubeletConfig, ReadsRealFiles) {
  const std::optional<std::string> folder = shared_path("kubelet-configs");
  if (!folder) GTEST_SKIP() << kNoShared;
  const std::map<std::string, Described> cases{
      {"aks-default-kubelet.env",
       {{"kubeReserved.cpu", "100m"}, {"kubeReserved.memory", "1843Mi"}, {kEviction, "750Mi"}}},
      {"eks-kubelet-config.json",
       {{"kubeReserved.cpu", "310m"}, {"kubeReservedCgroup", "/runtime"}, {"enforceNodeAllocatable", "pods"}}},
      {"eks-nodeadm-drop-in.json", {{"kubeReservedCgroup", ""}, {"systemReservedCgroup", ""}}},
      {"gke-default-kubelet.env", {{"kubeReserved.cpu", ""}}},
      {"gke-kubelet-config.yaml",
       {{"kubeReserved.cpu", "70m"}, {"kubeReserved.memory", "1736Mi"}, {"cgroupDriver", ""}}},
      {"kubeadm-config.yaml", {{"cgroupDriver", "cgroupfs"}, {kEviction, "100Mi"}}},
      {"kubeadm-flags-no-qos.env",
       {{"cgroupsPerQOS", "false"}, {"enforceNodeAllocatable", "none"}, {"cgroupDriver", "systemd"}}},
      {"kubeadm-flags.env", {{"cgroupDriver", "cgroupfs"}}},
      {"microk8s-kubelet.args", {{kEviction, "100Mi"}}},
      {"openshift-kubelet.conf", {{"cgroupDriver", "systemd"}, {kEviction, "200Mi"}}},
      {"openshift-telco.yaml",
       {{"reservedSystemCPUs", "0"},
        {"cpuManagerPolicyOptions", "full-pcpus-only"},
        {"systemReserved.memory", "500Mi"}}},
      {"static-reserved-cpus.yaml", {{"reservedSystemCPUs", "1,3"}, {"cpuManagerPolicy", "static"}, {kEviction, "0%"}}},
  };
  for (const auto& row : cases) {
    SCOPED_TRACE(row.first);
    const Config config = must(load_node({}, {{}, *folder + "/" + row.first}));
    expect_fields(config, row.second);
    EXPECT_EQ(config.warnings.size(), row.first == "gke-default-kubelet.env" ? 1U : 0U);
  }

  const auto real = [&](const char* name) { return must(Root().read(*folder + "/" + name)); };
  expect_cases({
      {"GKE",
       {{kDefault, real("gke-default-kubelet.env")},
        {"/home/kubernetes/kubelet-config.yaml", real("gke-kubelet-config.yaml")}},
       {{"kubeReserved.cpu", "70m"}}},
      {"AKS", {{kDefault, real("aks-default-kubelet.env")}}, {{"kubeReserved.cpu", "100m"}}},
      {"EKS",
       {{"/etc/kubernetes/kubelet/config.json", real("eks-kubelet-config.json")},
        {"/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf", real("eks-nodeadm-drop-in.json")}},
       {{"kubeReserved.cpu", "310m"}, {"kubeReservedCgroup", ""}}},
      {"OpenShift", {{"/etc/kubernetes/kubelet.conf", real("openshift-kubelet.conf")}}, {{kEviction, "200Mi"}}},
  });
}

TEST(KubeletJson, IsStable) {
  const Config config = must(load_node(
      node("kubeReserved: {memory: 1024Mi, cpu: 0.5}\nreservedSystemCPUs: 1,0\ncgroupRoot: \"/a\\\"\\\\\\x01\"")));
  expect_fields(config, {});
  EXPECT_EQ(to_kubelet_json(config.settings.kubelet.value()),
            R"({"apiVersion":"kubelet.config.k8s.io/v1beta1","cgroupRoot":"/a\"\\\u0001","cgroupsPerQOS":true,)"
            R"("cpuManagerPolicy":"none","enforceNodeAllocatable":["pods"],)"
            R"("evictionHard":{"memory.available":"100Mi"},"kind":"KubeletConfiguration",)"
            R"("kubeReserved":{"cpu":"500m","memory":"1Gi"},"reservedSystemCPUs":"0-1",)"
            R"("topologyManagerPolicy":"none","topologyManagerScope":"container"})");
  // As version 0.2.0 stored it.
  const char* const released = R"({
  "apiVersion": "kubelet.config.k8s.io/v1beta1",
  "kind": "KubeletConfiguration",
  "cgroupsPerQOS": true,
  "cgroupRoot": "/a\"\\\u0001",
  "enforceNodeAllocatable": ["pods"],
  "kubeReserved": {"cpu": "500m", "memory": "1Gi"},
  "reservedSystemCPUs": "0-1",
  "evictionHard": {"memory.available": "100Mi"},
  "cpuManagerPolicy": "none",
  "topologyManagerPolicy": "none",
  "topologyManagerScope": "container"
}
)";
  EXPECT_TRUE(must(from_kubelet_json(released, "f")) == *config.settings.kubelet);
  EXPECT_THAT(refusal(from_kubelet_json("{\"kind\": ", "/run/stored")), StartsWith("/run/stored:1: "));
}

TEST(KubeletJson, KeepsEveryPercentageToTheBit) {
  for (int hundredths = 0; hundredths <= 10'000; ++hundredths) {
    const EvictionThreshold threshold = must(parse_threshold(std::to_string(hundredths / 100.0) + "%"));
    ASSERT_TRUE(must(parse_threshold(threshold_text(threshold))) == threshold) << hundredths;
    if (hundredths % 100 == 0 && hundredths < 10'000) {
      EXPECT_EQ(threshold_text(threshold), std::to_string(hundredths / 100) + "%");
    }
  }
}

}  // namespace
}  // namespace coreward
