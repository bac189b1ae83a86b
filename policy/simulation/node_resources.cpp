#include "policy/simulation/node_resources.h"

#include <algorithm>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

bool is_huge_pages(std::string_view resource) { return resource.starts_with("hugepages-") && !has_part(resource, '/'); }

Refusal shortage_of(const std::string& resource, std::int64_t requested, std::int64_t left, std::int64_t capacity) {
  const bool is_bytes = is_huge_pages(resource);
  const auto amount = [&](std::int64_t count) {
    return count == 0 ? "none" : is_bytes ? human_bytes(static_cast<std::uint64_t>(count)) : std::to_string(count);
  };
  return {"OutOf" + resource,
          fmt::format("it requests {} of these {}, and the node has {}{}", amount(requested),
                      is_bytes ? "huge pages" : "devices", amount(capacity),
                      left == capacity ? "" : fmt::format(", with {} left by earlier pods", amount(left))),
          fmt::format("give the node {} more{}", amount(requested - left),
                      left == 0 ? "" : ", or ask for at most " + amount(left))};
}

}  // namespace

NodeResources::NodeResources(const Machine& machine, Result<DeviceCounts> devices)
    : huge_pages_(machine.huge_pages),
      huge_pages_are_known_(machine.huge_pages_are_known),
      devices_(std::move(devices)) {}

// The kubelet advertises all pages of a pool, under the shortest spelling of the page size.
std::optional<std::int64_t> NodeResources::capacity_of(const std::string& resource) const {
  if (!is_huge_pages(resource))
    return devices_ && devices_->contains(resource) ? std::optional(devices_->at(resource)) : std::nullopt;
  for (const HugePagePool& pool : huge_pages_) {
    if (resource == "hugepages-" + human_bytes(pool.page_bytes))
      return static_cast<std::int64_t>(pool.page_bytes * pool.pages);
  }
  return huge_pages_are_known_ ? std::optional<std::int64_t>(0) : std::nullopt;
}

Granted<void> NodeResources::admit(const PodSpec& pod) {
  const std::map<std::string, std::int64_t> requests = pod.other_requests();
  for (const auto& [resource, requested] : requests) {
    const std::optional<std::int64_t> capacity = capacity_of(resource);
    if (!capacity) uncounted_.insert(resource);
    if (capacity && requested > *capacity - taken_[resource])
      return tl::unexpected(shortage_of(resource, requested, *capacity - taken_[resource], *capacity));
  }
  for (const auto& [resource, requested] : requests) {
    if (capacity_of(resource)) taken_[resource] += requested;
  }
  return {};
}

void NodeResources::remove(const PodSpec& pod) {
  for (const auto& [resource, requested] : pod.other_requests()) {
    if (capacity_of(resource)) taken_[resource] -= requested;
  }
}

bool NodeResources::has_granted_devices() const {
  return std::ranges::any_of(taken_, [](const auto& entry) { return !is_huge_pages(entry.first) && entry.second > 0; });
}

Diagnostics NodeResources::warnings() const {
  constexpr std::size_t kMostNamed = 20;
  Diagnostics warnings;
  for (const std::string& resource : uncounted_) {
    if (warnings.size() == kMostNamed) {
      warnings.push_back(
          {"not-checked", counted(uncounted_.size() - kMostNamed, "more resource") + " cannot be counted"});
      break;
    }
    const std::string why = is_huge_pages(resource)    ? "the node's huge pages cannot be read"
                            : !has_part(resource, '/') ? "coreward does not know how much the node has"
                            : devices_                 ? "no device plugin has registered it with this node's kubelet"
                                                       : devices_.error().message;
    warnings.push_back({"not-checked", fmt::format("{} is not counted, so the pods that request it may not fit: {}",
                                                   printable(resource), why)});
  }
  return warnings;
}

}  // namespace coreward
