#include <algorithm>
#include <utility>

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include "agent/nri/plugin.h"
#include "cgroupfs/enforcer.h"
#include "cgroupfs/files.h"
#include "policy/quiet/quiet_plan.h"
#include "support/fake_kernel.h"
#include "support/fake_runtime.h"
#include "support/plans.h"
#include "support/runtime_socket.h"

namespace coreward {
namespace {

// Five CPUs for a new pod, with default options, on a machine of which a third is taken in pieces.
void decision(benchmark::State& state) {
  const int cpu_count = static_cast<int>(state.range(0));
  Ledger ledger(placer_settings(regular_machine(cpu_count / 128, 64, 2, Siblings::kFarApart)).rules);
  const auto start = [&ledger](const std::string& uid, std::int64_t milli) {
    if (!ledger.start({uid, "default", uid, true, false, milli}, {"c", "c", milli})) std::abort();
  };
  for (int pod = 0; pod < cpu_count * 2 / 9; ++pod) start(std::to_string(pod), 3000);
  for (int pod = 0; pod < cpu_count * 2 / 9; pod += 2) ledger.remove_pod(std::to_string(pod));
  for ([[maybe_unused]] const auto iteration : state) {
    start("new", 5000);
    ledger.remove_pod("new");
  }
}
BENCHMARK(decision)->Arg(512)->Arg(8192)->Unit(benchmark::kMicrosecond);

// From four exclusive CPUs to eight, on a node of 128 whose interrupts have all been moved before.
void quiet(benchmark::State& state) {
  const Machine machine = regular_machine(2, 32, 2);
  const CpuSet before = machine.online - cpus("2-5");
  std::vector<Interrupt> interrupts;
  UndoLog log;
  for (int number = 0; number < state.range(0); ++number) {
    interrupts.push_back({.number = number,
                          .device = fmt::format("ice-eth0-TxRx-{}", number),
                          .allowed = before,
                          .node = number % 2,
                          .effective = CpuSet{number % 128}});
    log.entries[Resource::numbered(Kind::kInterruptAffinity, number)] = {.earlier = machine.online,
                                                                         .written = {before}};
  }
  QuietSettings settings;
  settings.enable = {true, "toml"};
  settings.move = {{QuietItem::kInterrupts}, "toml"};
  const QuietInputs node{.values = {{{Kind::kDefaultAffinity}, machine.online}}, .interrupts = interrupts};
  for ([[maybe_unused]] const auto iteration : state) {
    Plan plan;
    plan.pools = {{cpus("0-1"), machine.online - cpus("0-1"), {}}};
    plan_quiet(plan, machine, settings, CpuOwners{.exclusive = cpus("2-9")}, {}, node, log);
    complete_plan(plan, log, node.values, machine);
    if (plan.desired.size() != interrupts.size() + 1) std::abort();
  }
}
BENCHMARK(quiet)->Arg(2000)->Arg(20'000)->Unit(benchmark::kMicrosecond);

google::protobuf::RepeatedPtrField<nri::Update> updates_in(std::string_view method, const std::string& reply) {
  nri::Response response;
  response.ParseFromString(must(WireDecoder().feed(reply)).at(0).body);
  // A refusal would be timed as a quick answer.
  if (response.status().code() != 0) std::abort();
  const auto updates = [&](auto message) {
    message.ParseFromString(response.payload());
    return message.updates();
  };
  return method == "CreateContainer" ? updates(nri::CreateReply()) : updates(nri::UpdatesReply());
}

std::string bytes_of(const char* method, std::int64_t number, std::uint64_t shares) {
  nri::Event event = exclusive_container(fmt::format("{:x<64}", number), shares);
  // containerd's own requests are about this large.
  event.mutable_pod()->add_annotations()->set_value(std::string(3500, 'x'));
  return runtime_call(method, event.SerializeAsString());
}

// From the bytes of a request to those of its reply. The pods are by turns shared and exclusive, and the second kind is
// the dearest event there is: every shared container needs an update.
void handler(benchmark::State& state) {
  Placer placer(placer_settings(regular_machine(2, 32, 2), {"/kubepods.slice", "kubepods.slice"}), no_cgroups(), {});
  Session session(placer);
  must(session.receive(runtime_call("Synchronize", "")));
  for (std::int64_t number = 0; number < state.range(0); ++number)
    must(session.receive(bytes_of("CreateContainer", number, 102)));

  std::vector<double> seconds;
  std::vector<double> dearest;
  std::map<std::string, std::string> told;
  std::int64_t updates = 0;
  std::int64_t needless = 0;
  std::int64_t round = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    for (const char* method :
         {"RunPodSandbox", "CreateContainer", "StartContainer", "StopContainer", "StopPodSandbox"}) {
      const std::string request = bytes_of(method, state.range(0), round % 2 == 0 ? 102 : 2048);
      const auto began = std::chrono::steady_clock::now();
      const std::string reply = must(session.receive(request));
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
      if (round % 2 == 1 && std::string_view(method) == "CreateContainer") dearest.push_back(seconds.back());
      for (const nri::Update& update : updates_in(method, reply)) {
        const std::string& cpus = update.host().resources().cpu().cpus();
        ++updates;
        needless += std::exchange(told[update.container_id()], cpus) == cpus ? 1 : 0;
      }
    }
    ++round;
  }
  std::sort(seconds.begin(), seconds.end());
  std::sort(dearest.begin(), dearest.end());
  state.counters["dearest_seconds"] = dearest[dearest.size() / 2];
  state.counters["p99_seconds"] = seconds[seconds.size() * 99 / 100];
  state.counters["updates_per_event"] = static_cast<double>(updates) / static_cast<double>(seconds.size());
  state.counters["needless_updates"] = static_cast<double>(needless);
}
BENCHMARK(handler)->Arg(250)->Arg(2500)->Iterations(1000);

// The same events through the plugin's thread and a socket, as the runtime would time them. The worker meanwhile waits
// for a lock that is held, and then for a systemd that does not answer.
void blocked(benchmark::State& state) {
  const Machine machine = regular_machine(2, 32, 2);
  RuntimeSocket runtime;
  const std::unique_ptr<Plugin> plugin = must(Plugin::start(
      Placer(placer_settings(machine, {"/kubepods.slice", "kubepods.slice"}), no_cgroups(), {}), runtime.path()));
  runtime.accept();
  const Descriptor held = must(lock_file(runtime.path() + ".lock", {}));
  const std::jthread worker([&](const std::stop_token& stop) {
    FakeKernel kernel(CgroupVersion::kV2);
    kernel.before_change = [](const std::string& /*unit*/) -> Result<void> {
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      return system_failure("systemd does not answer");
    };
    const Plan plan =
        plan_wanting({{{.name = {"/a.slice", "a.slice"}, .kubelet_needs = true}, {}}}, kernel.hierarchy(), machine);
    while (!stop.stop_requested()) {
      benchmark::DoNotOptimize(plugin->take_report());
      if (lock_file(runtime.path() + ".lock", std::chrono::milliseconds(300))) std::abort();
      enforce(kernel, plan, {}, machine, {});
    }
  });
  for (std::int64_t number = 0; number < state.range(0); ++number)
    runtime.call(bytes_of("CreateContainer", number, 102));

  std::vector<double> seconds;
  for ([[maybe_unused]] const auto iteration : state) {
    const std::uint64_t shares = seconds.size() % 10 == 0 ? 102 : 2048;
    for (const char* method :
         {"RunPodSandbox", "CreateContainer", "StartContainer", "StopContainer", "StopPodSandbox"}) {
      const std::string request = bytes_of(method, state.range(0), shares);
      const auto began = std::chrono::steady_clock::now();
      benchmark::DoNotOptimize(runtime.call(request));
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
    }
  }
  std::sort(seconds.begin(), seconds.end());
  state.counters["p99_seconds"] = seconds[seconds.size() * 99 / 100];
}
BENCHMARK(blocked)->Arg(250)->Iterations(2000);

}  // namespace
}  // namespace coreward
