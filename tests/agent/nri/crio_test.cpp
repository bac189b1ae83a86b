// Where CRI-O 1.36 was seen to behave unlike containerd.
#include "agent/state/tuning_file.h"
#include "placing.h"

namespace coreward {
namespace {

class Crio : public Placing {
 protected:
  Crio() { placer.set_runtime("cri-o"); }

  void resize(const RuntimeContainer& container, std::int64_t milli) {
    ASSERT_TRUE(placer.update(container.id, container_in(fast, container.name, milli)));
  }
  CpuSet held_by(const Sandbox& pod) const { return placer.state().pods.at(pod.uid).held; }
  void sweep_later() { placer.sweep(std::chrono::steady_clock::now() + Placer::kCreationPatience); }
};

TEST_F(Crio, OnlyWhatItsHooksReallyTuneIsLeftToThem) {
  PlacerSettings settings = placer_settings(machine);
  settings.quiet.enable = {true, "toml"};
  settings.quiet.tuning_namespaces = {{"default"}, "toml"};
  placer.reconfigure(settings);
  Sandbox pod = fast;
  pod.marks.tuning = {{"cpu-c-states.crio.io", "disable"},
                      {"cpu-load-balancing.crio.io", "enable"},
                      {"cpu-load-balancing.crio.io/c", "disable"},
                      {"cpu-freq-governor.crio.io/c", "performance"}};
  for (const std::string runtime : {"cri-o", "containerd"}) {
    for (const bool has_runtime_class : {false, true}) {
      placer.set_runtime(runtime);
      pod.has_runtime_class = has_runtime_class;
      run(pod, "c", 2000);
      const Tuning tuning = placer.take_report().tuning;
      const bool hooks_run = runtime == "cri-o" && has_runtime_class;
      EXPECT_EQ(tuning.containers.at(0).request, (TuningRequest{"disable", hooks_run ? "" : "disable", "performance"}));
      EXPECT_EQ(must(parse_tuning(format_tuning(tuning))), tuning);
      placer.stop_sandbox(pod.id);
    }
  }
}

TEST_F(Crio, ItIsToldWhenTheHookForInterruptsPassesOverAPod) {
  Sandbox pod = fast;
  for (const std::string key : {"irq-load-balancing.crio.io", "irq-load-balancing.crio.io/c"}) {
    for (const bool has_runtime_class : {false, true}) {
      pod.marks.tuning = {{key, "disable"}};
      pod.has_runtime_class = has_runtime_class;
      run(pod, "c", 2000);
      const Tuning tuning = must(parse_tuning(format_tuning(placer.take_report().tuning)));
      EXPECT_EQ(tuning.crio_misses_interrupts, !has_runtime_class || key.ends_with("/c")) << key;
      placer.stop_sandbox(pod.id);
    }
  }
}

TEST_F(Crio, ACpuThatAPartitionKeepsAfterAResizeIsNotHandedOutUntilThePartitionEnds) {
  const RuntimeContainer tuned = run(fast, "c", 2000);
  cgroups.partitions[tuned.cgroups_path] = cpus("2-3");
  resize(tuned, 1000);
  EXPECT_EQ(run(web, "c", 100).cpus, "4-7");
  EXPECT_EQ(run(sandbox_named("next", 1000), "c", 1000).cpus, "4");
  const Sandbox rest = sandbox_named("rest", 4000);
  EXPECT_EQ(placer.create(rest, container_in(rest, "c", 4000)).error().reason, "InsufficientCPUs");
  EXPECT_EQ(must(parse_placement(format_placement(placer.state()))).free(), cpus("5-7"));

  placer.stop_sandbox(fast.id);
  EXPECT_EQ(placer.state().free(), cpus("5-7"));
  EXPECT_TRUE(placer.take_sweep_request());
  cgroups.partitions.clear();
  placer.sweep();
  EXPECT_EQ(placer.state().free(), cpus("2-3,5-7"));
}

TEST_F(Crio, AResizeBackReturnsToThePartitionAndARestartOfOursKeepsBoth) {
  const Sandbox first = sandbox_named("first", 2000);
  run(first, "c", 2000);
  const RuntimeContainer tuned = run(fast, "c", 2000);
  cgroups.partitions[tuned.cgroups_path] = cpus("4-5");
  placer.stop_sandbox(first.id);
  for (const std::int64_t milli : {1000, 4000, 500}) {
    resize(tuned, milli);
    resize(tuned, 2000);
    EXPECT_EQ(held_by(fast), cpus("4-5")) << milli;
  }
  resize(tuned, 1000);
  const Placement before = placer.state();
  placer.synchronize({fast}, {tuned});
  EXPECT_EQ(held_by(fast), before.exclusive());
  EXPECT_EQ(placer.state().free(), cpus("2-3,6-7"));
}

TEST_F(Crio, ASandboxWithoutAProcessKeepsItsIdleCpusOverOurRestart) {
  Sandbox old = fast;
  old.id = "old";
  old.cgroups_path += "-old";
  const Sandbox ended = sandbox_named("ended", 2000);
  for (const Sandbox& pod : {fast, ended}) placer.forget(run(pod, "c", 2000).id);
  cgroups.exited = {fast.cgroups_path, old.cgroups_path, ended.cgroups_path};
  cgroups.cpusets.erase(ended.cgroup_parent);
  for (const std::vector<Sandbox>& listed : {std::vector{old, fast, ended}, std::vector{ended, fast, old}}) {
    Placer restarted(placer_settings(machine), cgroups.probe(), placer.state());
    restarted.set_runtime("cri-o");
    restarted.synchronize(listed, {});
    restarted.stop_sandbox(old.id);
    EXPECT_EQ(restarted.state().exclusive(), cpus("2-3"));
  }
}

TEST_F(Crio, ACreationThatFailsInSilenceIsForgottenAndOneThatIsOnlySlowKeepsItsCpus) {
  const Sandbox first = sandbox_named("first", 2000);
  run(first, "c", 2000);
  (void)placer.take_sweep_request();
  cgroups.cpusets[fast.cgroup_parent];
  RuntimeContainer slow = container_in(fast, "c", 2000);
  slow.cpus = placer.create(fast, slow).value().own.value().cpus;
  EXPECT_TRUE(placer.take_sweep_request());
  placer.stop_sandbox(first.id);
  placer.sweep(std::chrono::steady_clock::now() - std::chrono::minutes(1));
  EXPECT_EQ(placer.state().containers_in(Pool::kExclusive), 1U);
  sweep_later();
  EXPECT_EQ(placer.state().containers_in(Pool::kExclusive), 0U);
  placer.start(fast, slow);
  EXPECT_EQ(placer.state().pods.at(fast.uid).exclusive_of("c"), cpus("4-5"));
  EXPECT_EQ(placer.state().unplaced, 0U);
}

TEST_F(Crio, AnUpdateThatIsDroppedDuringACreationIsMadeUpFor) {
  RuntimeContainer shared = container_in(web, "c", 100);
  shared.cpus = placer.create(web, shared).value().own.value().cpus;
  run(fast, "c", 2000);
  cgroups.cpusets[shared.cgroups_path] = cpus(shared.cpus);
  placer.start(web, shared);
  EXPECT_TRUE(placer.needs_audit());
  audit();
  EXPECT_EQ(cgroups.cpusets[shared.cgroups_path], cpus("4-7"));
  EXPECT_THAT(placer.pending(), testing::ElementsAre(Assignment{"web-c", "4-7"}));
}

TEST_F(Crio, ThePauseContainersConmonRunsOnTheReservedCpusAndIsNoWorkOfThePod) {
  Sandbox pod = fast;
  pod.cgroups_path = pod.cgroup_parent + "/crio-1f";
  const std::string conmon = pod.cgroup_parent + "/crio-conmon-1f";
  cgroups.cpusets[conmon];
  cgroups.exited.insert(run(pod, "init", 2000).cgroups_path);
  EXPECT_EQ(cgroups.cpusets[conmon], cpus("0-1"));
  EXPECT_NE(undo_log_of(placer.state()).find({Kind::kCpus, conmon}), nullptr);
  cgroups.threads[pod.cgroup_parent] = 2;
  EXPECT_EQ(run(pod, "app", 2000).cpus, "2-3");
}

}  // namespace
}  // namespace coreward
