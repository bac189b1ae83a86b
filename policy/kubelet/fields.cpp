#include "policy/kubelet/fields.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include <fmt/core.h>

#include "topology/base/names.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::int64_t kLastPort = 65535;

// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/apis/config/validation/validation.go
constexpr auto kCheckedFields = std::to_array<FieldRule>({
    {"featureGates", "--feature-gates", Shape::kGates},
    {"cpuManagerPolicyOptions", "--cpu-manager-policy-options", Shape::kMap},
    {kClearedOptions, "", Shape::kMap},
    {"topologyManagerPolicyOptions", "--topology-manager-policy-options", Shape::kMap},
    {"evictionSoft", "--eviction-soft", Shape::kMap, '<'},
    {"evictionSoftGracePeriod", "--eviction-soft-grace-period", Shape::kMap},
    {"evictionMinimumReclaim", "--eviction-minimum-reclaim", Shape::kMap},
    {"memorySwap", "", Shape::kMap},
    {"enforceNodeAllocatable", "--enforce-node-allocatable", Shape::kList},
    {"--node-labels", "--node-labels", Shape::kList},
    {"cgroupRoot", "--cgroup-root", Shape::kText},
    {"systemCgroups", "--system-cgroups", Shape::kText},
    {"hairpinMode", "--hairpin-mode", Shape::kText},
    {"containerLogMaxSize", "--container-log-max-size", Shape::kText},
    {"--cloud-provider", "--cloud-provider", Shape::kText},
    {"staticPodPath", "--pod-manifest-path", Shape::kText},
    {"cpuCFSQuota", "--cpu-cfs-quota", Shape::kBoolean},
    {"enableControllerAttachDetach", "--enable-controller-attach-detach", Shape::kBoolean},
    {"enableDebuggingHandlers", "--enable-debugging-handlers", Shape::kBoolean},
    {"enableProfilingHandler", "", Shape::kBoolean},
    {"enableServer", "--enable-server", Shape::kBoolean},
    {"enableSystemLogHandler", "", Shape::kBoolean},
    {"kernelMemcgNotification", "--kernel-memcg-notification", Shape::kBoolean},
    {"localStorageCapacityIsolation", "--local-storage-capacity-isolation", Shape::kBoolean},
    {"makeIPTablesUtilChains", "--make-iptables-util-chains", Shape::kBoolean},
    {"registerNode", "--register-node", Shape::kBoolean},
    {"rotateCertificates", "--rotate-certificates", Shape::kBoolean},
    {"seccompDefault", "--seccomp-default", Shape::kBoolean},
    {"failSwapOn", "--fail-swap-on", Shape::kBoolean},
    {"protectKernelDefaults", "--protect-kernel-defaults", Shape::kBoolean},
    {"serializeImagePulls", "--serialize-image-pulls", Shape::kBoolean},
    {"serverTLSBootstrap", "--rotate-server-certificates", Shape::kBoolean},
    {"enableSystemLogQuery", "", Shape::kBoolean},
    {"runOnce", "--runonce", Shape::kBoolean},
    {"containerLogMaxFiles", "--container-log-max-files", Shape::kNumber, '=', 2},
    {"eventBurst", "--event-burst", Shape::kNumber},
    {"eventRecordQPS", "--event-qps", Shape::kNumber},
    {"healthzPort", "--healthz-port", Shape::kNumber, '=', 0, kLastPort},
    {"imageGCHighThresholdPercent", "--image-gc-high-threshold", Shape::kNumber, '=', 0, 100},
    {"imageGCLowThresholdPercent", "--image-gc-low-threshold", Shape::kNumber, '=', 0, 100},
    {"kubeAPIBurst", "--kube-api-burst", Shape::kNumber},
    {"kubeAPIQPS", "--kube-api-qps", Shape::kNumber},
    {"maxOpenFiles", "--max-open-files", Shape::kNumber, '=', 0, std::numeric_limits<std::int64_t>::max()},
    {"maxParallelImagePulls", "", Shape::kNumber, '=', 1},
    {"maxPods", "--max-pods", Shape::kNumber},
    {"nodeLeaseDurationSeconds", "", Shape::kNumber},
    {"nodeStatusMaxImages", "--node-status-max-images", Shape::kNumber, '=', -1},
    {"oomScoreAdj", "--oom-score-adj", Shape::kNumber, '=', -1000, 1000},
    {"podPidsLimit", "--pod-max-pids", Shape::kNumber, '=', std::numeric_limits<std::int64_t>::min(),
     std::numeric_limits<std::int64_t>::max()},
    {"evictionMaxPodGracePeriod", "--eviction-max-pod-grace-period", Shape::kNumber, '=',
     std::numeric_limits<std::int32_t>::min()},
    {"podsPerCore", "--pods-per-core", Shape::kNumber},
    {"port", "--port", Shape::kNumber, '=', 0, kLastPort},
    {"readOnlyPort", "--read-only-port", Shape::kNumber, '=', 0, kLastPort},
    {"registryBurst", "--registry-burst", Shape::kNumber},
    {"registryPullQPS", "--registry-qps", Shape::kNumber},
    {"cpuCFSQuotaPeriod", "--cpu-cfs-quota-period", Shape::kDuration},
    {"cpuManagerReconcilePeriod", "--cpu-manager-reconcile-period", Shape::kDuration},
    {"evictionPressureTransitionPeriod", "--eviction-pressure-transition-period", Shape::kDuration},
    {"fileCheckFrequency", "--file-check-frequency", Shape::kDuration},
    {"httpCheckFrequency", "--http-check-frequency", Shape::kDuration},
    {"volumeStatsAggPeriod", "--volume-stats-agg-period", Shape::kDuration},
    {"imageMaximumGCAge", "", Shape::kDuration},
    {"imageMinimumGCAge", "--minimum-image-ttl-duration", Shape::kDuration},
    {"nodeStatusReportFrequency", "", Shape::kDuration},
    {"nodeStatusUpdateFrequency", "--node-status-update-frequency", Shape::kDuration},
    {"runtimeRequestTimeout", "--runtime-request-timeout", Shape::kDuration},
    {"shutdownGracePeriod", "", Shape::kDuration},
    {"shutdownGracePeriodCriticalPods", "", Shape::kDuration},
    {"streamingConnectionIdleTimeout", "--streaming-connection-idle-timeout", Shape::kDuration},
    {"syncFrequency", "--sync-frequency", Shape::kDuration},
});

}  // namespace

std::span<const FieldRule> checked_fields() { return kCheckedFields; }

const FieldRule* checked_field_with(std::string_view FieldRule::*column, std::string_view wanted) {
  const auto* const rule = std::ranges::find(kCheckedFields, wanted, column);
  return rule == kCheckedFields.end() ? nullptr : rule;
}

Result<void> check_eviction_signal(std::string_view name) {
  constexpr std::array<std::string_view, 9> kSignals{
      "memory.available",      "allocatableMemory.available", "nodefs.available",
      "nodefs.inodesFree",     "imagefs.available",           "imagefs.inodesFree",
      "containerfs.available", "containerfs.inodesFree",      "pid.available"};
  if (is_among(kSignals, name)) return {};
  return bad_input(fmt::format("{} is unknown; write one of {}", in_quotes(name), comma_separated(kSignals)));
}

Result<EvictionThreshold> parse_threshold(std::string_view text) {
  text = trim(text);
  if (!text.ends_with('%')) {
    const Quantity bytes = TRY(Quantity::parse(text));
    if (bytes <= Quantity()) return bad_input(in_quotes(text) + " is not above 0; write 0% for no threshold");
    return EvictionThreshold{bytes};
  }
  if (text == "100%") return EvictionThreshold{};
  float percent = 0;
  const char* const last = &text.back();
  const auto [end, error] = std::from_chars(text.data(), last, percent);
  if (error != std::errc{} || end != last || !(percent >= 0 && percent <= 100)) {
    return bad_input(in_quotes(text) + " is not a percentage; write one from 0% to 100%");
  }
  return EvictionThreshold{Quantity(), percent / 100};
}

bool is_label_value(std::string_view text) {
  constexpr std::size_t kLongest = 63;
  const auto is_alphanumeric = [](char one) { return std::isalnum(static_cast<unsigned char>(one)) != 0; };
  return text.empty() ||
         (text.size() <= kLongest && is_alphanumeric(text.front()) && is_alphanumeric(text.back()) &&
          std::ranges::all_of(text, [&](char one) { return is_alphanumeric(one) || has_part("-_.", one); }));
}

bool is_true(std::string_view text) {
  return is_among(std::array{"true", "t", "1", "yes", "y", "on"}, lower_case(text));
}

bool is_go_boolean(std::string_view text) {
  return is_among(std::array{"1", "t", "T", "true", "True", "TRUE", "0", "f", "F", "false", "False", "FALSE"}, text);
}

}  // namespace coreward
