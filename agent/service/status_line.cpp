#include "agent/service/status_line.h"

#include <systemd/sd-daemon.h>

#include "cgroupfs/files.h"

namespace coreward {

void publish_status_line(const std::string& line) {
  constexpr const char* kFile = "/run/coreward/status.txt";
  sd_notifyf(0, "STATUS=%s", line.c_str());
  // On a full disk, no line is better than an outdated one.
  if (!replace_file(kFile, line + '\n')) (void)remove_path(kFile);
}

}  // namespace coreward
