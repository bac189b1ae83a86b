#include "policy/pod.h"

#include <algorithm>
#include <array>

namespace coreward {
namespace {

// Those of StarlingX's patched kubelet.
constexpr std::array kDefaultNamespaces{"kube-system",   "armada", "cert-manager", "platform-deployment-manager",
                                        "portieris",     "vault",  "notification", "flux-helm",
                                        "metrics-server"};

template <class Names>
bool is_among(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool has_label(const Labels& labels, std::string_view wanted) {
  const std::size_t equals = wanted.find('=');
  const auto found = labels.find(wanted.substr(0, equals));
  return found != labels.end() && found->second == wanted.substr(equals + 1);
}

}  // namespace

std::string_view name_of(Pool pool) {
  constexpr std::array kNames{"reserved", "shared", "exclusive"};
  return kNames.at(static_cast<std::size_t>(pool));
}

bool is_infrastructure(const PodSettings& settings, std::string_view space, const Labels& labels) {
  if (settings.infra_namespaces ? is_among(settings.infra_namespaces->value, space)
                                : is_among(kDefaultNamespaces, space))
    return true;
  if (!settings.infra_labels) return false;
  const std::vector<std::string>& wanted = settings.infra_labels->value;
  return std::any_of(wanted.begin(), wanted.end(), [&](const std::string& label) { return has_label(labels, label); });
}

int exclusive_count(bool guaranteed, std::int64_t request_milli) {
  if (!guaranteed || request_milli % 1000 != 0) return 0;
  return static_cast<int>(std::min<std::int64_t>(request_milli / 1000, std::numeric_limits<int>::max() / kMaxCpus));
}

}  // namespace coreward
