#include "policy/placement/pod.h"

#include <algorithm>

namespace coreward {
namespace {

bool has_label(const Labels& labels, std::string_view wanted) {
  const std::size_t equals = wanted.find('=');
  const auto found = labels.find(wanted.substr(0, equals));
  return found != labels.end() && found->second == wanted.substr(equals + 1);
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

bool is_infrastructure(const PodSettings& settings, std::string_view namespace_name, const PodMarks& marks) {
  const auto is_this_namespace = [&](std::string_view pattern) {
    return pattern.ends_with('*') ? namespace_name.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : namespace_name == pattern;
  };
  return (settings.infra_namespaces ? any_in(settings.infra_namespaces, is_this_namespace)
                                    : std::ranges::any_of(kDefaultInfraNamespaces, is_this_namespace)) ||
         (marks.management && any_in(settings.management_namespaces, is_this_namespace)) ||
         any_in(settings.infra_labels, [&](std::string_view label) { return has_label(marks.labels, label); });
}

int exclusive_count(bool guaranteed, std::int64_t request_milli) {
  if (!guaranteed || request_milli % 1000 != 0) return 0;
  return static_cast<int>(std::min<std::int64_t>(request_milli / 1000, std::numeric_limits<int>::max() / kMaxCpus));
}

}  // namespace coreward
