#include <cerrno>
#include <ctime>
#include <memory>

#include <archive.h>
#include <archive_entry.h>

#include "agent/diagnose/snapshot/snapshot.h"
#include "topology/base/text.h"

namespace coreward {

Result<std::string> to_tar_gz(const Recording& files) {
  std::string bytes;
  const auto append = [](archive* /*writer*/, void* output, const void* data, std::size_t size) {
    static_cast<std::string*>(output)->append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  };
  const std::unique_ptr<archive, decltype(&archive_write_free)> writer(archive_write_new(), archive_write_free);
  const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(), archive_entry_free);
  if (!writer || !entry) return system_failure("cannot pack the snapshot", ENOMEM);
  const auto check = [&](la_ssize_t status) -> Result<void> {
    if (status >= ARCHIVE_OK) return {};
    const char* const cause = archive_error_string(writer.get());
    return system_failure("cannot pack the snapshot: " + printable(cause != nullptr ? cause : "libarchive failed"));
  };

  // The GNU format stores a name of any length as plain bytes, whatever the locale.
  TRY(check(archive_write_set_format_gnutar(writer.get())));
  TRY(check(archive_write_add_filter_gzip(writer.get())));
  TRY(check(archive_write_set_bytes_in_last_block(writer.get(), 1)));  // no padding after the gzip stream
  TRY(check(archive_write_open(writer.get(), &bytes, nullptr, append, nullptr)));
  archive_entry_set_mtime(entry.get(), std::time(nullptr), 0);
  for (const auto& [path, content] : files) {
    archive_entry_set_pathname(entry.get(), path.substr(1).c_str());
    archive_entry_set_mode(entry.get(), content ? S_IFREG | 0644 : S_IFDIR | 0755);
    archive_entry_set_size(entry.get(), content ? std::ssize(*content) : 0);
    TRY(check(archive_write_header(writer.get(), entry.get())));
    if (content) TRY(check(archive_write_data(writer.get(), content->data(), content->size())));
  }
  TRY(check(archive_write_close(writer.get())));
  return bytes;
}

}  // namespace coreward
