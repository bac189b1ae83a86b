#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/kubelet/fields.h"
#include "policy/kubelet/releases.h"
#include "policy/settings.h"
#include "topology/machine.h"

// Whether the kubelet would start, by the rules of its release.
namespace coreward {

struct KubeletVersion {
  int minor = 0;
  bool is_patched = false;  // a vendor's build, which may have flags and gates of its own
};

struct ProtectedSysctl {
  std::string_view name;
  std::string_view value;
};

// The kubelet sets these at its start. With protectKernelDefaults it exits instead, if one differs.
inline constexpr std::array<ProtectedSysctl, 6> kProtectedSysctls{{{"vm.overcommit_memory", "1"},
                                                                   {"vm.panic_on_oom", "0"},
                                                                   {"kernel.panic", "10"},
                                                                   {"kernel.panic_on_oops", "1"},
                                                                   {"kernel.keys.root_maxkeys", "1000000"},
                                                                   {"kernel.keys.root_maxbytes", "25000000"}}};

enum class Swap { kFile, kPartition, kZram };

// What the kubelet would find on the node.
struct KubeletHost {
  std::optional<KubeletVersion> version{};
  bool has_started = false;                      // a kubelet runs, and its files have not changed since
  std::optional<std::vector<Swap>> swaps{};      // nothing if they could not be read
  std::map<std::string, std::string> sysctls{};  // those of kProtectedSysctls that could be read
};

// What the kubelet would be given at its next start. Each text but a field's value is printable.
struct KubeletStart {
  FieldsByName fields{};                      // the checked ones, after the drop-ins and the flags
  std::vector<Setting<std::string>> flags{};  // their names
  std::vector<std::string> malformed{};       // for each value or path that it cannot read, "ORIGIN: CAUSE; REMEDY"
  std::string file{};                         // its main configuration file; empty if it has none
  bool is_openshift = false;  // its kubelet only warns of a gate that it does not know, and may label its role
  bool lacks_drop_in_variable = false;  // its unit has --config-dir without KUBELET_CONFIG_DROPIN_DIR_ALPHA
};

// One reason for which the kubelet would exit.
struct KubeletRefusal {
  std::string origin;
  std::string cause;
  std::string remedy;
  std::string commands{};  // for a root shell, if the remedy is no edit

  // Splits a message of the form that message() gives.
  static KubeletRefusal from_message(std::string_view message);
  std::string message() const { return origin + ": " + cause + "; " + remedy; }
};

struct StartVerdict {
  std::vector<KubeletRefusal> refusals{};
  std::optional<std::string> doubt{};  // why there may be more
};

// Without a version, a refusal is what every release that we support would refuse.
StartVerdict judge_start(const KubeletStart& start, const KubeletSettings& settings, const KubeletHost& host,
                         const Machine& machine);

// Whether the kubelet takes the option align-by-socket on this machine.
bool can_align_by_socket(const Machine& machine);

// For a node with cgroup v1.
std::optional<KubeletRefusal> refusal_of_cgroup_v1(const KubeletSettings& settings, const KubeletHost& host);

}  // namespace coreward
