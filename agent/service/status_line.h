#pragma once

#include <string>

namespace coreward {

inline constexpr const char* kStoppedStatusLine = "Stopped; the limits stay in place";

// For `systemctl status`, and in a file for a reader that cannot ask systemd, such as the Helm chart's pod.
void publish_status_line(const std::string& line);

}  // namespace coreward
