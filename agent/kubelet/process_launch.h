#pragma once

#include "agent/kubelet/kubelet_launch.h"

namespace coreward {

// By the command line of a process that is a kubelet and nothing else, on the host or in a container.
Result<KubeletLaunch> launch_of_process(ConfigFiles& files, const KubeletProcess& process);

// The words of its command line, each with /proc/PID/cmdline for its file. None if they cannot be read.
std::vector<CommandWord> command_words_of(const KubeletProcess& process);

}  // namespace coreward
