#include "agent/snapshot/tar_gz.h"

#include <array>
#include <ctime>
#include <numeric>

#include <fmt/core.h>
#define ZLIB_CONST
#include <zlib.h>

namespace coreward {
namespace {

constexpr std::size_t kBlock = 512;
constexpr std::size_t kLongestName = 100;

void append_entry(std::string& tar, std::string_view name, char type, std::string_view content, std::time_t time) {
  // GNU's way, which every tar reads: an entry before it holds the name.
  if (name.size() > kLongestName) append_entry(tar, "././@LongLink", 'L', std::string(name) + '\0', time);
  std::string header(kBlock, '\0');
  const auto put = [&](std::size_t offset, std::string_view text) { header.replace(offset, text.size(), text); };
  put(0, name.substr(0, kLongestName));
  put(100, type == '5' ? "0000755" : "0000644");
  put(108, "0000000");
  put(116, "0000000");
  put(124, fmt::format("{:011o}", content.size()));
  put(136, fmt::format("{:011o}", time));
  // The checksum counts its own field as blanks.
  put(148, "        ");
  header[156] = type;
  put(257, "ustar  ");
  const unsigned sum = std::accumulate(header.begin(), header.end(), 0U,
                                       [](unsigned total, unsigned char byte) { return total + byte; });
  put(148, fmt::format("{:06o}", sum) + '\0');
  tar.append(header).append(content).append((kBlock - content.size() % kBlock) % kBlock, '\0');
}

class Gzip {
 public:
  Gzip() {
    constexpr int kWindowBitsWithGzipHeader = 15 + 16;
    status_ =
        ::deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kWindowBitsWithGzipHeader, 8, Z_DEFAULT_STRATEGY);
  }
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip() { ::deflateEnd(&stream_); }

  void add(std::string_view bytes, int flush = Z_NO_FLUSH) {
    stream_.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream_.avail_in = static_cast<uInt>(bytes.size());
    std::array<char, 16384> buffer;
    while (status_ == Z_OK && (stream_.avail_in > 0 || flush == Z_FINISH)) {
      stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
      stream_.avail_out = buffer.size();
      status_ = ::deflate(&stream_, flush);
      output_.append(buffer.data(), buffer.size() - stream_.avail_out);
    }
  }

  Result<std::string> finish() {
    add("", Z_FINISH);
    if (status_ != Z_STREAM_END)
      return system_failure(fmt::format("cannot compress the snapshot: {}", ::zError(status_)));
    return std::move(output_);
  }

 private:
  z_stream stream_{};
  int status_;
  std::string output_;
};

}  // namespace

Result<std::string> to_tar_gz(const Recording& files) {
  const std::time_t now = std::time(nullptr);
  Gzip gzip;
  for (const auto& [path, content] : files) {
    std::string entry;
    append_entry(entry, path.substr(1) + (content ? "" : "/"), content ? '0' : '5', content.value_or(""), now);
    gzip.add(entry);
  }
  gzip.add(std::string(2 * kBlock, '\0'));
  return gzip.finish();
}

}  // namespace coreward
