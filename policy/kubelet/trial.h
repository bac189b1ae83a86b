#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/kubelet/start.h"
#include "topology/base/names.h"

namespace coreward {

// One release of the kubelet, tried on one set of settings. The rules note in it what that release would refuse.
struct Trial {
  const KubeletStart& start;
  const KubeletSettings& settings;
  const KubeletHost& host;
  const Machine& machine;
  int release = 0;
  StartVerdict verdict{};
  int unlisted_names = 0;

  // An empty field if it is not set.
  const KubeletField& field(std::string_view name) const;
  std::optional<bool> boolean(std::string_view name) const;
  // Whether a gate that some rule depends on is on in this release.
  bool is_on(std::string_view gate) const;
  // "set failSwapOn: false in /var/lib/kubelet/config.yaml", or the same with the flag if there is no file.
  std::string how_to_set(std::string_view field, std::string_view flag) const;
  std::string how_to_turn_on(std::string_view gate) const;

  void refuse(const std::string& origin, std::string cause, std::string remedy);
  // The error's message has the cause and the remedy.
  void refuse(const std::string& origin, const Error& error);
  void refuse_unless_on(std::string_view gate, const std::string& origin);
  // For a name that no table has. `what` is "flag", for example. Unless `is_certain`, the kubelet may know the name.
  void refuse_unlisted(const Setting<std::string>& name, std::string_view what, std::string_view meant,
                       bool is_certain);
  // Whether the tables have every name that this kubelet takes.
  bool is_listed_in_full() const;

  // The name in `rows` that `name` misspells; empty if none. The search is slow, so it ends after many names.
  template <class Rows>
  std::string_view name_meant_by(std::string_view name, const Rows& rows) {
    constexpr int kMostSearches = 20;
    std::string_view meant;
    if (++unlisted_names > kMostSearches) return meant;
    for (const auto& row : rows) {
      if (!is_slip_for(name, row.name)) continue;
      if (meant.empty() || edit_distance(name, row.name) < edit_distance(name, meant)) meant = row.name;
    }
    return meant;
  }
};

void try_flags(Trial& trial);
void try_gates(Trial& trial);
void try_cpu_options(Trial& trial);
void try_topology_manager(Trial& trial);
void try_eviction(Trial& trial);
void try_values(Trial& trial);
void try_host(Trial& trial);

}  // namespace coreward
