#include <gmock/gmock.h>

#include "support/fake_runtime.h"

namespace coreward {
namespace {

class Devices : public testing::Test {
 protected:
  Devices() {
    settings.root = tree.root();
    settings.rules.offered = cpus("6-7");
    settings.isolated_resource = "x.org/cpus";
    placer.emplace(settings, cgroups.probe(), Placement());
    placer->synchronize({}, {});
  }

  // The CPUs of a new pod's container, or the reason for its refusal.
  std::string create(const std::string& name, std::int64_t milli, const std::vector<Device>& devices = {}) {
    const Sandbox pod = sandbox_named(name, milli);
    cgroups.cpusets[pod.cgroup_parent];
    RuntimeContainer container = container_in(pod, "app", milli);
    container.devices = devices;
    const Granted<Placer::Creation> created = placer->create(pod, container);
    return created ? created->own->cpus : created.error().reason;
  }

  std::vector<std::string> journal() {
    std::vector<std::string> lines;
    for (const Diagnostic& entry : placer->take_report().log) lines.push_back(entry.message);
    return lines;
  }

  const TempTree tree{{"/sys/kernel/iommu_groups/7/devices/0000:81:00.1/numa_node", "1\n"},
                      {"/sys/dev/char/231:0/device/numa_node", "1\n"},
                      {kDeviceCheckpointFile, R"({"Data":{"PodDeviceEntries":[
      {"PodUID":"gpu","ContainerName":"app","ResourceName":"x.org/gpus","DeviceIDs":{"1":["4"]}},
      {"PodUID":"beside","ContainerName":"other","ResourceName":"x.org/gpus","DeviceIDs":{"1":["5"]}},
      {"PodUID":"nowhere","ContainerName":"app","ResourceName":"x.org/gpus","DeviceIDs":{"-1":["6"]}},
      {"PodUID":"new","ContainerName":"app","ResourceName":"x.org/cpus","DeviceIDs":{"0":["6"],"1":["7"]}},
      {"PodUID":"old","ContainerName":"app","ResourceName":"x.org/cpus","DeviceIDs":["7"]}]},"Checksum":1})"}};
  FakeCgroups cgroups;
  PlacerSettings settings = placer_settings(regular_machine(2, 2, 2));
  std::optional<Placer> placer;
};

TEST_F(Devices, ComeFromTheCheckpointAndFromDeviceFiles) {
  EXPECT_EQ(create("gpu", 1000), "4");
  EXPECT_EQ(create("vfio", 1000, {{"/dev/null", false, 1, 3}, {"/dev/vfio/7"}}), "5");
  EXPECT_EQ(create("rdma", 1000, {{"/dev/infiniband/uverbs0", false, 231, 0}}), "6");
  EXPECT_EQ(create("nowhere", 2000), "2-3");
}

TEST_F(Devices, OfAnotherContainerCountOnlyUnderThePodScope) {
  EXPECT_EQ(create("beside", 1000), "2");
  placer->stop_sandbox("sandbox-beside");
  settings.rules.allocation = {.options = {}, .policy = TopologyPolicy::kBestEffort, .scope = TopologyScope::kPod};
  placer->reconfigure(settings);
  EXPECT_EQ(create("beside", 1000), "4");
}

TEST_F(Devices, ThatWereReadOutlastDamageButDoNotSatisfyRequiredAlignment) {
  tree.write(kDeviceCheckpointFile, R"({"Data":[]})");
  EXPECT_EQ(create("new", 1000), "6-7");
  EXPECT_EQ(create("old", 1000), "7");
  EXPECT_THAT(journal(), testing::Contains(testing::HasSubstr("who has which device")).Times(1));
  settings.rules.alignment = Alignment::kRequired;
  placer->reconfigure(settings);
  EXPECT_EQ(create("plain", 1000), "TopologyAffinityError");
  tree.write(kDeviceCheckpointFile, R"({"Data":{"PodDeviceEntries":null}})");
  EXPECT_EQ(create("plain", 1000), "2");
}

TEST_F(Devices, ARefusalIsListedUntilTheContainerFitsOrItsPodGoes) {
  EXPECT_EQ(create("first", 4000), "4-7");
  EXPECT_EQ(create("a", 3000), "InsufficientCPUs");
  EXPECT_EQ(create("b", 3000), "InsufficientCPUs");
  placer->forget("a-app");
  const Placement saved = must(parse_placement(format_placement(placer->state())));
  EXPECT_EQ(saved, placer->state());
  ASSERT_EQ(saved.refusals.size(), 2U);
  Placer restarted(settings, cgroups.probe(), saved);
  restarted.synchronize({sandbox_named("b", 3000)}, {});
  EXPECT_THAT(restarted.state().refusals, testing::ElementsAre(saved.refusals[1]));

  placer->stop_sandbox("sandbox-b");
  placer->stop_sandbox("sandbox-first");
  EXPECT_EQ(placer->state().refusals.size(), 1U);
  EXPECT_EQ(create("a", 3000), "2-4");
  EXPECT_THAT(placer->state().refusals, testing::IsEmpty());
}

TEST_F(Devices, EveryMoveIsLoggedOnceAndKeepExclusiveSparesANewInfrastructurePod) {
  create("a", 2000);
  journal();
  settings.rules.pools = {cpus("0-3"), cpus("4-7"), {}};
  placer->reconfigure(settings);
  EXPECT_THAT(journal(), testing::ElementsAre("default/a/app moves from CPUs 2-3 to 4-5"));
  settings.pods.infra_namespaces = {{"default"}, "toml"};
  placer->reconfigure(settings);
  EXPECT_THAT(journal(), testing::IsEmpty());
  settings.pods.keep_exclusive = {false, "toml"};
  placer->reconfigure(settings);
  EXPECT_THAT(journal(), testing::ElementsAre("default/a/app moves from CPUs 4-5 to 0-3"));
}

}  // namespace
}  // namespace coreward
