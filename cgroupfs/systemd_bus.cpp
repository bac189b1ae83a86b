#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <map>
#include <optional>

#include <fmt/core.h>
#include <systemd/sd-bus.h>

#include "cgroupfs/systemd.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kService = "org.freedesktop.systemd1";
constexpr const char* kManagerPath = "/org/freedesktop/systemd1";
constexpr const char* kManager = "org.freedesktop.systemd1.Manager";
constexpr std::chrono::microseconds kPatience = std::chrono::seconds(8);
// A node with many pods has thousands of units.
constexpr std::chrono::microseconds kReloadPatience = std::chrono::seconds(90);

// sd-bus returns a negative error number.
Result<void> check(int result, std::string_view action = "build a message for systemd") {
  if (result < 0) return system_failure(fmt::format("cannot {}", action), -result);
  return {};
}

struct BusError {
  sd_bus_error error{};
  ~BusError() { sd_bus_error_free(&error); }
};

struct AppendValue {
  sd_bus_message* message;

  int operator()(bool flag) const { return sd_bus_message_append(message, "v", "b", static_cast<int>(flag)); }
  int operator()(std::uint64_t number) const { return sd_bus_message_append(message, "v", "t", number); }
  int operator()(const std::string& text) const { return sd_bus_message_append(message, "v", "s", text.c_str()); }
  int operator()(const CpuSet& set) const {
    std::vector<std::uint8_t> mask(set.empty() ? 0 : static_cast<std::size_t>(set.highest() / CHAR_BIT + 1));
    for (const int id : set)
      mask[static_cast<std::size_t>(id / CHAR_BIT)] |= static_cast<std::uint8_t>(1U << (id % CHAR_BIT));
    int result = sd_bus_message_open_container(message, 'v', "ay");
    if (result >= 0) result = sd_bus_message_append_array(message, 'y', mask.data(), mask.size());
    return result < 0 ? result : sd_bus_message_close_container(message);
  }
};

Result<void> append_properties(sd_bus_message* message, const std::vector<Property>& properties) {
  TRY(check(sd_bus_message_open_container(message, 'a', "(sv)")));
  for (const Property& property : properties) {
    TRY(check(sd_bus_message_open_container(message, 'r', "sv")));
    TRY(check(sd_bus_message_append(message, "s", property.name)));
    TRY(check(std::visit(AppendValue{message}, property.value)));
    TRY(check(sd_bus_message_close_container(message)));
  }
  return check(sd_bus_message_close_container(message));
}

using JobResults = std::map<std::string, std::string>;

int note_finished_job(sd_bus_message* signal, void* results, sd_bus_error* /*error*/) {
  const char* job = nullptr;
  const char* result = nullptr;
  if (sd_bus_message_read(signal, "uoss", nullptr, &job, nullptr, &result) > 0)
    (*static_cast<JobResults*>(results))[job] = result;
  return 0;
}

// Handles messages until `is_done`. False if our patience ends first.
template <class Condition>
Result<bool> process_until(sd_bus* bus, std::string_view action, Condition is_done) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!is_done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    const int progress = sd_bus_process(bus, nullptr);
    TRY(check(progress == 0 ? sd_bus_wait(bus, 100'000) : progress, action));
  }
  return true;
}

const char* interface_of(const std::string& unit) {
  if (unit.ends_with(".slice")) return "org.freedesktop.systemd1.Slice";
  if (unit.ends_with(".mount")) return "org.freedesktop.systemd1.Mount";
  return unit.ends_with(".scope") ? "org.freedesktop.systemd1.Scope" : "org.freedesktop.systemd1.Service";
}

class SystemdBus final : public Systemd {
 public:
  Result<void> set_properties(const std::string& unit, const std::vector<Property>& properties) override {
    const Message message = TRY(unit_request("SetUnitProperties", unit));
    TRY(check(sd_bus_message_append(message.get(), "b", /*runtime=*/1)));
    TRY(append_properties(message.get(), properties));
    TRY(call(message, "change " + unit));
    return {};
  }

  Result<void> start_transient(const std::string& unit, const std::vector<Property>& properties) override {
    const Message message = TRY(unit_request("StartTransientUnit", unit));
    TRY(check(sd_bus_message_append(message.get(), "s", "fail")));
    TRY(append_properties(message.get(), properties));
    TRY(check(sd_bus_message_append(message.get(), "a(sa(sv))", 0)));
    return run_job(message, "create " + unit);
  }

  Result<void> start(const std::string& unit) override { return change_state("StartUnit", "start", unit); }
  Result<void> stop(const std::string& unit) override { return change_state("StopUnit", "stop", unit); }

  Result<std::uint64_t> number(const std::string& unit, const char* name) override {
    const Message reply = TRY(property(unit, name, "t"));
    std::uint64_t value = 0;
    TRY(check(sd_bus_message_read(reply.get(), "t", &value), "read systemd's answer"));
    return value;
  }

  Result<std::string> text(const std::string& unit, const char* name) override {
    const Message reply = TRY(property(unit, name, "s"));
    const char* value = "";
    TRY(check(sd_bus_message_read(reply.get(), "s", &value), "read systemd's answer"));
    return std::string(value);
  }

  Result<CpuSet> list_property(const std::string& unit, const char* name) override {
    const Message reply = TRY(property(unit, name, "ay"));
    const void* mask = nullptr;
    std::size_t size = 0;
    TRY(check(sd_bus_message_read_array(reply.get(), 'y', &mask, &size), "read systemd's answer"));
    CpuSet ids;
    for (int id = 0; id < kMaxCpus && static_cast<std::size_t>(id / CHAR_BIT) < size; ++id) {
      if ((static_cast<const std::uint8_t*>(mask)[id / CHAR_BIT] >> (id % CHAR_BIT) & 1) != 0) ids.insert(id);
    }
    return ids;
  }

  Result<std::vector<ServiceStatus>> list(std::vector<std::string> names) {
    constexpr std::string_view kRead = "read systemd's answer";
    std::vector<char*> list(names.size() + 1);
    std::ranges::transform(names, list.begin(), [](std::string& unit) { return unit.data(); });
    const Message message = TRY(request(kManagerPath, kManager, "ListUnitsByNames"));
    TRY(check(sd_bus_message_append_strv(message.get(), list.data())));
    const Message reply = TRY(call(message, "list its units"));
    TRY(check(sd_bus_message_enter_container(reply.get(), 'a', "(ssssssouso)"), kRead));
    std::vector<ServiceStatus> services;
    for (;;) {
      const char* name = "";
      const char* load_state = "";
      const char* active_state = "";
      const char* sub_state = "";
      const int found = sd_bus_message_read(reply.get(), "(ssssssouso)", &name, nullptr, &load_state, &active_state,
                                            &sub_state, nullptr, nullptr, nullptr, nullptr, nullptr);
      TRY(check(found, kRead));
      if (found == 0) return services;
      if (is_among(std::array<std::string_view, 2>{"not-found", "masked"}, load_state)) continue;
      ServiceStatus& service = services.emplace_back(ServiceStatus{name, active_state, sub_state});
      const Message restarts = TRY(property(name, "NRestarts", "u"));
      TRY(check(sd_bus_message_read(restarts.get(), "u", &service.restarts), kRead));
      if (service.restarts > 0)
        service.started = std::chrono::microseconds(TRY(number(name, "ExecMainStartTimestampMonotonic")));
    }
  }

  Result<void> reset_failed(const std::string& unit) {
    const Message message = TRY(unit_request("ResetFailedUnit", unit));
    TRY(call(message, "reset " + unit));
    return {};
  }

  Result<void> queue_job(const char* method, const char* verb, const std::string& unit) {
    const Message message = TRY(unit_request(method, unit));
    TRY(check(sd_bus_message_append(message.get(), "s", "replace")));
    TRY(call(message, fmt::format("{} {}", verb, unit)));
    return {};
  }

  Result<void> enable(const std::string& unit, bool is_enabled) {
    const Message message = TRY(request(kManagerPath, kManager, is_enabled ? "EnableUnitFiles" : "DisableUnitFiles"));
    TRY(check(sd_bus_message_append(message.get(), "asb", 1, unit.c_str(), /*runtime=*/0)));
    if (is_enabled) TRY(check(sd_bus_message_append(message.get(), "b", /*force=*/0)));
    TRY(call(message, (is_enabled ? "enable " : "disable ") + unit, kReloadPatience));
    return reload();
  }

  Result<void> reload() {
    const Message message = TRY(request(kManagerPath, kManager, "Reload"));
    TRY(call(message, "read its unit files again", kReloadPatience));
    return {};
  }

 private:
  struct Unref {
    // Without a flush, which would wait for a systemd that has stopped reading.
    void operator()(sd_bus* bus) const { sd_bus_close_unref(bus); }
    void operator()(sd_bus_message* message) const { sd_bus_message_unref(message); }
  };
  using Message = std::unique_ptr<sd_bus_message, Unref>;

  Result<void> connect() {
    constexpr std::string_view kAction = "reach systemd at /run/systemd/private";
    if (unreachable_) return Failure(*unreachable_);
    if (bus_ && sd_bus_is_open(bus_.get()) > 0) return {};
    sd_bus* bus = nullptr;
    TRY(check(sd_bus_new(&bus), kAction));
    bus_.reset(bus);
    TRY(check(sd_bus_set_address(bus, "unix:path=/run/systemd/private"), kAction));
    TRY(check(sd_bus_start(bus), kAction));
    // A call would wait for the handshake by a timeout of its own, of 90 s.
    if (TRY(process_until(bus, kAction, [bus] { return sd_bus_is_ready(bus) > 0; }))) return {};
    unreachable_ = check(-ETIMEDOUT, kAction).error();
    return Failure(*unreachable_);
  }

  Result<Message> request(const char* path, const char* interface, const char* method) {
    // ENOENT from here on means "no such unit".
    if (const Result<void> connected = connect(); !connected) return system_failure(connected.error().message);
    sd_bus_message* message = nullptr;
    TRY(check(sd_bus_message_new_method_call(bus_.get(), &message, kService, path, interface, method)));
    return Message(message);
  }

  Result<Message> unit_request(const char* method, const std::string& unit) {
    Message message = TRY(request(kManagerPath, kManager, method));
    TRY(check(sd_bus_message_append(message.get(), "s", unit.c_str())));
    return message;
  }

  Result<Message> call(const Message& request, const std::string& action,
                       std::chrono::microseconds patience = kPatience) {
    BusError answer;
    sd_bus_message* reply = nullptr;
    const int result =
        sd_bus_call(bus_.get(), request.get(), static_cast<std::uint64_t>(patience.count()), &answer.error, &reply);
    if (result >= 0) return Message(reply);

    Error error{Fault::kSystem,
                fmt::format("systemd did not {}: {}", action,
                            printable(answer.error.message != nullptr ? answer.error.message : "")),
                0};
    if (sd_bus_error_has_name(&answer.error, "org.freedesktop.systemd1.UnitExists") != 0) error.error_number = EEXIST;
    if (sd_bus_error_has_name(&answer.error, "org.freedesktop.systemd1.NoSuchUnit") != 0) error.error_number = ENOENT;
    if (result == -ETIMEDOUT) unreachable_ = error;
    return Failure(std::move(error));
  }

  Result<void> run_job(const Message& request, const std::string& action) {
    // The job may end before the reply that names it is read, so listen first.
    JobResults results;
    sd_bus_slot* slot = nullptr;
    TRY(check(sd_bus_match_signal(bus_.get(), &slot, nullptr, kManagerPath, kManager, "JobRemoved", note_finished_job,
                                  &results)));
    const std::unique_ptr<sd_bus_slot, decltype(&sd_bus_slot_unref)> match(slot, sd_bus_slot_unref);
    const Message reply = TRY(call(request, action));
    const char* job = nullptr;
    TRY(check(sd_bus_message_read(reply.get(), "o", &job), action));

    if (!TRY(process_until(bus_.get(), action, [&] { return results.contains(job); })))
      return system_failure("systemd did not " + action, ETIMEDOUT);
    if (results[job] == "done") return {};
    return system_failure(fmt::format("systemd did not {}: its job ended as {}", action, in_quotes(results[job])));
  }

  // The mode "fail" never cancels another job, such as a shutdown's.
  Result<void> change_state(const char* method, const char* verb, const std::string& unit) {
    const Message message = TRY(unit_request(method, unit));
    TRY(check(sd_bus_message_append(message.get(), "s", "fail")));
    return run_job(message, fmt::format("{} {}", verb, unit));
  }

  Result<Message> property(const std::string& unit, const char* name, const char* type) {
    char* encoded = nullptr;
    TRY(check(sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit.c_str(), &encoded)));
    const std::unique_ptr<char, decltype(&std::free)> path(encoded, std::free);
    const Message message = TRY(request(path.get(), "org.freedesktop.DBus.Properties", "Get"));
    TRY(check(sd_bus_message_append(message.get(), "ss", interface_of(unit), name)));
    Message reply = TRY(call(message, fmt::format("tell {} of {}", name, unit)));
    TRY(check(sd_bus_message_enter_container(reply.get(), 'v', type), "read systemd's answer"));
    return reply;
  }

  std::unique_ptr<sd_bus, Unref> bus_;
  // After one timeout every further call fails at once, so that a hung systemd costs a pass seconds and not minutes.
  std::optional<Error> unreachable_;
};

}  // namespace

std::unique_ptr<Systemd> make_systemd_bus() { return std::make_unique<SystemdBus>(); }

Result<void> restart_unit(const std::string& unit) {
  SystemdBus bus;
  // systemd refuses to start a unit that has just failed too often.
  (void)bus.reset_failed(unit);
  return bus.queue_job("RestartUnit", "restart", unit);
}

Result<std::vector<ServiceStatus>> list_services(std::vector<std::string> names) {
  return SystemdBus().list(std::move(names));
}

Result<void> reset_failed_unit(const std::string& unit) { return SystemdBus().reset_failed(unit); }

Result<void> enable_unit(const std::string& unit, bool is_enabled) { return SystemdBus().enable(unit, is_enabled); }

Result<void> reload_units() { return SystemdBus().reload(); }

Result<void> reload_or_start_unit(const std::string& unit) {
  return SystemdBus().queue_job("ReloadOrRestartUnit", "reload or start", unit);
}

}  // namespace coreward
