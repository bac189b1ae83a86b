#include "policy/placement/pod.h"

#include <algorithm>
#include <array>

namespace coreward {
namespace {

bool has_label(const Labels& labels, std::string_view wanted) {
  const std::size_t equals = wanted.find('=');
  const auto found = labels.find(wanted.substr(0, equals));
  return found != labels.end() && found->second == wanted.substr(equals + 1);
}

bool matches(std::string_view pattern, std::string_view space) {
  return pattern.ends_with('*') ? space.starts_with(pattern.substr(0, pattern.size() - 1)) : space == pattern;
}

template <class Test>
bool any_in(const MaybeSetting<std::vector<std::string>>& list, Test test) {
  return list && std::any_of(list->value.begin(), list->value.end(), test);
}

}  // namespace

std::string_view name_of(Pool pool) {
  constexpr std::array kNames{"reserved", "shared", "exclusive", "isolated"};
  return kNames.at(static_cast<std::size_t>(pool));
}

bool is_infrastructure(const PodSettings& settings, std::string_view space, const PodMarks& marks) {
  const auto is_this_namespace = [&](std::string_view pattern) { return matches(pattern, space); };
  return (settings.infra_namespaces
              ? any_in(settings.infra_namespaces, is_this_namespace)
              : std::any_of(kDefaultInfraNamespaces.begin(), kDefaultInfraNamespaces.end(), is_this_namespace)) ||
         (marks.management && any_in(settings.management_namespaces, is_this_namespace)) ||
         any_in(settings.infra_labels, [&](std::string_view label) { return has_label(marks.labels, label); });
}

int exclusive_count(bool guaranteed, std::int64_t request_milli) {
  if (!guaranteed || request_milli % 1000 != 0) return 0;
  return static_cast<int>(std::min<std::int64_t>(request_milli / 1000, std::numeric_limits<int>::max() / kMaxCpus));
}

}  // namespace coreward
