// A successor must answer as the service before it would have.
#include <gmock/gmock.h>
#include <handover.pb.h>

#include "agent/nri/session.h"
#include "placing.h"
#include "support/nri_calls.h"

namespace coreward {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

PlacerSettings slice_settings() {
  return placer_settings(regular_machine(1, 8, 1), {"/kubepods.slice", "kubepods.slice"});
}

struct OneRun {
  explicit OneRun(PlacerSettings settings = slice_settings()) : placer(std::move(settings), no_cgroups(), {}) {}

  Placer placer;
  Session session{placer};
};

std::string event_call(const char* method, const std::string& pod, std::uint64_t shares = 2048) {
  return runtime_call(method, exclusive_container(pod, shares).SerializeAsString());
}

std::string handshake() {
  nri::ConfigureRequest configure;
  configure.set_runtime_name("containerd");
  configure.set_runtime_version("2.1");
  return runtime_call("Configure", configure.SerializeAsString()) + runtime_call("Synchronize", "");
}

// The state of a service that has given CPUs 2-3 away.
std::string state_with_one_pod() {
  OneRun run;
  must(run.session.receive(handshake() + event_call("CreateContainer", "a")));
  return must(run.session.hand_over(""));
}

std::string cpus_of_next_container(Session& session) {
  const std::string bytes = must(session.receive(event_call("CreateContainer", "next")));
  nri::Response response;
  response.ParseFromString(must(WireDecoder().feed(bytes)).at(0).body);
  nri::CreateReply reply;
  reply.ParseFromString(response.payload());
  return reply.adjustment().host().resources().cpu().cpus();
}

TEST(HandedOverSession, GivesTheSameRepliesWhereverTheStreamIsCut) {
  // The label makes this request longer than a frame.
  nri::Event labelled = exclusive_container("long", 2048);
  labelled.mutable_pod()->add_labels()->set_value(std::string(4100, 'x'));
  const std::string stream = handshake() + event_call("CreateContainer", "shared", 100) +
                             runtime_call("CreateContainer", labelled.SerializeAsString()) +
                             event_call("CreateContainer", "refused", 8192) + event_call("StopPodSandbox", "long") +
                             event_call("CreateContainer", "last", 3072);
  OneRun undisturbed;
  const std::string replies = must(undisturbed.session.receive(stream));
  ASSERT_EQ(undisturbed.placer.state().exclusive(), cpus("2-4"));

  for (std::size_t cut = 0; cut <= stream.size(); ++cut) {
    const bool is_deep_in_the_label = cut >= 8 && stream.substr(cut - 8, 16) == std::string(16, 'x');
    if (is_deep_in_the_label && cut % 100 != 0) continue;
    OneRun first;
    OneRun second;
    std::string sent = must(first.session.receive(stream.substr(0, cut)));
    const std::string unsent = sent.substr(cut % (sent.size() + 1));
    sent.resize(sent.size() - unsent.size());
    sent += must(second.session.take_over(must(first.session.hand_over(unsent))));
    sent += must(second.session.receive(stream.substr(cut)));
    ASSERT_EQ(sent, replies) << "cut at " << cut;
    ASSERT_TRUE(second.placer.state() == undisturbed.placer.state()) << "cut at " << cut;
    ASSERT_EQ(second.session.runtime(), "containerd 2.1");
  }
}

TEST(HandedOverSession, ReadsVersion1) {
  const std::string state =
      "\010\001\020\257\037\032\016containerd 2.1 \001:\307\005\n\017/kubepods.slice*\350\004"
      R"({"version":3,"checksum":756520115,"state":{"containers":{},"inactive":"","isolated_pool":"","marks":[{)"
      R"("labels":{},"management":false,"uid":"a"}],"other_placer":false,"pid":0,"pods":[{"guaranteed":true,)"
      R"("held":"2-3","infrastructure":false,"inheritors":[],"last_runs":[{"cpus":"2-3","milli":2000,"name":""}],)"
      R"("milli":2000,"name":"","namespace":"","peak":2,"running":[{"cpus":"2-3","device_nodes":"","granted":"",)"
      R"("id":"a","isolated":"","milli":2000,"name":"","nodes":""}],"uid":"a"}],"refusals":[],"refused":0,)"
      R"("reserved":"0-1","sandboxes":{},"shared_pool":"2-7","start_ticks":0,"stranded":"","unplaced":0,)"
      R"("withheld":""}})"
      "\n2-\n\001a\"\001a(\001J#/kubepods.slice/kubepods-poda.slice"
      ":\032\n\001a\022\001a\032\001a2\0032-3:\0032-3P\001X\214\352\224\013";
  OneRun run;
  EXPECT_EQ(must(run.session.take_over(state)), "");
  EXPECT_EQ(cpus_of_next_container(run.session), "4-5");
}

TEST(HandedOverSession, RefusesAStateThatItCannotUseAndLeavesThePlacerNew) {
  const auto refusal_of = [](const std::function<void(handover::Connection&, handover::Placer&)>& change) {
    handover::Connection connection;
    handover::Placer placer;
    EXPECT_TRUE(connection.ParseFromString(state_with_one_pod()) && placer.ParseFromString(connection.placer()));
    change(connection, placer);
    connection.set_placer(placer.SerializeAsString());
    OneRun run;
    const Result<std::string> taken = run.session.take_over(connection.SerializeAsString());
    EXPECT_EQ(run.placer.take_report().is_synchronized, taken.has_value());
    return taken ? "" : taken.error().message;
  };
  EXPECT_EQ(refusal_of([](auto&, auto&) {}), "");
  EXPECT_THAT(refusal_of([](auto& all, auto&) { all.set_version(2); }), HasSubstr("a later coreward"));
  EXPECT_THAT(refusal_of([](auto& all, auto&) { all.set_events(1); }), HasSubstr("other events"));
  EXPECT_THAT(refusal_of([](auto& all, auto&) { all.set_unread(handshake()); }), HasSubstr("cannot be read"));
  EXPECT_THAT(refusal_of([](auto&, auto& placer) { placer.set_pods_cgroup("/kubepods"); }), HasSubstr("settings"));
  EXPECT_THAT(refusal_of([](auto&, auto& placer) { placer.set_only_listens(true); }), HasSubstr("settings"));
  EXPECT_THAT(refusal_of([](auto&, auto& placer) { placer.set_isolated_resource("a/b"); }), HasSubstr("settings"));
  EXPECT_THAT(refusal_of([](auto&, auto& placer) { placer.clear_containers(); }), HasSubstr("does not match"));
  EXPECT_THAT(refusal_of([](auto&, auto& placer) { placer.clear_pods(); }), HasSubstr("does not match"));
  EXPECT_THAT(refusal_of([](auto&, auto& placer) { placer.mutable_pods(0)->set_pause("/../x"); }),
              HasSubstr("no cgroup path"));
}

TEST(HandedOverSession, RefusesAStateThatIsCutShort) {
  const std::string state = state_with_one_pod();
  for (std::size_t size = 0; size < state.size(); ++size)
    ASSERT_FALSE(OneRun().session.take_over(state.substr(0, size))) << size;
}

TEST(HandedOverSession, IsNotOfferedInTheMiddleOfTheRuntimesList) {
  nri::SynchronizeRequest part;
  part.add_pods()->set_id("a");
  part.set_more(true);
  OneRun run;
  must(run.session.receive(runtime_call("Synchronize", part.SerializeAsString())));
  EXPECT_FALSE(run.session.hand_over(""));
}

class HandedOverPlacer : public Placing {
 protected:
  Placer successor(PlacerSettings settings) {
    Placer next(std::move(settings), cgroups.probe(), {});
    must(next.take_over(must(placer.hand_over())));
    return next;
  }
  Placer successor() { return successor(placer_settings(machine)); }
};

TEST_F(HandedOverPlacer, KnowsAllThatTheLastOneKnewAndRepeatsNothing) {
  Sandbox marked = fast;
  marked.marks = {.labels = {{"not UTF-8", "\xff"}}, .management = false, .tuning = {}};
  marked.quota_milli = 2000;
  run(web, "app", 100);
  placer.forget(run(marked, "init", 2000).id);
  run(marked, "app", 1000);
  const Sandbox large = sandbox_named("large", 8000);
  ASSERT_FALSE(placer.create(large, container_in(large, "app", 8000)));

  Placer next = successor();
  EXPECT_THAT(next.pending(), IsEmpty());
  const PlacerReport report = next.take_report();
  EXPECT_TRUE(report.state == placer.state());
  EXPECT_TRUE(report.is_synchronized && report.needs_audit);
  EXPECT_THAT(report.log, IsEmpty());
}

TEST_F(HandedOverPlacer, RemembersWhatWasPlacedLate) {
  placer.synchronize({web}, {container_in(web, "app", 100)});
  ASSERT_EQ(placer.state().unplaced, 1U);
  EXPECT_TRUE(successor().state() == placer.state());
}

TEST_F(HandedOverPlacer, SendsWhatTheLastOneStillOwed) {
  run(web, "app", 100);
  run(fast, "app", 2000);
  placer.stop_sandbox(fast.id);
  EXPECT_THAT(successor().pending(), ElementsAre(testing::Field(&Assignment::cpus, "2-7")));
}

TEST_F(HandedOverPlacer, KeepsTheTuningThatPodsAskedFor) {
  PlacerSettings settings = placer_settings(machine);
  settings.quiet.enable = {true, "toml"};
  settings.quiet.tuning_namespaces = {{"default"}, "toml"};
  placer.reconfigure(settings);
  Sandbox tuned = fast;
  tuned.marks.tuning = {{"cpu-c-states.crio.io", "disable"}};
  run(tuned, "app", 2000);
  const Tuning tuning = successor(settings).take_report().tuning;
  EXPECT_EQ(tuning.containers.size(), 1U);
  EXPECT_TRUE(tuning == placer.take_report().tuning);
}

TEST_F(HandedOverPlacer, ForgetsAFailedCreationAndARefusedResizeOnTime) {
  using namespace std::chrono_literals;
  placer.set_runtime("cri-o");
  RuntimeContainer larger = run(fast, "app", 2000);
  larger.request_milli = 8000;
  ASSERT_FALSE(placer.update(larger.id, larger));
  cgroups.cpusets[web.cgroup_parent];
  ASSERT_TRUE(placer.create(web, container_in(web, "app", 100)));
  const auto now = std::chrono::steady_clock::now();

  Placer next = successor();
  next.sweep(now + Placer::kCreationPatience);
  EXPECT_FALSE(next.state().containers.contains("web-app"));
  EXPECT_EQ(next.state().refusals.size(), 1U);
  next.sweep(now + 11min);
  EXPECT_THAT(next.state().refusals, IsEmpty());
}

TEST_F(HandedOverPlacer, FollowsNewSettingsAsARunningOneWould) {
  run(web, "app", 100);
  run(fast, "app", 2000);
  PlacerSettings settings = placer_settings(machine);
  settings.rules = make_placement_rules(machine, {cpus("0-3"), cpus("4-7"), {}}, {});
  Placer next = successor(settings);
  placer.reconfigure(settings);
  EXPECT_EQ(next.state().exclusive(), cpus("4-5"));
  EXPECT_TRUE(next.state() == placer.state());
  EXPECT_THAT(next.pending(), testing::UnorderedElementsAreArray(placer.pending()));
}

TEST_F(HandedOverPlacer, IsNotOfferedBesideAnotherPlacerSinceARestartIsToTryAgain) {
  RuntimeContainer placed = container_in(fast, "app", 2000);
  placed.cpus = "2-3";
  ASSERT_TRUE(placer.create(fast, placed));
  EXPECT_FALSE(placer.hand_over());
}

}  // namespace
}  // namespace coreward
