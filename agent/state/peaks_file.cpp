#include "agent/state/peaks_file.h"

#include <stdexcept>

#include "cgroupfs/state_json.h"

namespace coreward {

void to_json(Json& json, const Figures& figures) {
  json = Json::object();
  for (const Measure& measure : kMeasures) {
    if (const Figure& figure = figures.*measure.figure) json[measure.name] = *figure;
  }
}

void from_json(const Json& json, Figures& figures) {
  for (const Measure& measure : kMeasures) {
    if (!json.contains(measure.name)) continue;
    const Json& figure = json.at(measure.name);
    if (!figure.is_number_unsigned()) throw std::invalid_argument("a peak is no count");
    figures.*measure.figure = figure.get<std::uint64_t>();
  }
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Peaks, host, cgroups)

namespace {

constexpr int kPeaksVersion = 1;

Result<Peaks> parse_peaks(std::string_view text) {
  return parse_state(text, kPeaksVersion,
                     [](const Json& json, int /*version*/) -> Result<Peaks> { return json.get<Peaks>(); });
}

}  // namespace

std::string format_peaks(const Peaks& peaks) { return format_state(peaks, kPeaksVersion); }

Result<std::optional<Peaks>> load_peaks(const Root& root) { return load_state(root, kPeaksFile, parse_peaks); }

}  // namespace coreward
