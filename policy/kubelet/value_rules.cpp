#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include <fmt/core.h>

#include "policy/kubelet/trial.h"
#include "topology/base/text.h"

// The values that the kubelet refuses on any machine. See
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/apis/config/validation/validation.go and, for
// eviction, https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/eviction/helpers.go.
namespace coreward {
namespace {

std::optional<double> decimal_in(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  return error == std::errc{} && end == last ? std::optional(number) : std::nullopt;
}

// Reads "1h30m" as Go's time.ParseDuration does.
Result<double> seconds_in(std::string_view duration) {
  constexpr std::array<std::pair<std::string_view, double>, 8> kUnits{{{"ns", 1e-9},
                                                                       {"us", 1e-6},
                                                                       {"\u00b5s", 1e-6},
                                                                       {"\u03bcs", 1e-6},
                                                                       {"ms", 1e-3},
                                                                       {"s", 1},
                                                                       {"m", 60},
                                                                       {"h", 3600}}};
  constexpr std::string_view kDigits = "0123456789.";
  std::string_view text = duration.substr(duration.starts_with('-') || duration.starts_with('+') ? 1 : 0);
  if (text == "0") return 0;
  double seconds = 0;
  do {
    const std::string_view number = text.substr(0, text.find_first_not_of(kDigits));
    text.remove_prefix(number.size());
    const std::string_view name = text.substr(0, text.find_first_of(kDigits));
    text.remove_prefix(name.size());
    const auto* const unit = std::ranges::find(kUnits, name, &std::pair<std::string_view, double>::first);
    const std::optional<double> count = decimal_in(number);
    if (unit == kUnits.end() || !count)
      return bad_input(in_quotes(duration) + R"( is no duration; write it like "90s", "5m" or "24h")");
    seconds += *count * unit->second;
  } while (!text.empty());
  return duration.starts_with('-') ? -seconds : seconds;
}

void try_number(Trial& trial, const FieldRule& rule, const KubeletField& field) {
  // Go and YAML also take other bases and separators, which we leave unjudged.
  if (field.text.starts_with("0x") || field.text.starts_with("0o") || has_part(field.text, '_')) return;
  const std::optional<double> number = decimal_in(field.text);
  if (number && *number == std::floor(*number) && *number >= static_cast<double>(rule.least) &&
      *number <= static_cast<double>(rule.most))
    return;
  trial.refuse(field.origin, "the kubelet exits on " + in_quotes(field.text),
               rule.most < std::numeric_limits<std::int32_t>::max()
                   ? fmt::format("write a whole number from {} to {}", rule.least, rule.most)
               : rule.least < -1 ? "write a whole number"
                                 : fmt::format("write a whole number from {} up", rule.least));
}

void try_each_alone(Trial& trial) {
  for (const FieldRule& rule : checked_fields()) {
    const KubeletField& field = trial.field(rule.name);
    if (field.text.empty()) continue;
    if (rule.shape == Shape::kNumber) try_number(trial, rule, field);
    if (rule.shape != Shape::kDuration) continue;
    if (const Result<double> seconds = seconds_in(field.text); !seconds) trial.refuse(field.origin, seconds.error());
  }
  const KubeletField& hairpin = trial.field("hairpinMode");
  if (!is_among(std::array{"", "none", "hairpin-veth", "promiscuous-bridge"}, hairpin.text))
    trial.refuse(hairpin.origin, "the kubelet exits on " + in_quotes(hairpin.text),
                 "write promiscuous-bridge, hairpin-veth or none");
  const KubeletField& size = trial.field("containerLogMaxSize");
  if (const Result<Quantity> bytes = Quantity::parse(size.text); !size.text.empty() && !bytes)
    trial.refuse(size.origin, bytes.error());
  if (trial.boolean("runOnce") == true && trial.release >= kFirstWithoutRunOnce)
    trial.refuse(trial.field("runOnce").origin, fmt::format("since 1.{} the kubelet exits on it", kFirstWithoutRunOnce),
                 "remove it");
}

void try_images(Trial& trial) {
  const KubeletField& high = trial.field("imageGCHighThresholdPercent");
  const KubeletField& low = trial.field("imageGCLowThresholdPercent");
  const std::optional<double> start = high.text.empty() ? 85 : decimal_in(high.text);
  const std::optional<double> stop = low.text.empty() ? 80 : decimal_in(low.text);
  if (start && stop && *stop >= *start) {
    trial.refuse(
        high.text.empty() ? low.origin : high.origin,
        fmt::format("imageGCLowThresholdPercent is {}{} and imageGCHighThresholdPercent is {}{}, and the "
                    "kubelet exits unless the low one is lower",
                    *stop, low.text.empty() ? " by default" : "", *start, high.text.empty() ? " by default" : ""),
        "set imageGCLowThresholdPercent below imageGCHighThresholdPercent");
  }
  const KubeletField& oldest = trial.field("imageMaximumGCAge");
  if (const double most = seconds_in(oldest.text).value_or(0); most != 0) {
    trial.refuse_unless_on("ImageMaximumGCAge", oldest.origin);
    const double least = seconds_in(trial.field("imageMinimumGCAge").text).value_or(0);
    if (most <= (least == 0 ? 120 : least))
      trial.refuse(oldest.origin, "the kubelet exits unless this is above imageMinimumGCAge", "raise it, or remove it");
  }
  const KubeletField& pulls = trial.field("maxParallelImagePulls");
  if (decimal_in(pulls.text) > 1 && trial.boolean("serializeImagePulls") == true)
    trial.refuse(pulls.origin, "the kubelet exits on more than 1 while serializeImagePulls is true",
                 fmt::format("remove it, or set {} to false", trial.field("serializeImagePulls").origin));
}

void try_shutdown(Trial& trial) {
  const KubeletField& whole = trial.field("shutdownGracePeriod");
  const KubeletField& critical = trial.field("shutdownGracePeriodCriticalPods");
  for (const KubeletField* const field : {&whole, &critical}) {
    const double seconds = seconds_in(field->text).value_or(0);
    if (seconds > 0) trial.refuse_unless_on("GracefulNodeShutdown", field->origin);
    if (seconds != 0 && seconds < 1 && trial.is_on("GracefulNodeShutdown"))
      trial.refuse(field->origin, "the kubelet exits on " + in_quotes(field->text), "write 0s, or at least 1s");
  }
  const Result<double> limit = whole.text.empty() ? 0 : seconds_in(whole.text);
  if (limit && seconds_in(critical.text).value_or(*limit) > *limit && trial.is_on("GracefulNodeShutdown"))
    trial.refuse(critical.origin, "the kubelet exits if this is longer than shutdownGracePeriod, which includes it",
                 "shorten it, or raise shutdownGracePeriod");
}

void try_cgroups(Trial& trial) {
  const KubeletField& system = trial.field("systemCgroups");
  if (!system.text.empty() && trial.field("cgroupRoot").text.empty())
    trial.refuse(system.origin, "the kubelet exits on this without cgroupRoot",
                 trial.how_to_set("cgroupRoot: /", "--cgroup-root=/"));
  const KubeletField& enforced = trial.field("enforceNodeAllocatable");
  for (const std::string& item : enforced.items) {
    if (item.ends_with("-compressible") && trial.release < kFirstWithCompressible)
      trial.refuse(enforced.origin,
                   fmt::format("before 1.{} the kubelet has no {}, and exits", kFirstWithCompressible, in_quotes(item)),
                   "take it off the list, or upgrade the kubelet");
    if (item == "none" && !trial.settings.cgroups_per_qos.value && trial.release < kFirstThatEnforcesNoneWithoutQos)
      trial.refuse(enforced.origin,
                   fmt::format("before 1.{} the kubelet exits on none while cgroupsPerQOS is false",
                               kFirstThatEnforcesNoneWithoutQos),
                   "write an empty list");
  }
  const KubeletField& period = trial.field("cpuCFSQuotaPeriod");
  const Result<double> seconds = seconds_in(period.text);
  if (!seconds || std::abs(*seconds - 0.1) < 1e-10) return;
  trial.refuse_unless_on("CustomCPUCFSQuotaPeriod", period.origin);
  if (*seconds < 0.999999e-3 || *seconds > 1.000001)
    trial.refuse(period.origin, "the kubelet exits on " + in_quotes(period.text), "write a period from 1ms to 1s");
}

void try_swap_behavior(Trial& trial) {
  const auto& entries = trial.field("memorySwap").entries;
  const auto entry = entries.find("swapBehavior");
  if (entry == entries.end() || entry->second.value.empty()) return;
  const auto& [behavior, origin] = entry->second;
  const char* const other = trial.release < kFirstWithNoSwap ? "UnlimitedSwap" : "NoSwap";
  if (behavior == "LimitedSwap" || behavior == other) return trial.refuse_unless_on("NodeSwap", origin);
  trial.refuse(origin, "this release of the kubelet exits on " + in_quotes(behavior),
               fmt::format("write LimitedSwap or {}", other));
}

// https://github.com/kubernetes/kubelet/blob/master/pkg/apis/well_known_labels.go
bool is_label_forbidden(std::string_view key) {
  constexpr std::array kAllowed{"kubernetes.io/hostname",
                                "kubernetes.io/arch",
                                "kubernetes.io/os",
                                "beta.kubernetes.io/arch",
                                "beta.kubernetes.io/os",
                                "beta.kubernetes.io/instance-type",
                                "failure-domain.beta.kubernetes.io/region",
                                "failure-domain.beta.kubernetes.io/zone",
                                "topology.kubernetes.io/region",
                                "topology.kubernetes.io/zone"};
  const std::string domain = fmt::format(".{}", key.substr(0, key.find('/')));
  return (domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io")) && !is_among(kAllowed, key) &&
         !domain.ends_with(".node.kubernetes.io") && !domain.ends_with(".kubelet.kubernetes.io");
}

void try_labels(Trial& trial) {
  const KubeletField& labels = trial.field("--node-labels");
  for (const std::string& label : labels.items) {
    const std::string key = label.substr(0, label.find('='));
    if (key != label && !is_label_value(trim(label.substr(key.size() + 1)))) {
      trial.refuse(labels.origin, fmt::format("the label {} has no valid value, and the kubelet exits", in_quotes(key)),
                   "write KEY=VALUE, with at most 63 letters, digits, dashes, underscores and dots in the value");
    } else if (is_label_forbidden(key) && !trial.start.is_openshift) {
      trial.refuse(labels.origin,
                   fmt::format("the kubelet may not give its node the label {}, and exits", in_quotes(key)),
                   "take it off the list, and set it with kubectl label");
    }
  }
}

void try_cloud_provider(Trial& trial) {
  const KubeletField& provider = trial.field("--cloud-provider");
  const bool may_be_older = trial.host.version ? trial.host.version->minor < kOldestKubelet : trial.host.has_started;
  if (provider.text.empty() || provider.text == "external" || has_part(provider.text, '$') || may_be_older) return;
  if (trial.release < kFirstWithoutCloudProviders && !trial.is_on("DisableCloudProviders")) return;
  trial.refuse(provider.origin,
               "the kubelet has no cloud provider built in any more, and exits on " + in_quotes(provider.text),
               "write external, and run that cloud's controller manager");
}

// Unlike a threshold, it may be 0 but not 0%.
Result<void> check_minimum_reclaim(const std::string& text) {
  const bool is_share = text.ends_with('%');
  if (is_share ? decimal_in(std::string_view(text).substr(0, text.size() - 1)) > 0
               : TRY(Quantity::parse(text)) >= Quantity())
    return {};
  return bad_input(in_quotes(text) + R"( is no amount to reclaim; write one like "500Mi" or "5%")");
}

Result<void> check_grace_period(const std::string& text) {
  if (TRY(seconds_in(text)) >= 0) return {};
  return bad_input(in_quotes(text) + " is negative; write 0s or more");
}

Result<void> check_soft_threshold(const std::string& text) {
  TRY(parse_threshold(text));
  return {};
}

}  // namespace

void try_eviction(Trial& trial) {
  for (const auto& [name, check] :
       {std::pair("evictionSoft", &check_soft_threshold), std::pair("evictionSoftGracePeriod", &check_grace_period),
        std::pair("evictionMinimumReclaim", &check_minimum_reclaim)}) {
    for (const auto& [signal, value] : trial.field(name).entries) {
      Result<void> is_valid = check_eviction_signal(signal);
      if (is_valid) is_valid = check(value.value);
      if (!is_valid) trial.refuse(value.origin, is_valid.error());
    }
  }
  const KubeletField& periods = trial.field("evictionSoftGracePeriod");
  for (const auto& [signal, value] : trial.field("evictionSoft").entries) {
    // The kubelet drops these two before it looks for their periods.
    const bool is_off = value.value == "0%" || value.value == "100%";
    if (is_off || periods.entries.contains(signal) || !check_eviction_signal(signal)) continue;
    trial.refuse(value.origin, "the kubelet exits on a soft threshold that has no grace period",
                 periods.entries.empty()
                     ? trial.how_to_set(fmt::format("{}: 1m30s below evictionSoftGracePeriod", signal),
                                        fmt::format("--eviction-soft-grace-period={}=1m30s", signal))
                     : fmt::format("add {} with a period such as 1m30s to {}", signal, periods.origin));
  }
}

void try_values(Trial& trial) {
  for (const auto rule :
       {try_each_alone, try_images, try_shutdown, try_cgroups, try_swap_behavior, try_labels, try_cloud_provider})
    rule(trial);
  for (const auto& [name, gate] : {std::pair("serverTLSBootstrap", "RotateKubeletServerCertificate"),
                                   std::pair("enableSystemLogQuery", "NodeLogQuery")}) {
    if (trial.boolean(name) == true) trial.refuse_unless_on(gate, trial.field(name).origin);
  }
}

}  // namespace coreward
