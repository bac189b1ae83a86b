#include <fstream>

#include <gmock/gmock.h>
#include <nri.pb.h>

#include "agent/nri/runtime.h"
#include "agent/nri/session.h"
#include "cgroupfs/observe.h"
#include "placing.h"
#include "support/nri_calls.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const CgroupName kPodsSlice{"/kubepods.slice", "kubepods.slice"};

nri::Response response_in(const std::string& bytes) {
  nri::Response response;
  EXPECT_TRUE(response.ParseFromString(must(WireDecoder().feed(bytes)).at(0).body));
  return response;
}

TEST(Wire, CutsALongMessageIntoFramesThatTheRuntimeAcceptsAndReadsThemByteByByte) {
  const WireMessage message{WireMessage::kRuntimeCalls, 7, WireMessage::kResponse, std::string(9000, 'x')};
  const std::string bytes = encode(message);
  EXPECT_EQ(bytes.substr(0, 8), std::string("\0\0\0\1\0\0\x10\0", 8));
  EXPECT_EQ(bytes.size(), 9000 + 10 + 3 * 8);
  WireDecoder decoder;
  for (std::size_t i = 0; i + 1 < bytes.size(); ++i) ASSERT_THAT(must(decoder.feed(bytes.substr(i, 1))), IsEmpty());
  EXPECT_TRUE(must(decoder.feed(bytes.substr(bytes.size() - 1))).at(0) == message);
}

TEST(Wire, RefusesAnOversizedFrameOrMessageAtItsHeader) {
  EXPECT_FALSE(WireDecoder().feed(std::string("\0\0\0\1\0\x40\0\x0b", 8)));
  EXPECT_FALSE(WireDecoder().feed(std::string("\0\0\0\1\0\0\0\x0a\0\x40\0\1\0\0\0\1\1\0", 18)));
}

TEST(Runtime, SharesGiveBackTheRequest) {
  for (const std::int64_t milli : {3, 100, 999, 1000, 1001, 2500, 255'000})
    EXPECT_EQ(request_milli_of(shares_of_milli(milli), 0, 0), milli);
  EXPECT_EQ(request_milli_of(2, 0, 0), 0);
  EXPECT_EQ(request_milli_of(262'144, 30'000'000, 100'000), 300'000);
}

TEST(Runtime, NamesOnlyCgroupsBelowThePods) {
  EXPECT_EQ(cgroup_below(kPodsSlice, "kubepods-burstable-poda_b.slice:crio:1f").value().path,
            "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_b.slice/crio-1f.scope");
  EXPECT_EQ(cgroup_below(kPodsSlice, "/kubepods.slice/kubepods-poda.slice").value().unit, "kubepods-poda.slice");
  for (const char* name : {"", "system.slice:x:y", "kubepods.slice", "kubepods-a.slice:x:../../y"})
    EXPECT_FALSE(cgroup_below(kPodsSlice, name)) << name;
  EXPECT_FALSE(cgroup_below({"/kubepods", ""}, "/kubepods/../system.slice"));
}

class Conversation : public testing::Test {
 protected:
  FakeCgroups cgroups;
  Placer placer{placer_settings(regular_machine(2, 2, 2), kPodsSlice), cgroups.probe(), {}};
  Session session{placer};
};

TEST_F(Conversation, WithARealContainerd) {
  const auto path = shared_path("vectors/nri-wire.txt");
  if (!path) GTEST_SKIP() << kNoShared;
  std::ifstream file(*path);
  std::optional<Session> connection;
  std::vector<std::string> creations;
  for (std::string sender, method, hex; file >> sender >> method >> hex;) {
    if (method == "RegisterPlugin") connection.emplace(placer);
    if (sender != "runtime") continue;
    std::string bytes;
    for (std::size_t i = 0; i < hex.size(); i += 2)
      bytes += static_cast<char>(parse_integer<int>(hex.substr(i, 2), 16).value());
    const std::string answer = must(connection->receive(bytes));
    if (method != "CreateContainer") continue;
    nri::CreateReply reply;
    ASSERT_TRUE(reply.ParseFromString(response_in(answer).payload()));
    const nri::Cpu& own = reply.adjustment().host().resources().cpu();
    creations.push_back(own.cpus() + " quota " + std::to_string(own.quota().value()));
    for (const nri::Update& update : reply.updates())
      creations.back() += ", other " + update.host().resources().cpu().cpus();
  }
  creations.resize(3);
  EXPECT_THAT(creations, ElementsAre("2-7 quota 0", "2 quota -1, other 3-7", "2-3 quota -1, other 4-7"));
  EXPECT_THAT(connection->runtime(), HasSubstr("containerd"));
  EXPECT_EQ(placer.state().containers_in(Pool::kExclusive), 1U);
}

TEST_F(Conversation, TakesAListInPartsAndEventsByName) {
  const nri::Event first = exclusive_container("a");
  nri::SynchronizeRequest part;
  *part.add_containers() = first.container();
  part.set_more(true);
  nri::UpdatesReply reply;
  ASSERT_TRUE(reply.ParseFromString(
      response_in(must(session.receive(runtime_call("Synchronize", part.SerializeAsString())))).payload()));
  EXPECT_TRUE(reply.more() && reply.updates().empty());
  part.Clear();
  *part.add_pods() = first.pod();
  ASSERT_TRUE(reply.ParseFromString(
      response_in(must(session.receive(runtime_call("Synchronize", part.SerializeAsString())))).payload()));
  EXPECT_EQ(reply.updates(0).host().resources().cpu().cpus(), "4-7");
  EXPECT_TRUE(reply.updates(0).ignore_failure());

  const std::string create = runtime_call("CreateContainer", exclusive_container("b").SerializeAsString());
  cgroups.cpusets["/kubepods.slice/kubepods-poda.slice"];
  EXPECT_THAT(response_in(must(session.receive(create))).status().message(),
              HasSubstr("needs 4 exclusive CPUs, and 2 are free"));
  must(session.receive(runtime_call("StopPodSandbox", first.SerializeAsString())));
  EXPECT_EQ(response_in(must(session.receive(create))).status().code(), 0);
  EXPECT_EQ(response_in(must(session.receive(runtime_call("ValidateContainerAdjustment", "")))).status().code(), 12);
}

TEST_F(Conversation, AsksForAPodsResizesOnlyOfARuntimeThatKnowsThemAndTakesThem) {
  for (const std::string version : {"", "v0.12.2"}) {
    nri::ConfigureRequest configure;
    configure.set_nri_version(version);
    nri::ConfigureReply reply;
    ASSERT_TRUE(reply.ParseFromString(
        response_in(must(session.receive(runtime_call("Configure", configure.SerializeAsString())))).payload()));
    EXPECT_EQ(reply.events() >> 11, version.empty() ? 0 : 1);
  }
  must(session.receive(runtime_call("Synchronize", "")));
  const nri::Event event = exclusive_container("a");
  for (const char* method : {"CreateContainer", "StopContainer"})
    must(session.receive(runtime_call(method, event.SerializeAsString())));
  ASSERT_EQ(placer.state().exclusive().size(), 4);
  nri::UpdatePodRequest resize;
  *resize.mutable_pod() = event.pod();
  resize.mutable_wanted()->mutable_cpu()->mutable_quota()->set_value(300'000);
  const std::string call = runtime_call("UpdatePodSandbox", resize.SerializeAsString());
  EXPECT_EQ(response_in(must(session.receive(call))).status().code(), 0);
  EXPECT_EQ(placer.state().exclusive().size(), 3);
}

TEST(Rivals, TheCpusetThatCrioGivesAManagementPodIsNone) {
  Placer placer(placer_settings(regular_machine(2, 2, 2)), no_cgroups(), {});
  placer.synchronize({}, {});
  Sandbox pod = sandbox_named("operator", 100);
  RuntimeContainer container = container_in(pod, "app", 100);
  container.cpus = "0-1";
  pod.marks.management = true;
  EXPECT_EQ(placer.create(pod, container).value().own.value().cpus, "2-7");
  pod.marks.management = false;
  EXPECT_FALSE(placer.create(pod, container).value().own);
}

TEST_F(Placing, NarrowsInTheReplyAndWidensThroughTheCgroup) {
  const RuntimeContainer shared = run(web, "c", 1000);
  cgroups.quotas = {{web.cgroup_parent, 1000}, {fast.cgroup_parent, 2000}};
  cgroups.cpusets[fast.cgroups_path];
  EXPECT_EQ(run(fast, "c", 2000).cpus, "2-3");
  EXPECT_THAT(others, ElementsAre(Assignment{"web-c", "4-7"}));
  EXPECT_THAT(cgroups.quotas, ElementsAre(testing::Key(web.cgroup_parent)));
  EXPECT_EQ(cgroups.cpusets[fast.cgroups_path], cpus("0-1"));
  EXPECT_THAT(placer.pending(), IsEmpty());

  cgroups.cpusets[shared.cgroups_path] = cpus("4-7");
  placer.stop_sandbox("an older sandbox");
  EXPECT_FALSE(placer.needs_audit());
  placer.stop_sandbox(fast.id);
  EXPECT_TRUE(placer.needs_audit());
  audit();
  EXPECT_EQ(cgroups.cpusets[shared.cgroups_path], cpus("2-7"));
  EXPECT_THAT(placer.pending(), ElementsAre(Assignment{"web-c", "2-7"}));
}

TEST_F(Placing, NarrowsAgainWhenAPodTakesTheCpusThatAnotherHasJustFreed) {
  const RuntimeContainer shared = run(web, "c", 100);
  run(fast, "c", 2000);
  cgroups.cpusets[shared.cgroups_path] = cpus("4-7");
  placer.stop_sandbox(fast.id);
  audit();
  EXPECT_EQ(run(sandbox_named("next", 2000), "c", 2000).cpus, "2-3");
  EXPECT_THAT(others, ElementsAre(Assignment{"web-c", "4-7"}));
}

TEST_F(Placing, APodsOwnRequestIsGrantedOnce) {
  std::vector<RuntimeContainer> containers{run(fast, "a", 2000), run(fast, "b", 2000)};
  EXPECT_EQ(containers[1].cpus, "4-7");
  EXPECT_THAT(placer.synchronize({fast}, containers), IsEmpty());
  EXPECT_EQ(placer.state().exclusive(), cpus("2-3"));
}

TEST_F(Placing, AContainerThatWasGivenUpBeforeItsStartHoldsNothing) {
  const RuntimeContainer running = run(fast, "c", 2000);
  RuntimeContainer abandoned = running;
  abandoned.id = "earlier";
  abandoned.started = false;
  EXPECT_THAT(placer.synchronize({fast}, {abandoned, running}), IsEmpty());
  EXPECT_EQ(placer.state().containers_in(Pool::kExclusive), 1U);
}

TEST_F(Placing, ACpusetInAnUpdateIsOverridden) {
  RuntimeContainer wanted = run(web, "c", 100);
  wanted.cpus = "0";
  EXPECT_THAT(placer.update(wanted.id, wanted).value(), ElementsAre(Assignment{"web-c", "2-7"}));
}

TEST_F(Placing, QuotasReturnWhenTheExclusiveCpusGo) {
  Sandbox pod = fast;
  pod.quota_milli = 2000;
  const RuntimeContainer container = run(pod, "c", 2000);
  const UndoLog record = undo_log_of(placer.state());
  ASSERT_TRUE(placer.update(container.id, container_in(pod, "c", 500)));
  std::map<std::string, std::string> restored;
  Plan plan = plan_of(placer.state());
  add_undo(plan, record, {}, machine);
  for (const Desired& desired : plan.desired) {
    if (desired.kind() == Kind::kCpuQuota) restored[desired.resource.subject] = plan.text_of(desired);
  }
  EXPECT_THAT(restored,
              ElementsAre(testing::Pair(pod.cgroup_parent, "2000m"), testing::Pair(container.cgroups_path, "500m")));
}

TEST_F(Placing, AsksTheKernelAboutAnExitThatIsReportedLate) {
  cgroups.exited.insert(run(fast, "init", 2000).cgroups_path);
  EXPECT_EQ(run(fast, "app", 2000).cpus, "2-3");
  placer.forget("fast-init");
  EXPECT_EQ(placer.state().exclusive(), cpus("2-3"));
}

TEST_F(Placing, SweepsAPodWhoseEndWasNeverReportedBeforeItRefuses) {
  const Sandbox large = sandbox_named("large", 6000);
  cgroups.exited.insert(run(fast, "c", 2000).cgroups_path);
  EXPECT_FALSE(placer.create(large, container_in(large, "c", 6000)));
  cgroups.cpusets.erase(fast.cgroup_parent);
  EXPECT_EQ(run(large, "c", 6000).cpus, "2-7");
}

TEST_F(Placing, LooksForTheEndOfAPodThatARestartedContainerdNeverReports) {
  const RuntimeContainer container = run(fast, "c", 2000);
  const Sandbox stuck = sandbox_named("stuck", 2000);
  cgroups.cpusets[stuck.cgroup_parent];
  placer.synchronize({fast, stuck}, {container, container_in(stuck, "never-started", 2000)});
  EXPECT_TRUE(placer.take_sweep_request());
  EXPECT_FALSE(placer.take_sweep_request());
  placer.forget(container.id);
  EXPECT_TRUE(placer.take_sweep_request());
  const auto later = std::chrono::steady_clock::now() + Placer::kCreationPatience;
  placer.sweep(later);
  EXPECT_EQ(placer.state().exclusive(), cpus("2-5"));
  cgroups.cpusets.clear();
  placer.sweep(later);
  EXPECT_EQ(placer.state().exclusive(), CpuSet());
}

TEST_F(Placing, LiftsTheQuotaAgainAtEveryResize) {
  run(fast, "c", 2000);
  EXPECT_THAT(placer.update("fast-c", container_in(fast, "c", 2000)).value(),
              ElementsAre(Assignment{"fast-c", "2-3", true}));
  EXPECT_THAT(placer.update("fast-c", container_in(fast, "c", 3000)).value(),
              ElementsAre(Assignment{"fast-c", "2-4", true}));
  EXPECT_THAT(placer.update("fast-c", container_in(fast, "c", 500)).value(),
              ElementsAre(Assignment{"fast-c", "2-7", false}));
}

TEST_F(Placing, StandsDownBeforeAnotherWriterOfCpusets) {
  run(web, "c", 100);
  RuntimeContainer pinned = container_in(fast, "c", 2000);
  pinned.cpus = "5";
  EXPECT_FALSE(placer.create(fast, pinned).value().own);
  EXPECT_THAT(placer.synchronize({web}, {container_in(web, "c", 100)}), IsEmpty());
  EXPECT_THAT(placer.state().inactive, HasSubstr("another NRI plugin"));
}

TEST_F(Placing, RebuildsFromTheRuntimeWithOrWithoutItsState) {
  const Sandbox idle = sandbox_named("idle", 2000);
  const Sandbox late = sandbox_named("a-late-one", 1000);
  run(idle, "c", 2000);
  placer.forget("idle-c");
  const RuntimeContainer kept = run(fast, "c", 2000);
  const Placement saved = must(parse_placement(format_placement(placer.state())));
  EXPECT_TRUE(saved == placer.state());

  for (const auto& [state, expected] : {std::pair(saved, "6"), std::pair(Placement(), "2")}) {
    Placer restarted(placer_settings(machine), cgroups.probe(), state);
    EXPECT_THAT(restarted.synchronize({idle, fast, late}, {container_in(late, "c", 1000), kept}),
                ElementsAre(Assignment{"a-late-one-c", expected, true}));
    EXPECT_EQ(restarted.state().unplaced, 1U);
  }
}

TEST_F(Placing, AKataOrGvisorPodRunsWhereItsContainersShouldAndItsEmptyCgroupIsNoExit) {
  for (const Sandbox& pod : {web, fast}) {
    cgroups.cpusets[pod.cgroups_path];
    cgroups.threads[pod.cgroups_path] = 12;
  }
  cgroups.exited = {run(web, "c", 100).cgroups_path, run(fast, "c", 2000).cgroups_path};
  placer.sweep();
  audit();
  EXPECT_EQ(cgroups.cpusets[fast.cgroups_path], cpus("2-3"));
  EXPECT_EQ(cgroups.cpusets[web.cgroups_path], cpus("4-7"));
  EXPECT_EQ(placer.state().containers_in(Pool::kExclusive), 1U);
}

TEST_F(Placing, NorIsItWhereTheWorkIsBesideThePauseContainerOrThatCannotBeRead) {
  cgroups.exited = {run(fast, "c", 2000).cgroups_path};
  for (const std::optional<std::size_t> threads : {std::optional<std::size_t>(12), std::optional<std::size_t>()}) {
    cgroups.threads[fast.cgroup_parent] = threads;
    placer.sweep();
    EXPECT_EQ(placer.state().containers_in(Pool::kExclusive), 1U);
  }
  cgroups.threads[fast.cgroup_parent] = 1;
  placer.sweep();
  EXPECT_EQ(placer.state().containers_in(Pool::kExclusive), 0U);
}

TEST_F(Placing, CriosMonitorInThePodsCgroupGoesToTheReservedCpus) {
  const std::string conmon = web.cgroup_parent + "/crio-conmon-1f";
  cgroups.cpusets[conmon];
  run(web, "crio-1f", 100);
  audit();
  EXPECT_EQ(cgroups.cpusets[conmon], cpus("0-1"));
  EXPECT_NE(undo_log_of(placer.state()).find({Kind::kCpus, conmon}), nullptr);
}

TEST_F(Placing, ACgroupThatCannotBeReadIsNoExit) {
  cgroups.threads[run(fast, "c", 2000).cgroups_path] = std::nullopt;
  placer.sweep();
  EXPECT_EQ(placer.state().containers_in(Pool::kExclusive), 1U);
}

TEST(CgroupProbe, TellsAnEmptyOrVanishedCgroupFromAnUnreadableOne) {
  const TempTree tree{{"/sys/fs/cgroup/cgroup.controllers", "cpu cpuset"},
                      {"/sys/fs/cgroup/a.scope/cgroup.threads", ""},
                      {"/sys/fs/cgroup/a.scope/container/cgroup.threads", "7\n8\n"},
                      {"/sys/fs/cgroup/empty/cgroup.threads", ""}};
  tree.make_directory("/sys/fs/cgroup/unreadable/cgroup.threads");
  const auto cgroups = make_cgroup_probe(tree.root(), Hierarchy::detect(tree.root()));
  const auto count = [&](const char* path) { return cgroups.thread_count(path); };
  EXPECT_THAT((std::vector{count("/a.scope"), count("/empty"), count("/gone"), count("/unreadable")}),
              ElementsAre(2U, 0U, 0U, std::nullopt));
  tree.make_directory("/sys/fs/cgroup/unreadable/cpu.max");
  const auto is_legible = [&](const char* path) {
    Plan plan;
    plan.parts = {Part::kContainers};
    plan.add({Role::kPod, {path, ""}}, {{{Kind::kCpuQuota}, kUnlimited}});
    return survey(tree.root(), Hierarchy::detect(tree.root()), plan, /*force=*/false).has_value();
  };
  EXPECT_TRUE(is_legible("/gone"));
  EXPECT_FALSE(is_legible("/unreadable"));
}

TEST_F(Placing, TheStopOfAPodsOldSandboxFreesNothing) {
  const RuntimeContainer live = run(fast, "c", 2000);
  Sandbox old = fast;
  old.id = "old";
  old.cgroups_path += "-old";
  for (const bool old_one_runs : {false, true}) {
    RuntimeContainer leftover = container_in(old, "other", 100);
    leftover.started = old_one_runs;
    cgroups.threads[old.cgroups_path] = old_one_runs ? 1 : 0;
    for (const std::vector<Sandbox>& listed : {std::vector{old, fast}, std::vector{fast, old}}) {
      placer.synchronize(listed, {live, leftover});
      placer.stop_sandbox(old.id);
      EXPECT_EQ(placer.state().exclusive(), cpus("2-3")) << old_one_runs;
      placer.stop_sandbox(fast.id);
      cgroups.exited.insert(leftover.cgroups_path);
      placer.stop_sandbox(old.id);
      cgroups.exited.clear();
      EXPECT_EQ(placer.state().exclusive(), CpuSet()) << old_one_runs;
    }
  }
}

TEST_F(Placing, AResizeOutlastsARuntimeThatListsTheOldSizeButNotALaterResize) {
  placer.set_runtime("cri-o");
  RuntimeContainer listed = run(fast, "c", 2000);
  ASSERT_TRUE(placer.update(listed.id, container_in(fast, "c", 3000)));
  EXPECT_THAT(placer.synchronize({fast}, {listed}), ElementsAre(Assignment{"fast-c", "2-4"}));

  // The kubelet has shrunk it while we were away.
  listed.request_milli = listed.quota_milli = cgroups.quotas[listed.cgroups_path] = 1000;
  placer.synchronize({fast}, {listed});
  EXPECT_EQ(placer.state().exclusive().size(), 1);
}

TEST_F(Placing, LiftedQuotasAreKnownAgainAfterTheStateIsLost) {
  Sandbox pod = fast;
  const RuntimeContainer container = run(pod, "c", 2000);
  for (const bool kubelet_sets_quotas : {false, true}) {
    if (kubelet_sets_quotas) pod.quota_milli = 2100;
    Placer restarted(placer_settings(machine), cgroups.probe(), {});
    restarted.synchronize({pod}, {container});
    const UndoLog record = undo_log_of(restarted.state());
    const auto earlier = [&](const std::string& cgroup) {
      return row_of(Kind::kCpuQuota).format(record.find({Kind::kCpuQuota, cgroup})->earlier.value_or(""));
    };
    EXPECT_EQ(earlier(pod.cgroup_parent), kubelet_sets_quotas ? "2100m" : "");
    EXPECT_EQ(earlier(container.cgroups_path), kubelet_sets_quotas ? "2000m" : "");
  }
}

// A needless update makes some runtimes rewrite a container's device rules, which has cut GPUs off.
TEST_F(Placing, SendsNothingThatChangesNothing) {
  const std::vector<RuntimeContainer> containers{run(fast, "c", 2000), run(web, "c", 100)};
  run(sandbox_named("more", 100, false), "c", 100);
  EXPECT_THAT(others, IsEmpty());
  placer.reconfigure(placer_settings(machine));
  audit();
  EXPECT_THAT(placer.pending(), IsEmpty());
  EXPECT_THAT(placer.synchronize({fast, web}, containers), IsEmpty());
}

TEST_F(Conversation, TakesAListOfMoreThanTheLargestMessageAndNeverSpeaksFirst) {
  constexpr int kPods = 150;
  constexpr int kInAPart = 50;
  std::size_t sent = 0;
  nri::UpdatesReply reply;
  for (int first = 0; first < kPods; first += kInAPart) {
    nri::SynchronizeRequest part;
    for (int number = first; number < first + kInAPart; ++number) {
      nri::Event event = exclusive_container("p" + std::to_string(number), 100);
      event.mutable_pod()->add_annotations()->set_value(std::string(32'000, 'x'));
      *part.add_pods() = event.pod();
      *part.add_containers() = event.container();
    }
    part.set_more(first + kInAPart < kPods);
    const std::string call = runtime_call("Synchronize", part.SerializeAsString());
    sent += call.size();
    const std::vector<WireMessage> answers = must(WireDecoder().feed(must(session.receive(call))));
    ASSERT_EQ(answers.size(), 1U);
    EXPECT_EQ(answers[0].type, WireMessage::kResponse);
    ASSERT_TRUE(reply.ParseFromString(response_in(encode(answers[0])).payload()));
  }
  EXPECT_GT(sent, kLargestMessage);
  EXPECT_EQ(reply.updates_size(), kPods);
}

// As version 1 writes it. Every later release must still read this text.
constexpr std::string_view kStateV1 =
    R"({"version":1,"checksum":2432682788,"state":{"cgroups":[{"path":"/kubepods/poda/c","unit":""}],"free":"4-7","inactive":"",)"
    R"("pid":9,"pods":[{"guaranteed":true,"held":"2-3","infrastructure":false,"last_runs":[{"cpus":"2-3","milli":2000,"name":"c"}],)"
    R"("milli":2000,"name":"a","namespace":"default","peak":2,"running":[{"cpus":"2-3","id":"1","milli":2000,"name":"c","nodes":""}],)"
    R"("uid":"a"}],"refused":0,"reserved":"0-1","unplaced":0}})";

TEST(Placement, OpensAsWrittenAndNotOnceDamaged) {
  std::string text(kStateV1);
  EXPECT_EQ(must(parse_placement(text)).exclusive(), cpus("2-3"));
  EXPECT_FALSE(parse_placement(text.substr(0, 100)));
  EXPECT_THAT(parse_placement(text.replace(text.find("4-7"), 1, "5")).error().message, HasSubstr("checksum"));
  EXPECT_FALSE(parse_placement(R"({"version":1,"checksum":1,"state":)" + std::string(100'000, '[') +
                               std::string(100'000, ']') + "}"));
}

}  // namespace
}  // namespace coreward
