// The plugin's thread, on a real socket. These also run under ThreadSanitizer.
#include "agent/nri/plugin.h"

#include <gmock/gmock.h>
#include <poll.h>

#include "support/fake_runtime.h"
#include "support/runtime_socket.h"

namespace coreward {
namespace {

class PluginThread : public testing::Test {
 protected:
  static PlacerSettings settings() {
    return placer_settings(regular_machine(1, 8, 1), {"/kubepods.slice", "kubepods.slice"});
  }

  PluginThread() { runtime.accept(); }

  std::string send(const char* method, const std::string& pod, std::uint64_t shares = 2048) {
    return cpus_in(runtime.call(runtime_call(method, exclusive_container(pod, shares).SerializeAsString())));
  }

  static std::string cpus_in(const std::string& body) {
    nri::Response response;
    response.ParseFromString(body);
    EXPECT_EQ(response.status().code(), 0) << response.status().message();
    nri::CreateReply reply;
    reply.ParseFromString(response.payload());
    return reply.adjustment().host().resources().cpu().cpus();
  }

  // The first report that is as described, with the log of those before it.
  PlacerReport report_where(const std::function<bool(const Placement&)>& is_so) {
    Diagnostics log;
    for (pollfd ready{plugin->report_fd(), POLLIN, 0}; ::poll(&ready, 1, 60'000) == 1;) {
      PlacerReport report = plugin->take_report();
      log.insert(log.end(), report.log.begin(), report.log.end());
      report.log = log;
      if (is_so(report.state.value())) return report;
    }
    throw std::runtime_error("no such report came");
  }

  Handover stop() {
    Handover left;
    plugin->on_stop([&](Handover handover) { left = std::move(handover); });
    plugin->stop();
    plugin.reset();
    return left;
  }
  void start(Handover inherited) {
    plugin = must(Plugin::start(Placer(settings(), no_cgroups(), {}), runtime.path(), Plugin::kConfigurePatience,
                                std::move(inherited)));
  }

  RuntimeSocket runtime;
  std::unique_ptr<Plugin> plugin = must(Plugin::start(Placer(settings(), no_cgroups(), {}), runtime.path()));
};

TEST_F(PluginThread, ASuccessorAnswersARequestThatBeganBeforeIt) {
  send("CreateContainer", "old");
  const std::string request = runtime_call("CreateContainer", exclusive_container("new", 2048).SerializeAsString());
  for (std::size_t cut = 0; cut <= request.size(); ++cut) {
    runtime.send(request.substr(0, cut));
    Handover handover = stop();
    runtime.send(request.substr(cut));
    start(std::move(handover));
    ASSERT_EQ(cpus_in(runtime.call("")), "4-5") << "cut at " << cut;
    send("StopPodSandbox", "new");
  }
  EXPECT_TRUE(report_where([](const Placement& state) { return state.inactive.empty(); }).is_synchronized);
}

TEST_F(PluginThread, ASuccessorHangsUpOnAStateOfNoUseAndRegisters) {
  Handover handover = stop();
  const Descriptor in_the_store(::dup(handover.socket.get()));
  handover.state.clear();
  start(std::move(handover));
  EXPECT_TRUE(runtime.sees_hang_up_within(std::chrono::minutes(1)));
  runtime.accept();
  EXPECT_EQ(send("CreateContainer", "a"), "2-3");
}

TEST_F(PluginThread, ASuccessorRegistersIfTheRuntimeHasHungUpMeanwhile) {
  send("CreateContainer", "gone");
  Handover handover = stop();
  runtime.hang_up();
  start(std::move(handover));
  runtime.accept();
  EXPECT_EQ(send("CreateContainer", "a"), "2-3");
}

TEST_F(PluginThread, AnswersWhileNobodyTakesItsReportsAndLosesNoLineOfTheLog) {
  for (int round = 0; round < 100; ++round) {
    ASSERT_EQ(send("CreateContainer", "a"), "2-3");
    send("StartContainer", "a");
    send("StopPodSandbox", "a");
  }
  send("CreateContainer", "last");
  const PlacerReport report = report_where([](const Placement& state) { return state.pods.contains("last"); });
  const auto is_placement = [](const Diagnostic& entry) { return entry.message.ends_with("gets CPUs 2-3"); };
  EXPECT_EQ(std::ranges::count_if(report.log, is_placement), 101);
}

TEST_F(PluginThread, AReportIsOutdatedBeforeTheRuntimeHasTheReplyThatOvertakesIt) {
  send("CreateContainer", "shared", 100);
  const PlacerReport report = report_where([](const Placement& state) { return state.pods.contains("shared"); });
  EXPECT_EQ(plugin->generation(), report.generation);
  send("CreateContainer", "exclusive");
  EXPECT_GT(plugin->generation(), report.generation);
}

TEST_F(PluginThread, AContainerWithQuietCpusStartsOnceThatIsConfirmedOrElseAllTheSame) {
  PlacerSettings quiet = settings();
  quiet.quiet.enable = {true, "toml"};
  plugin->reconfigure(quiet);
  std::atomic<std::uint64_t> seen = 0;
  std::jthread service([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const PlacerReport report = plugin->take_report();
      if (report.quiet_starts > seen) plugin->confirm_quiet(seen = report.quiet_starts);
      std::this_thread::yield();
    }
  });
  // Until the plugin has taken the new settings, no start counts.
  for (int round = 0; round < 1000 && seen == 0; ++round) {
    send("CreateContainer", "a");
    send("StartContainer", "a");
    send("StopPodSandbox", "a");
  }
  EXPECT_GT(seen, 0U);
  service = {};
  send("CreateContainer", "b");
  send("StartContainer", "b");
  EXPECT_GT(plugin->take_report().quiet_starts, seen);
}

TEST(Registration, HasADeadlineOnlyUntilConfigureHasCome) {
  constexpr std::chrono::milliseconds kPatience{50};
  RuntimeSocket runtime;
  const std::unique_ptr<Plugin> plugin = must(
      Plugin::start(Placer(placer_settings(regular_machine(1, 8, 1)), no_cgroups(), {}), runtime.path(), kPatience));
  runtime.accept_silently();
  ASSERT_TRUE(runtime.sees_hang_up_within(std::chrono::minutes(1)));
  // On a busy machine the deadline can pass before Configure is sent.
  for (bool is_configured = false; !is_configured;) {
    runtime.accept_silently();
    try {
      runtime.call(runtime_call("Configure", ""));
      is_configured = true;
    } catch (const std::runtime_error&) {
      continue;
    }
  }
  plugin->reconfigure(placer_settings(regular_machine(1, 8, 1)));
  EXPECT_FALSE(runtime.sees_hang_up_within(5 * kPatience));
  plugin->stop();
  EXPECT_EQ(plugin->take_report().state.value().inactive, "waiting for the runtime to list its containers");
}

TEST(ListeningPlacer, ChangesNoContainerAndReportsWhatItsNamespacesAskFor) {
  PlacerSettings settings = placer_settings(regular_machine(1, 8, 1));
  settings.quiet = {.enable = {{true, "toml"}},
                    .move = {},
                    .housekeeping = {},
                    .keep_interrupts = {},
                    .tuning_namespaces = {{{"ran-*"}, "toml"}}};
  settings.only_listens = true;
  Placer placer(settings, no_cgroups(), {});
  EXPECT_THAT(placer.synchronize({}, {}), testing::IsEmpty());
  for (const char* name : {"default", "ran-du"}) {
    Sandbox pod = sandbox_named(name, 2000);
    pod.namespace_name = name;
    pod.marks.tuning = {{"cpu-c-states.crio.io", "disable"}};
    RuntimeContainer container = container_in(pod, "app", 2000);
    container.cpus = "4-5";
    const Placer::Creation creation = placer.create(pod, container).value();
    EXPECT_FALSE(creation.own || !creation.others.empty());
    placer.start(pod, container);
  }
  EXPECT_THAT(placer.pending(), testing::IsEmpty());
  const PlacerReport report = placer.take_report();
  ASSERT_EQ(report.tuning.containers.size(), 1U);
  EXPECT_EQ(report.tuning.containers[0].cgroup, "/kubepods/podran-du/app");
  EXPECT_THAT(report.log, testing::IsEmpty());
}

TEST_F(PluginThread, TakesOrdersWhileItAnswersAndConnectsAgain) {
  std::jthread service([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      plugin->reconfigure(settings());
      (void)plugin->take_report();
      std::this_thread::yield();
    }
  });
  for (int round = 0; round < 200; ++round) {
    if (round % 50 == 49) runtime.accept();
    ASSERT_EQ(send("CreateContainer", "a"), "2-3");
    send("StopPodSandbox", "a");
  }
}

}  // namespace
}  // namespace coreward
