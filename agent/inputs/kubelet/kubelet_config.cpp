#include "agent/inputs/kubelet/kubelet_config.h"

#include <algorithm>
#include <iterator>

#include <fmt/core.h>

#include "agent/inputs/formats/slips.h"
#include "agent/inputs/kubelet/distributions.h"
#include "agent/inputs/kubelet/kubelet_fields.h"
#include "agent/inputs/kubelet/named_file.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kEmptyKubeletConfig = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

// The sources of a kubelet's settings, lowest priority first.
struct Layers {
  std::optional<TextFile> config{};
  std::optional<std::vector<TextFile>> drop_ins{};  // absent without a --config-dir
  KubeletFlags named_flags{};
  MaybeSetting<std::string> config_dir{};
  std::optional<NamedFile> named{};
  std::vector<Setting<std::string>> missing{};  // the paths that the kubelet is given, and that do not exist
};

Diagnostic missing(const Setting<std::string>& path) {
  return {"configuration",
          fmt::format("{}: {} does not exist, so its settings are left out", path.origin, in_quotes(path.value))};
}

Result<std::vector<TextFile>> read_drop_ins(ConfigFiles& files, const Setting<std::string>& folder,
                                            Diagnostics& warnings) {
  const std::vector<std::string> paths = TRY(files.walk(folder.value, ".conf"));
  for (const std::string& path : files.glob(folder.value + "/*.y*ml").value_or(std::vector<std::string>())) {
    warnings.push_back(
        {kKubeletIgnoresKey, printable(path) + ": the kubelet reads only files that end in .conf; rename it"});
  }
  std::vector<TextFile> drop_ins;
  drop_ins.reserve(paths.size());
  for (const std::string& path : paths) drop_ins.push_back(TRY(files.read(path)));
  return drop_ins;
}

// Nothing if there is no kubelet configuration.
Result<std::optional<Layers>> read_layers(ConfigFiles& files, const KubeletLaunch& launch,
                                          const std::optional<TextFile>& named, Diagnostics& warnings) {
  Layers layers;
  const bool has_own_config = launch.is_configured && !launch.unknown;
  if (!named && !has_own_config) return std::optional<Layers>();
  bool reads_own_config = !named;
  if (named) {
    const NamedFile& unwrapped = layers.named.emplace(TRY(unwrap_named_file(*named)));
    if (unwrapped.form == NamedFile::Form::kFlags && unwrapped.flags.empty()) {
      warnings.push_back(
          {"configuration", named->name() + ": it holds no flags, so there is no kubelet configuration yet"});
      return std::optional<Layers>();
    }
    layers.named_flags = TRY(parse_kubelet_flags(unwrapped.flags));
    warn_of_slips(unwrapped.flags, warnings);
    if (unwrapped.form == NamedFile::Form::kConfig) layers.config = unwrapped.file;
    reads_own_config = unwrapped.form == NamedFile::Form::kChanges && has_own_config;
    if (unwrapped.form == NamedFile::Form::kChanges && !has_own_config) {
      warnings.push_back(
          {"configuration", fmt::format("{}: {} holds only changes, and the settings that they change were not found, "
                                        "so the kubelet's defaults stand in; name the node's file, or its /configz",
                                        named->name(), unwrapped.keys)});
      layers.config = TextFile{"the kubelet's defaults", kEmptyKubeletConfig, /*is_under_root=*/false};
    }
  }

  if (reads_own_config) layers.config = launch.generated_config;
  if (const MaybeSetting<std::string>& path = reads_own_config ? launch.flags.config : layers.named_flags.config) {
    layers.config = TRY(files.read_if_present(path->value));
    if (!layers.config) layers.missing.push_back(*path);
  }
  layers.config_dir = launch.flags.config_dir ? launch.flags.config_dir : layers.named_flags.config_dir;
  const MaybeSetting<std::string>& folder = layers.config_dir;
  if (folder) layers.drop_ins = TRY(read_drop_ins(files, *folder, warnings));
  if (folder && layers.drop_ins->empty() && !files.exists(folder->value)) layers.missing.push_back(*folder);
  std::ranges::transform(layers.missing, std::back_inserter(warnings), missing);
  if (launch.rancher_folder) {
    layers.drop_ins =
        TRY(read_rancher_drop_ins(files, *launch.rancher_folder, layers.config, folder ? folder->value : "",
                                  layers.drop_ins.value_or(std::vector<TextFile>())));
    layers.config.reset();
  }
  return std::optional(std::move(layers));
}

Result<KubeletFields> merge_layers(const Layers& layers, const KubeletLaunch& launch, Diagnostics& warnings) {
  KubeletFields fields;
  const auto merge_named = [&](NamedFile::Form form) -> Result<void> {
    if (!layers.named || layers.named->form != form) return {};
    return fields.merge(layers.named->settings, layers.named->file, /*null_deletes=*/true, warnings);
  };
  if (layers.config) TRY(fields.load_config(*layers.config, warnings));
  TRY(merge_named(NamedFile::Form::kConfigz));
  for (const TextFile& file : launch.sections) TRY(fields.merge_section(file, "kubelet", warnings));
  if (layers.drop_ins) TRY(fields.merge_drop_ins(*layers.drop_ins, warnings));
  TRY(merge_named(NamedFile::Form::kChanges));
  for (const KubeletFlags* const flags : {&layers.named_flags, &launch.flags}) {
    TRY(fields.apply_flags(flags->settings));
    TRY(fields.apply_flags(flags->checked));
  }
  return fields;
}

std::vector<std::string> files_read_at_start(const KubeletLaunch& launch, const std::optional<TextFile>& named,
                                             const Layers& layers) {
  std::vector<std::string> paths;
  const auto add = [&](const TextFile& file) {
    const bool generated = launch.rancher_folder && is_rancher_generated(*launch.rancher_folder, file.path);
    const bool repeated = is_among(paths, file.path);
    if (file.is_under_root && !generated && !repeated) paths.push_back(file.path);
  };
  for (const std::string& path : launch.files) add({.path = path, .text = ""});
  if (named) add(*named);
  if (layers.config && !launch.generated_config) add(*layers.config);
  if (layers.drop_ins) std::ranges::for_each(*layers.drop_ins, add);
  return paths;
}

std::string editable_file_of(const KubeletLaunch& launch, const Layers& layers) {
  if (launch.rancher_folder || launch.generated_config || launch.is_from_process) return "";
  if (layers.named && layers.named->is_wrapped) return "";
  if (layers.config_dir) return path_from(layers.config_dir->value, kDropInName);
  return layers.config ? layers.config->path : "";
}

KubeletStart start_of(const KubeletLaunch& launch, const Layers& layers, const KubeletFields& fields) {
  KubeletStart start{.fields = fields.checked(),
                     .flags = launch.flag_names,
                     .malformed = fields.malformed(),
                     .file = layers.config && !launch.generated_config ? layers.config->name() : "",
                     .lacks_drop_in_variable = launch.lacks_drop_in_variable};
  if (layers.named) std::ranges::move(flag_names_in(layers.named->flags), std::back_inserter(start.flags));
  for (const auto& [path, origin] : layers.missing) {
    if (launch.needs_its_files && !layers.named)
      start.malformed.push_back(fmt::format("{}: the kubelet exits while {} is missing; create it, or correct the path",
                                            origin, in_quotes(path)));
  }
  if (launch.accepts_swap && !fields.has("failSwapOn")) start.fields["failSwapOn"].text = "false";
  // Outside OpenShift a file of that name is a kubeconfig.
  start.is_openshift =
      launch.generated_config || (layers.config && file_name_of(layers.config->path) == "kubelet.conf");
  return start;
}

}  // namespace

Result<KubeletConfig> load_kubelet_config(ConfigFiles& files, const KubeletLaunch& launch,
                                          const std::optional<TextFile>& named, Diagnostics& warnings) {
  const std::optional<Layers> layers = TRY(read_layers(files, launch, named, warnings));
  if (!layers) return KubeletConfig();
  const KubeletFields fields = TRY(merge_layers(*layers, launch, warnings));
  KubeletSettings settings = TRY(interpret_kubelet_fields(fields, warnings));
  std::vector<KubeletFlag> flags = layers->named_flags.settings;
  flags.insert(flags.end(), launch.flags.settings.begin(), launch.flags.settings.end());
  // To the kubelet 0 means its default.
  const auto count_of = [&](std::string_view field) {
    const std::optional<int> count = parse_integer<std::uint16_t>(fields.get(field).text);
    return count > 0 ? count : std::nullopt;
  };
  return KubeletConfig{.settings = std::move(settings),
                       .runtime_endpoint = fields.get("containerRuntimeEndpoint").text,
                       .files = files_read_at_start(launch, named, *layers),
                       .named_root_dir = layers->named_flags.root_dir,
                       .flags = std::move(flags),
                       .editable_file = editable_file_of(launch, *layers),
                       .max_pods = count_of("maxPods"),
                       .pods_per_core = count_of("podsPerCore"),
                       .start = start_of(launch, *layers, fields)};
}

}  // namespace coreward
