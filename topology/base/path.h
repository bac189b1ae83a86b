#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace coreward {

// Paths as text. Nothing here looks at a file system.

// `path`, made absolute from `folder`, with no "." or ".." and no slash at its end.
std::string path_from(const std::string& folder, const std::string& path);
std::string folder_of(const std::string& path);
std::string file_name_of(const std::string& path);

// These three take normalised paths, such as those of cgroups, in which the root is the empty path.
// The parent of "/a/b" is "/a", and that of "/a" is "".
std::string parent_of(std::string_view path);
// Whether `path` is `ancestor` or lies below it.
bool is_within(std::string_view path, std::string_view ancestor);
// "/a" and "/a/b" for "/a/b".
std::vector<std::string> levels_of(std::string_view path);

}  // namespace coreward
