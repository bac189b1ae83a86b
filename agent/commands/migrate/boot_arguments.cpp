#include "agent/commands/migrate/boot_arguments.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include <fmt/format.h>

#include "agent/commands/migrate/kubelet_restart.h"
#include "agent/commands/migrate/setup_record.h"
#include "agent/commands/render/render.h"
#include "agent/state/migration_file.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::array<std::string_view, 4> kArgumentNames{"isolcpus=", "nohz_full=", "rcu_nocbs=", "irqaffinity="};

std::vector<std::string_view> arguments_among(std::string_view text) {
  std::vector<std::string_view> found = words(text, "\"");
  std::erase_if(found,
                [](std::string_view word) { return !is_among(kArgumentNames, word.substr(0, word.find('=') + 1)); });
  return found;
}

Result<void> run_boot_tool(const std::string& command) {
  // We may have been started from a container, with its PATH.
  const std::string line = "PATH=/usr/sbin:/usr/bin:/sbin:/bin " + command + " </dev/null 2>&1";
  // NOLINTNEXTLINE(cert-env33-c,bugprone-command-processor): each word from outside is quoted.
  std::FILE* const output = ::popen(line.c_str(), "re");
  if (output == nullptr) return system_failure("cannot run " + command, errno);
  std::array<char, 512> buffer{};
  std::string last_line;
  while (std::fgets(buffer.data(), static_cast<int>(buffer.size()), output) != nullptr) last_line = trim(buffer.data());
  if (::pclose(output) == 0) return {};
  return system_failure(printable(fmt::format("`{}` failed: {}", command, last_line)));
}

}  // namespace

std::string boot_arguments_in(const std::optional<std::string>& content) {
  return content ? fmt::format("{}", fmt::join(arguments_among(*content), " ")) : "";
}

std::optional<BootCpus> boot_cpus_in(const std::optional<std::string>& content) {
  constexpr std::string_view kName = "nohz_full=";
  const std::string arguments = boot_arguments_in(content);
  for (const std::string_view word : words(arguments)) {
    if (word.starts_with(kName))
      return BootCpus{CpuSet::parse(word.substr(kName.size())).value_or(CpuSet()), !has_part(arguments, "domain,")};
  }
  return std::nullopt;
}

const char* boot_tool_of(const FileChange& file) { return file.path == kGrubDropIn ? "update-grub" : "grubby"; }

Result<void> add_boot_file(const Node& node, const Settings& wanted, const std::optional<BootCpus>& boot,
                           const FileChange& recorded, Migration& migration, MigrationReport& report) {
  const Root& root = node.root;
  if (!boot || boot->cpus.empty()) {
    if (recorded.is_change()) migration.boot_file = TRY(change_to(root, recorded.path, recorded.earlier));
    warn_of_reboot(root, migration.boot_file, report);
    return {};
  }
  const Result<Rendering> rendered =
      render_kernel_arguments(node.machine, wanted, boot->cpus, boot->keeps_load_balancing);
  if (!rendered) {
    report.warnings.push_back({"not-carried-over", "the boot arguments: " + rendered.error().message});
    return {};
  }
  const std::string arguments(trim(rendered->text));
  const bool has_grub = root.exists("/usr/sbin/update-grub");
  // Whoever gave the kernel such arguments, as TuneD does, would write them again.
  const bool has_others = !recorded.is_change() && !boot_arguments_in(root.attribute("/proc/cmdline")).empty();
  if (has_others || (!has_grub && !root.exists("/usr/sbin/grubby"))) {
    report.warnings.push_back(
        {"reboot-needed",
         fmt::format("{}, so give it these yourself, and reboot: {}",
                     has_others ? "the kernel has arguments of this kind from elsewhere"
                                : "neither update-grub nor grubby is here to give the kernel its arguments",
                     arguments)});
    return {};
  }
  const std::string line =
      has_grub ? fmt::format("GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX {}\"", arguments) : arguments;
  migration.boot_file =
      TRY(change_to(root, has_grub ? kGrubDropIn : kGrubbyFile, "# From `coreward setup`.\n" + line + '\n'));
  warn_of_reboot(root, migration.boot_file, report);
  return {};
}

void warn_of_reboot(const Root& root, const FileChange& file, MigrationReport& report) {
  const std::string wanted = boot_arguments_in(file.later);
  const std::string running = boot_arguments_in(root.attribute("/proc/cmdline"));
  if (wanted == running || (wanted.empty() && !file.is_change())) return;
  report.warnings.push_back({"reboot-needed", wanted.empty()
                                                  ? "until the next reboot the kernel keeps " + printable(running)
                                                  : "only the next reboot gives the kernel " + printable(wanted)});
}

Result<void> switch_boot_arguments(const FileChange& file, Side side) {
  TRY(put(file, file.*side));
  const std::string other = boot_arguments_in(side == &FileChange::later ? file.earlier : file.later);
  const std::string wanted = boot_arguments_in(file.*side);
  if (file.path == kGrubDropIn) {
    Result<void> updated = run_boot_tool("update-grub");
    // A tool that fails on the way back has probably failed on the way there, and then left nothing to take back.
    const Result<std::string> menu = Root().read("/boot/grub/grub.cfg");
    const bool is_right_anyway = menu && has_part(*menu, wanted) && (other.empty() || !has_part(*menu, other));
    return is_right_anyway ? Result<void>() : updated;
  }
  if (!other.empty()) TRY(run_boot_tool("grubby --update-kernel=ALL --remove-args=" + shell_word(other)));
  return wanted.empty() ? Result<void>() : run_boot_tool("grubby --update-kernel=ALL --args=" + shell_word(wanted));
}

}  // namespace coreward
