#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "topology/base/error.h"

namespace coreward {

// A Kubernetes quantity. It is exact to 10^-9, so that a sum is rounded only once, as in the kubelet. See
// https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/apimachinery/pkg/api/resource/quantity.go.
class Quantity {
 public:
  Quantity() = default;
  static Quantity whole(std::int64_t units);
  // "100m", "1.5Gi", "1e3". It may be negative. One that does not fit 64 bits is refused.
  static Result<Quantity> parse(std::string_view text);

  // Both round up, and saturate.
  std::int64_t value() const;
  std::int64_t milli_value() const;
  // Text that parses to the same quantity.
  std::string str() const;

  friend Quantity operator+(Quantity a, Quantity b) { return Quantity(a.nanos_ + b.nanos_); }
  friend Quantity operator-(Quantity a, Quantity b) { return Quantity(a.nanos_ - b.nanos_); }
  auto operator<=>(const Quantity&) const = default;  // NOLINT(modernize-use-nullptr): it compares with 0

 private:
  explicit Quantity(__int128_t nanos) : nanos_(nanos) {}

  __int128_t nanos_ = 0;
};

}  // namespace coreward
