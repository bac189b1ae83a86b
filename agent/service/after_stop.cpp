#include "agent/service/after_stop.h"

#include <set>
#include <string>

#include "agent/inputs/config/own_config.h"
#include "agent/service/apply/apply.h"
#include "agent/service/metrics.h"
#include "agent/service/status_line.h"
#include "agent/state/last_good.h"

namespace coreward {

Result<void> mark_metrics_stopped(Kernel& kernel) {
  const Root& root = kernel.root();
  // The service goes by its last good settings, and without them writes to the default file.
  std::set<std::string> files{kDefaultMetricsFile};
  if (const auto texts = load_last_good(root).value_or(std::nullopt)) {
    if (const auto file = parse_own_settings(*texts).value_or(OwnSettings()).metrics_file) files.insert(file->value);
  }
  for (const std::string& file : files) {
    if (file.empty() || !root.exists(file)) continue;
    const std::string text = TRY(root.read(file));
    const std::string stopped = as_stopped(text);
    // On a full disk, no figures are better than healthy ones.
    if (stopped != text && !kernel.replace_file(file, stopped)) TRY(kernel.remove_path(file));
  }
  return {};
}

Result<void> report_stop() {
  // The unit's process may have ended because another one is the service.
  if (service_is_running()) return {};
  publish_status_line(kStoppedStatusLine);
  return mark_metrics_stopped(*make_live_kernel({}));
}

}  // namespace coreward
