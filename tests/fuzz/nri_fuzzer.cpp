// libFuzzer's entry point for everything behind the NRI socket. The unit tests call it too, with seeded input.
#include <cstdint>
#include <cstdlib>

#include "agent/nri/session.h"
#include "support/fake_runtime.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace coreward;
  static const PlacerSettings kSettings =
      placer_settings(regular_machine(2, 2, 2), {"/kubepods.slice", "kubepods.slice"});
  FakeCgroups cgroups;
  Placer placer(kSettings, cgroups, {});
  Session session(placer);
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  // In two parts, since a read may end anywhere.
  if (session.receive(bytes.substr(0, size / 3))) (void)session.receive(bytes.substr(size / 3));
  placer.sweep();
  placer.audit(std::chrono::seconds(1));

  const PlacementState state = placer.state();
  const bool is_partition =
      !state.free.intersects(state.exclusive()) && (state.free | state.exclusive()) == kSettings.ground.pools.shared;
  if (!state.reserved.empty() && !is_partition) std::abort();
  return 0;
}
