#include "agent/inputs/kubelet/installed_version.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

// The bytes at an offset; empty unless all of them are there.
std::string bytes_at(const Descriptor& file, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = ::pread(file.get(), bytes.data(), size, static_cast<off_t>(offset));
  return count == static_cast<ssize_t>(size) ? bytes : "";
}

template <class Header>
std::optional<Header> header_at(const Descriptor& file, std::uint64_t offset) {
  const std::string bytes = bytes_at(file, offset, sizeof(Header));
  if (bytes.empty()) return std::nullopt;
  Header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

std::optional<Elf64_Shdr> find_read_only_data(const Descriptor& file) {
  constexpr std::string_view kName{".rodata", sizeof ".rodata"};
  constexpr unsigned kMostSections = 100;
  const std::optional<Elf64_Ehdr> elf = header_at<Elf64_Ehdr>(file, 0);
  if (!elf || std::memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0 || elf->e_ident[EI_CLASS] != ELFCLASS64)
    return std::nullopt;
  const auto section = [&](unsigned index) {
    return header_at<Elf64_Shdr>(file, elf->e_shoff + index * sizeof(Elf64_Shdr));
  };
  const std::optional<Elf64_Shdr> names = section(elf->e_shstrndx);
  for (unsigned index = 0; names && index < std::min<unsigned>(elf->e_shnum, kMostSections); ++index) {
    const std::optional<Elf64_Shdr> one = section(index);
    if (one && bytes_at(file, names->sh_offset + one->sh_name, kName.size()) == kName) return one;
  }
  return std::nullopt;
}

// "1.31.4" or "1.31.4+k3s1". The tools that a distribution bundles, such as containerd 1.7, have lower numbers.
std::optional<KubeletVersion> parse_kubelet_version(std::string_view text) {
  constexpr int kOldestInUse = 14;
  const std::vector<std::string_view> parts = split(text, '.');
  const std::optional<int> minor = parts.size() > 2 && parts[0] == "1" ? parse_integer<int>(parts[1]) : std::nullopt;
  if (!minor || *minor < kOldestInUse || parts[2].find_first_of("0123456789") != 0) return std::nullopt;
  return KubeletVersion{.minor = *minor};
}

// Each text that starts with "v1." and ends in a NUL.
std::vector<std::string_view> stamps_in(std::string_view bytes) {
  constexpr std::size_t kLongestStamp = 48;
  std::vector<std::string_view> stamps;
  for (std::size_t at = bytes.find("v1."); at != std::string_view::npos; at = bytes.find("v1.", at + 1)) {
    const std::string_view text = bytes.substr(at + 1, kLongestStamp);
    const std::size_t end = text.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz.+-");
    if (end != std::string_view::npos && text[end] == '\0' && parse_kubelet_version(text.substr(0, end)))
      stamps.push_back(text.substr(0, end));
  }
  return stamps;
}

// k3s also has the stamp of its crictl, such as "1.31.0-k3s2". Its own has a plus sign.
std::optional<KubeletVersion> version_by_stamps(const std::vector<std::string_view>& stamps) {
  const auto own = std::ranges::find_if(stamps, [](std::string_view stamp) { return has_part(stamp, '+'); });
  const std::string_view stamp = own != stamps.end() ? *own : stamps.front();
  if (own == stamps.end() && std::ranges::count(stamps, stamp) != std::ssize(stamps)) return std::nullopt;
  const std::string_view suffix = stamp.substr(std::min(stamp.find_first_of("+-"), stamp.size()));
  const bool is_stock = suffix.empty() || std::ranges::any_of(std::array{"+k3s", "+rke2", "+k0s", "-eks"},
                                                              [&](const char* one) { return suffix.starts_with(one); });
  return KubeletVersion{.minor = parse_kubelet_version(stamp)->minor, .is_patched = !is_stock};
}

}  // namespace

std::optional<std::string> packaged_version(const Root& root, std::span<const char* const> packages) {
  constexpr std::size_t kLargestDatabase = std::size_t{64} << 20;
  constexpr std::string_view kKey = "\nVersion: ";
  const Result<std::string> database = root.read("/var/lib/dpkg/status", kLargestDatabase);
  if (!database) return std::nullopt;
  const std::string lines = "\n" + *database + "\n\n";
  for (const char* const package : packages) {
    const std::size_t start = lines.find(fmt::format("\nPackage: {}\n", package));
    if (start == std::string::npos) continue;
    const std::string_view entry = std::string_view(lines).substr(start, lines.find("\n\n", start) - start);
    const std::size_t key = entry.find(kKey);
    if (key == std::string_view::npos || !has_part(entry, " ok installed")) continue;
    const std::string_view line = split(entry.substr(key + kKey.size()), '\n').front();
    return std::string(line.substr(line.find(':') + 1));
  }
  return std::nullopt;
}

// Go's linker puts the texts that a build sets, such as the version, near the end of the read-only data. Unlike Go's
// other texts they end in a NUL. In each kubelet from 1.24 to 1.34 they are within the last MiB.
std::optional<KubeletVersion> version_in_program(const Root& root, const std::string& path) {
  constexpr std::uint64_t kStep = 128 << 10;
  constexpr std::uint64_t kOverlap = 4 << 10;
  constexpr std::uint64_t kFarthest = 4 << 20;
  const Result<Descriptor> file = root.open_path(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  struct stat status {};
  if (!file || ::fstat(file->get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const std::optional<Elf64_Shdr> data = find_read_only_data(*file);
  for (std::uint64_t back = 0; data && back < std::min(data->sh_size, kFarthest); back += kStep - kOverlap) {
    const std::uint64_t size = std::min(kStep, data->sh_size - back);
    const std::string bytes = bytes_at(*file, data->sh_offset + data->sh_size - back - size, size);
    if (const std::vector<std::string_view> stamps = stamps_in(bytes); !stamps.empty())
      return version_by_stamps(stamps);
  }
  return std::nullopt;
}

std::optional<KubeletVersion> version_of_kubelet_package(const Root& root) {
  return parse_kubelet_version(packaged_version(root, std::array{"kubelet"}).value_or(""));
}

}  // namespace coreward
