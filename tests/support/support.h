#pragma once

#include <initializer_list>
#include <optional>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "topology/base/error.h"
#include "topology/base/root.h"
#include "topology/cpu_set.h"
#include "topology/machine.h"

namespace coreward {

// A temporary folder that stands for a node's file system.
class TempTree {
 public:
  TempTree(std::initializer_list<std::pair<std::string, std::string>> files = {});
  TempTree(const TempTree&) = delete;
  TempTree& operator=(const TempTree&) = delete;
  ~TempTree();

  // Paths are absolute, as on the node. Parents are made.
  void write(const std::string& path, std::string_view content) const;
  void make_directory(const std::string& path) const;
  void link(const std::string& path, const std::string& target) const;
  void unpack(const std::string& archive) const;

  const std::string& path() const { return path_; }
  Root root() const;

 private:
  std::string path_;
};

// A path in the folder of real captures beside the checkout, or nothing where that folder is absent.
std::optional<std::string> shared_path(const std::string& name);
inline constexpr const char* kNoShared = "needs the real captures in ../shared, which is absent";

CpuSet cpus(std::string_view list);

enum class Siblings { kAdjacent, kFarApart };
// One NUMA node and one L3 a socket.
Machine regular_machine(int sockets, int cores, int threads, Siblings siblings = Siblings::kAdjacent);

// The value; an error fails the test with its message.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return detail::unwrap(std::move(result));
}

// The message of an error that blames the input; anything else fails the test.
template <class T>
std::string refusal(const Result<T>& result) {
  if (result) throw std::runtime_error("it was accepted");
  if (result.error().fault != Fault::kInput) throw std::runtime_error("not an input error: " + result.error().message);
  return result.error().message;
}

void PrintTo(const CpuSet& set, std::ostream* stream);

}  // namespace coreward
