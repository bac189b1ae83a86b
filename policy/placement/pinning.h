#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "policy/quantity.h"

// Why a container gets no CPUs of its own. `simulate` and `explain` both answer from these rules.
namespace coreward {

struct Reason {
  std::string id;  // stable once released
  std::string why;
  std::string remedy{};  // what would change it, as an order without a capital or a full stop

  bool operator==(const Reason&) const = default;
};

// One resource of one container.
struct RequestAndLimit {
  std::optional<Quantity> request;
  std::optional<Quantity> limit;

  Quantity requested() const { return request.value_or(limit.value_or(Quantity())); }
  bool is_guaranteed() const { return limit > Quantity() && requested() == *limit; }
  // For huge pages and devices, the API server demands that a request equals the limit.
  bool is_exact() const { return !request || request == limit; }
};

// How these amounts keep a pod from being Guaranteed, such as "has no CPU limit". Empty if they do not. See
// https://github.com/kubernetes/kubernetes/blob/master/pkg/apis/core/v1/helper/qos/qos.go.
std::string qos_fault(const RequestAndLimit& cpu, const RequestAndLimit& memory);
// The same where only the presence of the limits is known.
std::string missing_limits(bool lacks_cpu, bool lacks_memory);

enum class QosClass { kGuaranteed, kBurstable, kBestEffort };
const char* name_of(QosClass qos);

enum class Pinner { kNobody, kStaticPolicy, kPlacement };

struct PinningCase {
  Pinner pinner = Pinner::kNobody;
  QosClass qos = QosClass::kGuaranteed;
  std::string spoiler{};                    // such as "init container setup has no CPU limit"; empty if unknown
  std::optional<std::int64_t> cpu_milli{};  // the container's own request
  bool has_pod_level = false;               // the pod has spec.resources
  bool is_infrastructure = false;
  bool is_virtual_machine = false;  // KubeVirt writes its pod's resources
};

// Nothing if what is known of the container does not keep it from having CPUs of its own.
std::optional<Reason> why_not_pinned(const PinningCase& container);

}  // namespace coreward
