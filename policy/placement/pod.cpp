#include "policy/placement/pod.h"

#include <algorithm>

#include "topology/base/text.h"

namespace coreward {
namespace {

bool has_label(const Labels& labels, std::string_view wanted) {
  const std::size_t equals = wanted.find('=');
  const auto found = labels.find(wanted.substr(0, equals));
  return found != labels.end() && found->second == wanted.substr(equals + 1);
}

bool fits_namespace(std::string_view pattern, std::string_view name) {
  return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
}

template <class Test>
bool any_in(const MaybeSetting<std::vector<std::string>>& list, Test test) {
  return list && std::ranges::any_of(list->value, test);
}

}  // namespace

std::string_view name_of(Pool pool) {
  constexpr std::array kNames{"reserved", "shared", "exclusive", "isolated"};
  return kNames.at(static_cast<std::size_t>(pool));
}

bool is_in_namespaces(const MaybeSetting<std::vector<std::string>>& patterns, std::string_view namespace_name) {
  return any_in(patterns, [&](std::string_view pattern) { return fits_namespace(pattern, namespace_name); });
}

bool is_infrastructure(const PodSettings& settings, std::string_view namespace_name, const PodMarks& marks) {
  return (settings.infra_namespaces ? is_in_namespaces(settings.infra_namespaces, namespace_name)
                                    : is_among(kDefaultInfraNamespaces, namespace_name)) ||
         (marks.management && is_in_namespaces(settings.management_namespaces, namespace_name)) ||
         any_in(settings.infra_labels, [&](std::string_view label) { return has_label(marks.labels, label); });
}

int exclusive_count(bool guaranteed, std::int64_t request_milli) {
  if (!guaranteed || request_milli % 1000 != 0) return 0;
  return static_cast<int>(std::min<std::int64_t>(request_milli / 1000, std::numeric_limits<int>::max() / kMaxCpus));
}

}  // namespace coreward
