#include "agent/diagnose/facts/kubelet_unit.h"

#include <algorithm>
#include <array>

#include "agent/diagnose/facts/unit_journal.h"
#include "agent/inputs/formats/service_unit.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/kubelet/unit_drop_ins.h"
#include "cgroupfs/state_json.h"

namespace coreward {
namespace {

using UnitState = KubeletUnit::State;
using MaybeUnit = std::optional<KubeletUnit>;

constexpr int kKubeletUnitVersion = 1;
// These names are part of the stored format.
constexpr std::array<std::string_view, 5> kUnitStateNames{"running", "restarted", "restarting", "failed", "stopped"};

UnitState unit_state_of(const ServiceStatus& service, std::chrono::microseconds now) {
  if (service.active_state == "failed") return UnitState::kFailed;
  if (service.sub_state.starts_with("auto-restart")) return UnitState::kRestarting;
  if (service.active_state == "inactive") return UnitState::kStopped;
  const bool has_settled = service.active_state != "activating" && now - service.started > kKubeletHasSettled;
  return service.restarts == 0 || has_settled ? UnitState::kRunning : UnitState::kRestarted;
}

// k3s's installer can give its unit any name that begins with "k3s-", but people name their backup jobs so too.
Result<std::vector<std::string>> possible_kubelet_units(const Root& root) {
  std::vector<std::string> units(kUnitsWithAKubelet.begin(), kUnitsWithAKubelet.end());
  ConfigFiles files(root);
  for (const std::string& path : TRY(files.glob("/etc/systemd/system/k3s-*.service"))) {
    const std::vector<CommandWord> command = TRY(read_service_unit(files, file_name_of(path))).command;
    if (command.size() > 1 && file_name_of(command[0].text) == "k3s" &&
        (command[1].text == "server" || command[1].text == "agent"))
      units.push_back(file_name_of(path));
  }
  return units;
}

Result<MaybeUnit> ask_for_kubelet_unit(const Node& node) {
  if (!node.root.exists("/run/systemd/system")) return MaybeUnit();
  const std::optional<KubeletRun>& run = node.config.kubelet_run;
  std::vector<std::string> units =
      run ? std::vector{describe_kubelet_process(node.root, run->pid).unit} : TRY(possible_kubelet_units(node.root));
  // A kubelet in a container has no unit, and any that is installed beside it is a leftover.
  if (units.front().empty()) return MaybeUnit();
  const auto now = std::chrono::floor<std::chrono::microseconds>(std::chrono::steady_clock::now().time_since_epoch());
  MaybeUnit unit = kubelet_unit_among(TRY(list_services(std::move(units))), now);
  if (!unit || !unit->is_failing()) return unit;
  const Result<std::vector<JournalLine>> lines = read_unit_journal(unit->name);
  unit->last_words = lines ? last_words_in(*lines) : LastWords{"", {lines.error().message}};
  return unit;
}

// A snapshot is untrusted input, so its texts are made printable again.
Result<MaybeUnit> kubelet_unit_in(const Json& json, int /*version*/) {
  const auto text_of = [](const Json& text) { return printable(text.get<std::string>()); };
  if (json.contains("unknown")) return system_failure(text_of(json.at("unknown")));
  if (json.at("unit").is_null()) return MaybeUnit();
  const auto* const state = std::ranges::find(kUnitStateNames, json.at("state").get<std::string>());
  if (state == kUnitStateNames.end()) return system_failure("it has no valid state");
  KubeletUnit unit{text_of(json.at("unit")),
                   static_cast<UnitState>(state - kUnitStateNames.begin()),
                   json.at("restarts").get<std::uint32_t>(),
                   {text_of(json.at("fatal"))}};
  for (const Json& line : json.at("ending")) unit.last_words.ending.push_back(text_of(line));
  return MaybeUnit(std::move(unit));
}

}  // namespace

MaybeUnit kubelet_unit_among(const std::vector<ServiceStatus>& services, std::chrono::microseconds now) {
  MaybeUnit healthiest;
  for (const ServiceStatus& service : services) {
    const UnitState state = unit_state_of(service, now);
    if (!healthiest || state < healthiest->state) healthiest = {printable(service.name), state, service.restarts};
  }
  return healthiest;
}

Result<MaybeUnit> read_kubelet_unit(const Node& node) {
  if (node.root.is_live()) return ask_for_kubelet_unit(node);
  if (const std::optional<std::string> text = TRY(node.root.read_if_present(kKubeletUnitFile)))
    return blame(kKubeletUnitFile + 1, parse_state(*text, kKubeletUnitVersion, kubelet_unit_in));
  if (node.config.kubelet_run || !node.config.settings.kubelet) return MaybeUnit();
  return system_failure("no kubelet runs, and the state of its unit is not among these files");
}

std::string format_kubelet_unit(const Result<MaybeUnit>& unit) {
  Json json{{"unit", nullptr}};
  if (!unit) {
    json["unknown"] = unit.error().message;
  } else if (const MaybeUnit& known = *unit) {
    json = {{"unit", known->name},
            {"state", kUnitStateNames.at(static_cast<std::size_t>(known->state))},
            {"restarts", known->restarts},
            {"fatal", known->last_words.fatal},
            {"ending", known->last_words.ending}};
  }
  return format_state(std::move(json), kKubeletUnitVersion);
}

}  // namespace coreward
