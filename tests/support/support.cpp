#include "support/support.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "topology/base/text.h"

namespace coreward {

namespace fs = std::filesystem;

TempTree::TempTree(std::initializer_list<std::pair<std::string, std::string>> files)
    : path_(fs::temp_directory_path() / "coreward-test-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  for (const auto& [path, content] : files) write(path, content);
}

TempTree::~TempTree() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void TempTree::write(const std::string& path, std::string_view content) const {
  make_directory(fs::path(path).parent_path());
  std::ofstream(path_ + path, std::ios::binary) << content;
}

void TempTree::make_directory(const std::string& path) const { fs::create_directories(path_ + path); }

void TempTree::link(const std::string& path, const std::string& target) const {
  make_directory(fs::path(path).parent_path());
  fs::create_symlink(target, path_ + path);
}

void TempTree::unpack(const std::string& archive) const {
  const std::string command = "tar -xzf '" + archive + "' -C '" + path_ + "'";
  // NOLINTNEXTLINE(bugprone-command-processor): the command is our own.
  if (std::system(command.c_str()) != 0) throw std::runtime_error("failed: " + command);
}

Root TempTree::root() const { return must(Root::open(path_)); }

std::optional<std::string> shared_path(const std::string& name) {
  if (!fs::exists(COREWARD_SHARED_DIR "/topologies")) return std::nullopt;
  return COREWARD_SHARED_DIR "/" + name;
}

CpuSet cpus(std::string_view list) { return must(CpuSet::parse(list)); }

Machine regular_machine(int sockets, int cores, int threads, Siblings siblings) {
  Machine machine;
  machine.online = machine.present = CpuSet::range(0, sockets * cores * threads - 1);
  machine.memory_nodes = CpuSet::range(0, sockets - 1);
  for (int socket = 0; socket < sockets; ++socket) machine.nodes.push_back({socket, {}, std::nullopt});
  const int stride = siblings == Siblings::kAdjacent ? threads : 1;
  for (const int id : machine.online) {
    const int core = id / stride % (sockets * cores);
    const int socket = core / cores;
    machine.cpus.push_back({id, core * stride, socket, socket, socket * cores * stride, core % cores, socket, socket});
    machine.nodes[static_cast<std::size_t>(socket)].cpus.insert(id);
  }
  return machine;
}

void PrintTo(const CpuSet& set, std::ostream* stream) { *stream << in_quotes(set.str()); }

}  // namespace coreward
