#include <benchmark/benchmark.h>

#include "support/fake_runtime.h"

namespace coreward {
namespace {

// Five CPUs for a new pod, with default options, on a machine of which a third is taken in pieces.
void decision(benchmark::State& state) {
  const int cpu_count = static_cast<int>(state.range(0));
  Ledger ledger(placer_settings(regular_machine(cpu_count / 128, 64, 2, Siblings::kFarApart)).ground);
  const auto start = [&ledger](const std::string& uid, std::int64_t milli) {
    return ledger.start({uid, "default", uid, true, false, milli}, {"c", "c", milli});
  };
  for (int pod = 0; pod < cpu_count * 2 / 9; ++pod) start(std::to_string(pod), 3000).value();
  for (int pod = 0; pod < cpu_count * 2 / 9; pod += 2) ledger.remove_pod(std::to_string(pod));
  for ([[maybe_unused]] const auto iteration : state) {
    start("new", 5000).value();
    ledger.remove_pod("new");
  }
}
BENCHMARK(decision)->Arg(512)->Arg(8192)->Unit(benchmark::kMicrosecond);

// The dearest event: one that changes the shared pool, so that every running container needs an update.
void event(benchmark::State& state) {
  FakeCgroups cgroups;
  Placer placer(placer_settings(regular_machine(2, 32, 2)), cgroups, {});
  placer.synchronize({}, {});
  for (int number = 0; number < state.range(0); ++number) {
    const Sandbox pod = sandbox_named(std::to_string(number), 100, /*guaranteed=*/false);
    placer.create(pod, container_in(pod, std::string(64, 'c'), 100)).value();
  }
  const Sandbox pod = sandbox_named("resized", 500);
  placer.create(pod, container_in(pod, "c", 500)).value();
  std::int64_t milli = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    milli = milli == 2000 ? 4000 : 2000;
    benchmark::DoNotOptimize(placer.update("resized-c", container_in(pod, "c", milli)).value());
  }
}
BENCHMARK(event)->Arg(250)->Arg(2500)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace coreward
