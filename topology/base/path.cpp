#include "topology/base/path.h"

#include <algorithm>
#include <filesystem>

namespace coreward {

std::string path_from(const std::string& folder, const std::string& path) {
  std::string clean = (std::filesystem::path("/") / folder / path).lexically_normal();
  clean.resize(clean.find_last_not_of('/') + 1);
  return clean.empty() ? "/" : clean;
}

std::string folder_of(const std::string& path) { return path_from(path, ".."); }

std::string file_name_of(const std::string& path) { return std::filesystem::path(path).filename(); }

bool is_within(std::string_view path, std::string_view ancestor) {
  return path.starts_with(ancestor) && (path.size() == ancestor.size() || path[ancestor.size()] == '/');
}

std::string parent_of(std::string_view path) { return std::string(path.substr(0, path.rfind('/'))); }

std::vector<std::string> levels_of(std::string_view path) {
  std::vector<std::string> levels;
  for (std::size_t end = 0; end < path.size();) {
    end = std::min(path.find('/', end + 1), path.size());
    levels.emplace_back(path.substr(0, end));
  }
  return levels;
}

}  // namespace coreward
