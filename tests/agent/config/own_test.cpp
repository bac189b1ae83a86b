#include <filesystem>

#include <gmock/gmock.h>

#include "agent/inputs/config/own_config.h"
#include "node.h"

namespace coreward {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::StartsWith;

constexpr const char* kToml = "/etc/coreward/coreward.toml";

TEST(OwnConfig, AnEmptyNodeHasOnlyDefaults) {
  const Config config = must(load_node({}));
  EXPECT_FALSE(config.settings.own.divides_node());
  EXPECT_FALSE(config.settings.kubelet);
  EXPECT_FALSE(config.runtime_driver);
  EXPECT_THAT(config.warnings, IsEmpty());
  const Described defaults{
      {"mode", "enforce"},
      {"cpus.reserved_spread", "false"},
      {"cgroups.driver", "auto"},
      {"system_reserved.memory_min", "auto"},
      {"kube_reserved.memory_min", "auto"},
      {"metrics.textfile", "/run/coreward/coreward.prom"},
      {"pods.placement", "false"},
      {"pods.infra_namespaces",
       "kube-system, armada, cert-manager, platform-deployment-manager, portieris, vault, "
       "notification, flux-helm, metrics-server"},
      {"pods.init_cpus", "repack"},
      {"pods.align", "preferred"},
      {"pods.keep_exclusive", "true"},
      {"pods.partition", "true"},
      {"isolated.exclusive", "false"},
      {"quiet.enable", "false"},
      {"quiet.housekeeping", "auto"},
      {"quiet.move", "interrupts, workqueues, kernel-threads, rps, watchdog, vmstat, timers, neighbour-probes"},
      {"isolated.offer", "false"},
      {"isolated.resource", "windriver.com/isolcpus"}};
  Described with_a_value;
  for (const ConfigEntry& entry : describe(config)) {
    if (!entry.value.empty()) with_a_value[entry.key] = entry.value;
    EXPECT_EQ(entry.origin, "default") << entry.key;
  }
  EXPECT_EQ(with_a_value, defaults);
}

TEST(OwnConfig, TheLastGoodSettingsLoseOnlyWhatThisReleaseRefuses) {
  const std::vector<TextFile> files{
      {kToml, "cpus.reserved = '0-1'\nsystem_reserved.memory = 512\npods.infra_namespaces = ['a,b', 'kube-system']"}};
  EXPECT_FALSE(parse_own_settings(files));
  const OwnSettings kept = must(parse_own_settings(files, BadValues::kSkip));
  EXPECT_EQ(kept.reserved_cpus->value.str(), "0-1");
  EXPECT_FALSE(kept.system_reserved.amounts.memory);
  EXPECT_THAT(kept.pods.infra_namespaces->value, testing::ElementsAre("kube-system"));
}

TEST(OwnConfig, ReadsEveryKey) {
  const Config config = must(load_node({{kToml, R"(mode = "observe"
[cpus]
reserved = "0-1,32-33"
[cgroups]
driver = "cgroupfs"
also_pin = ["user.slice", "init.scope"]
[system_reserved]
cgroup = "/system.slice"
cpu = "500m"
memory = "1Gi"
pids = 1000
enforce = ["cpu", "cpuset"]
[kube_reserved]
cgroup = "/kube.slice"
cpu = 2
memory = 4096000
pids = "1k"
enforce = ["pids", "memory"]
[pods]
placement = false
infra_namespaces = ["kube-system"]
infra_labels = ["a=b"]
init_cpus = "reuse-first"
options = ["full-pcpus-only"]
[isolated]
offer = false
resource = "example.com/isolcpus"
)"}}));
  const OwnSettings& own = config.settings.own;
  EXPECT_EQ(own.mode.value, Mode::kObserve);
  EXPECT_EQ(own.reserved_cpus.value().value, cpus("0-1,32-33"));
  EXPECT_EQ(own.reserved_cpus.value().origin, "/etc/coreward/coreward.toml:3: cpus.reserved");
  EXPECT_EQ(own.driver.value().value, CgroupDriver::kCgroupfs);
  EXPECT_THAT(own.also_pin.value().value, ElementsAre("user.slice", "init.scope"));
  EXPECT_EQ(own.system_reserved.cgroup.value().value, "/system.slice");
  EXPECT_EQ(own.system_reserved.amounts.cpu.value().value.milli_value(), 500);
  EXPECT_EQ(own.system_reserved.amounts.memory.value().value.value(), 1 << 30);
  EXPECT_EQ(own.system_reserved.amounts.pids.value().value.value(), 1000);
  EXPECT_THAT(own.system_reserved.enforce.value().value, ElementsAre(Kind::kCpus, Kind::kCpuWeight));
  const Described kube{{"kube_reserved.cgroup", "/kube.slice"},
                       {"kube_reserved.cpu", "2"},
                       {"kube_reserved.memory", "4096000"},
                       {"kube_reserved.pids", "1000"},
                       {"kube_reserved.enforce", "memory, pids"}};
  EXPECT_EQ(described(config, kube), kube);
}

TEST(OwnConfig, ReadsValuesAsPeopleTypeThem) {
  const struct {
    const char* text;
    const char* key;
    const char* value;
  } cases[] = {
      {"system_reserved.cpu = 0.5", "system_reserved.cpu", "500m"},
      {"system_reserved.cpu = 0.1", "system_reserved.cpu", "100m"},
      {"system_reserved.cpu = 2.0", "system_reserved.cpu", "2"},
      {"system_reserved.pids = 1_000", "system_reserved.pids", "1000"},
      {"system_reserved.memory = ' 0.5Gi '", "system_reserved.memory", "512Mi"},
      {"cpus.reserved = '3'", "cpus.reserved", "3"},
      {"cpus.reserved = '0, 2 - 3'", "cpus.reserved", "0,2-3"},
      {"cpus.reserved = [0, 1, '4-5']", "cpus.reserved", "0-1,4-5"},
      {"cpus = {reserved_count = '4'}", "cpus.reserved_count", "4"},
      {"\xef\xbb\xbf# note\r\n[cpus]  \r\nreserved_count = 2 # two\r\n", "cpus.reserved_count", "2"},
      {R"(kube_reserved.cgroup = "a\u001bb")", "kube_reserved.cgroup", "a\\x1bb"},
  };
  for (const auto& row : cases) {
    const Described wanted{{row.key, row.value}};
    EXPECT_EQ(described(must(load_node({{kToml, row.text}})), wanted), wanted) << row.text;
  }
}

TEST(OwnConfig, AnEmptyListIsSetButEmpty) {
  const Config config = must(load_node({{kToml, "cpus.reserved = ''\ncgroups.also_pin = []"}}));
  EXPECT_TRUE(config.settings.own.reserved_cpus.value().value.empty());
  EXPECT_THAT(config.settings.own.also_pin.value().value, IsEmpty());
}

TEST(OwnConfig, RefusalsNameFileLineKeyAndFix) {
  const struct {
    const char* text;
    const char* start;
    const char* fix;
  } cases[] = {
      {"[cpus]\nreserverd = '0'", "2: unknown key \"cpus.reserverd\"", "is cpus.reserved"},
      {"\n[cpu]\nreserved = '0'", "2: unknown key \"cpu\"", "is cpus"},
      {"reserved_count = 2", "1: unknown key", "is cpus.reserved_count"},
      {"[cgroups]\nmode = 'observe'", "2: unknown key", "is mode"},
      {"[system-reserved]\ncpu = 1", "1: unknown key", "is system_reserved"},
      {"[kube_reserved]\npid = 1", "2: unknown key", "is kube_reserved.pids"},
      {"cpus = '0-1'", "1: cpus:", "write [cpus]"},
      {"[cpus]\nreserved = 3", "2: cpus.reserved:", "reserved_count = 3"},
      {"[cpus]\nreserved = 0-1", "2: not valid TOML", "in quotes"},
      {"cpus.reserved = '3-1'", "1: cpus.reserved:", "runs backwards"},
      {"[cpus]\nreserved = '0'\nreserved_count = 1", "3: cpus.reserved_count:", "keep one"},
      {"cpus.reserved_count = 0", "1: cpus.reserved_count:", "from 1"},
      {"cpus.reserved_count = 1.5", "1: cpus.reserved_count:", "whole number"},
      {"mode = 'watch'", "1: mode:", "enforce, observe"},
      {"mode = true", "1: mode:", "in quotes"},
      {"cgroups.driver = 'Systemd'", "1: cgroups.driver:", "systemd, cgroupfs, auto"},
      {"cgroups.also_pin = 'user.slice'", "1: cgroups.also_pin:", "list"},
      {"kubelet.config = 'config.yaml'", "1: kubelet.config:", "from /"},
      {"kube_reserved.cpu = -1", "1: kube_reserved.cpu:", "negative"},
      {"kube_reserved.cpu = nan", "1: kube_reserved.cpu:", "quantity"},
      {"kube_reserved.memory = '1GB'", "1: kube_reserved.memory:", "100Mi"},
      {"kube_reserved.memory = 'Mi'", "1: kube_reserved.memory:", "quantity"},
      {"kube_reserved.memory = '100m'", "1: kube_reserved.memory:", "100Mi"},
      {"kube_reserved.memory = 1.5", "1: kube_reserved.memory:", "0.5Gi"},
      {"kube_reserved.pids = 0.5", "1: kube_reserved.pids:", "not whole"},
      {"kube_reserved.enforce = ['io']", "1: kube_reserved.enforce:", "cpuset, cpu, memory, pids"},
      {"pods.infra_labels = ['a']", "1: pods.infra_labels:", "key=value"},
      {"isolated.offer = true", "1: isolated.offer:", "set pods.placement = true"},
      {"isolated.resource = 'isolcpus'", "1: isolated.resource:", "no resource name"},
      {"isolated.resource = 'x.kubernetes.io/cpus'", "1: isolated.resource:", "no resource name"},
      {"isolated.resource = 'Example.com/a b'", "1: isolated.resource:", "no resource name"},
      {"pods.management_namespaces = ['*-dns']", "1: pods.management_namespaces:", "before its end"},
      {"isolated.offer = 'false'", "1: isolated.offer:", "without quotes"},
      {"pods.init_cpus = 'leak'", "1: pods.init_cpus:", "repack"},
      {"pods.infra_labels = [1]", "1: pods.infra_labels:", "list"},
      {"pods.options = ['full-pcpus-only', 'distribute-cpus-across-cores']", "1: pods.options:", "keep one"},
  };
  for (const auto& row : cases) {
    EXPECT_THAT(refusal(load_node({{kToml, row.text}})),
                AllOf(StartsWith(std::string(kToml) + ":" + row.start), HasSubstr(row.fix)));
  }
}

TEST(OwnConfig, LaterFilesWin) {
  NodeFiles files{
      {kToml, "mode = 'observe'\ncpus.reserved = '0'\ncgroups.driver = 'systemd'\nkube_reserved.cgroup = '/a'"},
      {"/etc/coreward/conf.d/10-a.toml", "cpus.reserved_count = 2\ncgroups.driver = 'auto'"},
      {"/etc/coreward/conf.d/20-b.toml", "cpus.reserved_count = 4\nkube_reserved.cgroup = ''"},
      {"/etc/coreward/conf.d/.#lock.toml", "?"},
      {"/etc/coreward/conf.d/20-b.toml.bak", "?"}};
  const Config config = must(load_node(files));
  EXPECT_EQ(config.settings.own.mode.value, Mode::kObserve);
  EXPECT_EQ(config.settings.own.reserved_count.value().value, 4);
  EXPECT_FALSE(config.settings.own.reserved_cpus);
  EXPECT_FALSE(config.settings.own.driver);
  EXPECT_FALSE(config.settings.own.kube_reserved.cgroup);

  files["/etc/coreward/conf.d/30-c.toml"] = "cpus.reserved = '1'";
  const OwnSettings own = must(load_node(files)).settings.own;
  EXPECT_EQ(own.reserved_cpus.value().value, cpus("1"));
  EXPECT_FALSE(own.reserved_count);
}

TEST(OwnConfig, ANamedFileReplacesBothPlaces) {
  const NodeFiles files{{kToml, "?"}, {"/etc/coreward/conf.d/a.toml", "?"}, {"/srv/a.toml", "mode = 'observe'"}};
  const Config config = must(load_node(files, {"/srv/a.toml", {}}));
  EXPECT_EQ(config.settings.own.mode.value, Mode::kObserve);
  EXPECT_THAT(refusal(load_node(files, {"/no/such.toml", {}})),
              AllOf(HasSubstr("--config"), HasSubstr("/no/such.toml")));
}

TEST(OwnConfig, ANamedFileIsSoughtUnderTheRootAndThenAsTyped) {
  const TempTree here{{"/a.toml", "cpus.reserved_count = 1"}};
  const std::string path = here.path() + "/a.toml";
  const std::string relative = std::filesystem::relative(path);
  const auto count = [](const NodeFiles& files, const std::string& named) {
    return must(load_node(files, {named, {}})).settings.own.reserved_count.value().value;
  };
  EXPECT_EQ(count({{path, "cpus.reserved_count = 2"}}, path), 2);
  EXPECT_EQ(count({}, path), 1);
  EXPECT_EQ(count({{path, "cpus.reserved_count = 2"}}, relative), 1);
}

TEST(OwnConfig, AFileThatCannotBeReadIsNeverDefaults) {
  EXPECT_THAT(refusal(load_node({{std::string(kToml) + "/inside", ""}})), HasSubstr(kToml));
  EXPECT_THAT(refusal(load_node({{kToml, repeated("#\n", 600'000)}})), HasSubstr("limit of 1MiB"));
  const TempTree tree;
  tree.link("/etc/coreward/conf.d/a.toml", "/gone");
  EXPECT_THAT(refusal(load_config(tree.root(), {})), HasSubstr("conf.d/a.toml"));
}

TEST(OwnConfig, RefusesTooManyDropIns) {
  NodeFiles files;
  for (int i = 0; i < 256; ++i) files["/etc/coreward/conf.d/" + std::to_string(i) + ".toml"] = "";
  EXPECT_TRUE(load_node(files));
  files["/etc/coreward/conf.d/more.toml"] = "";
  EXPECT_THAT(refusal(load_node(files)), HasSubstr("limit of 256"));
}

TEST(Consulted, HoldsAbsentPathsAndSurvivesFailure) {
  std::vector<std::string> consulted;
  must(load_node({}, {}, &consulted));
  EXPECT_THAT(consulted, IsSupersetOf({kToml, "/etc/coreward/conf.d", "/var/lib/kubelet/config.yaml",
                                       "/etc/systemd/system/kubelet.service.d", "/etc/containerd/config.toml"}));
  consulted.clear();
  refusal(load_node({{"/var/lib/kubelet/config.yaml", "{"}}, {}, &consulted));
  EXPECT_THAT(consulted, Contains("/var/lib/kubelet/config.yaml"));
}

constexpr const char* kContainerd = "/etc/containerd/config.toml";

std::string runtime_options(const std::string& runtime, const std::string& systemd,
                            const std::string& plugin = "io.containerd.grpc.v1.cri") {
  return "[plugins.'" + plugin + "'.containerd.runtimes." + runtime + ".options]\nSystemdCgroup = " + systemd + "\n";
}

TEST(RuntimeDriver, OnlyTheRuntimeInUseCounts) {
  const std::string systemd = "version = 2\n" + runtime_options("runc", "true");
  const std::string crio_cgroupfs = "[crio.runtime]\ncgroup_manager = 'cgroupfs'";
  const auto endpoint = [](const std::string& socket) { return "ARGS=--container-runtime-endpoint=unix://" + socket; };
  const struct {
    const char* name;
    NodeFiles files;
    const char* driver;
    std::size_t warnings = 0;
  } cases[] = {
      {"version 2", {{kContainerd, systemd}}, "systemd"},
      {"version 3",
       {{kContainerd, "version = 3\n" + runtime_options("runc", "false", "io.containerd.cri.v1.runtime")}},
       "cgroupfs"},
      {"an old name in version 3", {{kContainerd, "version = 3\n" + runtime_options("runc", "true")}}, "cgroupfs", 1},
      {"silent", {{kContainerd, "version = 2"}}, "cgroupfs"},
      {"read differently by containerd 1 and 2", {{kContainerd, runtime_options("runc", "true")}}, "", 1},
      {"another default runtime",
       {{kContainerd, systemd + runtime_options("crun", "false") +
                          "[plugins.'io.containerd.grpc.v1.cri'.containerd]\ndefault_runtime_name = 'crun'"}},
       "cgroupfs"},
      {"imports, in a circle",
       {{kContainerd, "imports = ['conf.d/*.toml']\n" + systemd},
        {"/etc/containerd/conf.d/a.toml", "imports = ['../config.toml']\n" + runtime_options("runc", "false")}},
       "cgroupfs"},
      {"k3s",
       {{kContainerd, "?"},
        {"/etc/rancher/k3s/config.yaml", ""},
        {"/var/lib/rancher/k3s/agent/etc/containerd/config.toml", systemd}},
       "systemd"},
      {"CRI-O", {{"/etc/crio/crio.conf", crio_cgroupfs}}, "cgroupfs"},
      {"a CRI-O drop-in",
       {{"/etc/crio/crio.conf", crio_cgroupfs},
        {"/etc/crio/crio.conf.d/00-default", "crio.runtime.cgroup_manager = 'systemd'"}},
       "systemd"},
      {"both, at odds", {{kContainerd, systemd}, {"/etc/crio/crio.conf", crio_cgroupfs}}, "", 1},
      {"both, and an endpoint",
       {{kContainerd, systemd},
        {"/etc/crio/crio.conf", crio_cgroupfs},
        {"/etc/default/kubelet", endpoint("/run/crio/crio.sock")}},
       "cgroupfs"},
      {"another runtime", {{kContainerd, systemd}, {"/etc/default/kubelet", endpoint("/run/cri-dockerd.sock")}}, ""},
      {"broken", {{kContainerd, "[plugins"}}, "", 1},
      {"an unknown manager", {{"/etc/crio/crio.conf", "crio.runtime.cgroup_manager = 'none'"}}, "", 1},
  };
  for (const auto& row : cases) {
    const Config config = must(load_node(row.files));
    EXPECT_EQ(config.runtime_driver ? name_of(config.runtime_driver->value) : "", row.driver) << row.name;
    EXPECT_EQ(config.warnings.size(), row.warnings) << row.name;
  }
  EXPECT_EQ(describe(must(load_node({{kContainerd, systemd}}))).back().origin,
            "/etc/containerd/config.toml:3: SystemdCgroup");
}

}  // namespace
}  // namespace coreward
