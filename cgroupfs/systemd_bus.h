#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "policy/attribute.h"
#include "topology/base/error.h"

struct sd_bus;
struct sd_bus_message;

namespace coreward {

struct Property {
  template <class Value>
  Property(const char* property, Value&& content) : name(property), value(std::forward<Value>(content)) {}

  const char* name;
  std::variant<bool, std::uint64_t, CpuSet, std::string> value;
};

// The calls that we make to systemd. Its private socket works before the D-Bus daemon is up. A connection is meant
// for one pass: systemd sends it every signal, and drops it on daemon-reexec.
// An error's number is EEXIST for a unit that exists, and ENOENT for one that does not.
class SystemdBus {
 public:
  // Until the next reboot.
  Result<void> set_properties(const std::string& unit, const std::vector<Property>& properties);
  // These three wait for the job.
  Result<void> start_transient(const std::string& unit, const std::vector<Property>& properties);
  Result<void> start(const std::string& unit);
  Result<void> stop(const std::string& unit);

  Result<std::uint64_t> number(const std::string& unit, const char* name);
  Result<CpuSet> set(const std::string& unit, const char* name);
  Result<std::string> text(const std::string& unit, const char* name);

 private:
  struct Unref {
    void operator()(sd_bus* bus) const;
    void operator()(sd_bus_message* message) const;
  };
  using Message = std::unique_ptr<sd_bus_message, Unref>;

  Result<void> connect();
  Result<Message> request(const char* path, const char* interface, const char* method);
  Result<Message> unit_request(const char* method, const std::string& unit);
  Result<Message> call(const Message& request, const std::string& action);
  Result<Message> property(const std::string& unit, const char* name, const char* type);
  Result<void> run_job(const Message& request, const std::string& action);

  std::unique_ptr<sd_bus, Unref> bus_;
  // After one timeout every further call fails at once, so that a hung systemd costs a pass seconds and not minutes.
  std::optional<Error> unreachable_;
};

}  // namespace coreward
