#include "policy/plan/admission.h"

#include <algorithm>
#include <limits>
#include <optional>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

// A resource that is checked, and what the pods that were admitted so far have taken of it.
struct Account {
  const char* name;
  RequestRange PodRequest::*request;
  std::string (*shown)(std::int64_t);
  std::int64_t allocatable;
  RequestRange taken{};
};

std::string as_milli(std::int64_t milli) { return fmt::format("{}m", milli); }
std::string as_bytes(std::int64_t bytes) { return human_bytes(static_cast<std::uint64_t>(bytes)); }

std::optional<Diagnostic> rejection_of(const PodRequest& pod, const Account& account) {
  const RequestRange& request = pod.*account.request;
  if (request.most == 0 || account.taken.most + request.most <= account.allocatable) return std::nullopt;
  const bool is_certain = account.taken.least + request.least > account.allocatable;
  return Diagnostic{
      kNotAdmitted,
      fmt::format("at its next start the kubelet {} reject {}, which ends that pod: it requests {}{} of {}, "
                  "older pods take {}, and allocatable would be {}; reserve less, or move pods away first",
                  is_certain ? "would" : "may", pod.label, request.least == request.most ? "" : "up to ",
                  account.shown(request.most), account.name, account.shown(account.taken.most),
                  account.shown(account.allocatable))};
}

}  // namespace

Headroom headroom_of(const std::vector<PodRequest>& pods, const Allocatable& allocatable) {
  Headroom room{allocatable.cpu_milli, allocatable.memory_bytes.value_or(std::numeric_limits<std::int64_t>::max())};
  for (const PodRequest& pod : pods) {
    room.cpu_milli -= pod.cpu_milli.most;
    room.memory_bytes -= pod.memory_bytes.most;
  }
  return {std::max<std::int64_t>(room.cpu_milli, 0), std::max<std::int64_t>(room.memory_bytes, 0)};
}

// The kubelet goes by the pods' creation times, for which the ages of their processes stand in.
Diagnostics rejected_pods(std::vector<PodRequest> pods, const Allocatable* now, const Allocatable& later) {
  std::vector<Account> accounts;
  if (now == nullptr || later.cpu_milli < now->cpu_milli)
    accounts.push_back({"CPU", &PodRequest::cpu_milli, as_milli, later.cpu_milli});
  if (later.memory_bytes && (now == nullptr || !now->memory_bytes || later.memory_bytes < now->memory_bytes))
    accounts.push_back({"memory", &PodRequest::memory_bytes, as_bytes, *later.memory_bytes});
  std::ranges::stable_sort(pods, {}, &PodRequest::start_ticks);

  Diagnostics rejections;
  for (const PodRequest& pod : pods) {
    std::optional<Diagnostic> rejection;
    for (const Account& account : accounts) {
      if (!rejection) rejection = rejection_of(pod, account);
    }
    if (rejection) {
      rejections.push_back(*std::move(rejection));
      continue;
    }
    for (Account& account : accounts) {
      account.taken.least += (pod.*account.request).least;
      account.taken.most += (pod.*account.request).most;
    }
  }
  return rejections;
}

}  // namespace coreward
