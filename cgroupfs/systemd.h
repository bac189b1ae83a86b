#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "topology/cpu_set.h"

namespace coreward {

struct Property {
  template <class Value>
  Property(const char* property, Value&& content) : name(property), value(std::forward<Value>(content)) {}

  const char* name;
  std::variant<bool, std::uint64_t, CpuSet, std::string> value;
};

// The calls that we make to systemd. An error's number is EEXIST for a unit that exists, and ENOENT for one that does
// not.
class Systemd {
 public:
  virtual ~Systemd() = default;

  // Until the next reboot.
  virtual Result<void> set_properties(const std::string& unit, const std::vector<Property>& properties) = 0;
  // These three wait for the job.
  virtual Result<void> start_transient(const std::string& unit, const std::vector<Property>& properties) = 0;
  virtual Result<void> start(const std::string& unit) = 0;
  virtual Result<void> stop(const std::string& unit) = 0;

  virtual Result<std::uint64_t> number(const std::string& unit, const char* name) = 0;
  virtual Result<CpuSet> list_property(const std::string& unit, const char* name) = 0;
  virtual Result<std::string> text(const std::string& unit, const char* name) = 0;
};

// It connects at its first use, to systemd's private socket, which works before the D-Bus daemon is up. A connection is
// meant for one pass: systemd sends it every signal, and drops it on daemon-reexec.
std::unique_ptr<Systemd> make_systemd_bus();

// A service as `systemctl show` has it.
struct ServiceStatus {
  std::string name;
  std::string active_state;
  std::string sub_state;
  std::uint32_t restarts = 0;           // automatic ones, since it was last started by hand
  std::chrono::microseconds started{};  // of its main process, on the monotonic clock
};

// Those of these services that exist, and are not masked.
Result<std::vector<ServiceStatus>> list_services(std::vector<std::string> names);

// These only queue a job, which systemd carries out even if we die. The second starts a service that does not run.
Result<void> restart_unit(const std::string& unit);
Result<void> reload_or_start_unit(const std::string& unit);
// As `systemctl reset-failed`.
Result<void> reset_failed_unit(const std::string& unit);
// As `systemctl enable` or `disable`.
Result<void> enable_unit(const std::string& unit, bool is_enabled);
// As `systemctl daemon-reload`: it returns once systemd has read all unit files again.
Result<void> reload_units();

}  // namespace coreward
