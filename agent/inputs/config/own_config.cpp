#include "agent/inputs/config/own_config.h"

#include <algorithm>

#include <fmt/core.h>

#include "agent/inputs/config/keys.h"
#include "agent/inputs/formats/read_toml.h"
#include "agent/inputs/formats/slips.h"
#include "agent/inputs/formats/spelling.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// Makes the key ignore a bad value. In a list it drops the bad items and keeps the others.
void skip_bad_values(Key& key) {
  key.read = [read = key.read](const TreeNode& value, const std::string& origin) -> Result<void> {
    TreeNode good = value;
    std::erase_if(good.children, [&](const TreeNode& item) {
      TreeNode alone = value;
      alone.children = {item};
      return !read(alone, origin);
    });
    (void)read(good, origin);
    return {};
  };
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

// The known key to suggest for an unknown one. The right name in the wrong table counts as close too.
std::string_view nearest_name(const std::vector<Key>& keys, std::string_view unknown, bool is_table) {
  unknown = unknown.substr(0, 100);
  std::string_view nearest;
  std::size_t least = std::string::npos;
  for (const Key& key : keys) {
    const std::string_view known =
        std::string_view(key.name).substr(0, is_table ? key.name.find('.') : key.name.size());
    const std::size_t distance =
        std::min(edit_distance(unknown, known), 2 * edit_distance(last_part(unknown), last_part(known)) + 2);
    if (distance < least) {
      least = distance;
      nearest = known;
    }
  }
  return nearest;
}

Result<void> read_table(const TreeNode& table, const std::string& prefix, const std::string& file,
                        const std::vector<Key>& keys) {
  for (const TreeNode& value : table.children) {
    const std::string name = prefix + value.key;
    const std::string as_table = name + ".";
    const auto key = std::ranges::find(keys, name, &Key::name);
    TRY(refuse_slip(slip_in_key(value), file));
    if (value.is_scalar()) TRY(refuse_slip(slip_in_value(value), file));
    if (key != keys.end()) {
      const std::string origin = fmt::format("{}:{}: {}", file, value.line, name);
      TRY(blame(origin, key->read(value, origin)));
    } else if (std::ranges::none_of(keys, [&](const Key& known) { return known.name.starts_with(as_table); })) {
      return bad_input(fmt::format("{}:{}: unknown key {}; the nearest known one is {}", file, value.line,
                                   in_quotes(name), nearest_name(keys, name, value.is_map() && prefix.empty())));
    } else if (value.is_map()) {
      TRY(read_table(value, as_table, file, keys));
    } else {
      return bad_input(fmt::format("{0}:{1}: {2}: it must be a table; write [{2}], and its keys below that", file,
                                   value.line, name));
    }
  }
  return {};
}

}  // namespace

Result<OwnSettings> parse_own_settings(const std::vector<TextFile>& files, BadValues bad_values) {
  OwnSettings own;
  std::vector<Key> keys = keys_of(own);
  if (bad_values == BadValues::kSkip) std::ranges::for_each(keys, skip_bad_values);
  for (const TextFile& file : files) {
    const TreeNode document = TRY(read_toml(file.text, file.name()));
    if (document.find({"cpus", "reserved"}) != nullptr) own.reserved_count.reset();
    if (document.find({"cpus", "reserved_count"}) != nullptr) own.reserved_cpus.reset();
    TRY(read_table(document, "", file.name(), keys));
    if (own.reserved_cpus && own.reserved_count) {
      return bad_input(own.reserved_count->origin + ": cpus.reserved is set too; keep one of them");
    }
  }
  for (const MaybeSetting<bool>& use : {own.isolated.offer, own.isolated.exclusive}) {
    if (use && use->value && !own.pods.places())
      return bad_input(use->origin + ": only placement can put a container there; set pods.placement = true");
  }
  if (own.isolated.offers() && own.isolated.is_exclusive()) {
    return bad_input(fmt::format("{}: {} hands out the same CPUs as a resource; turn one of them off",
                                 own.isolated.exclusive->origin, own.isolated.offer->origin));
  }
  return own;
}

std::vector<ConfigEntry> describe_own_settings(const OwnSettings& settings) {
  OwnSettings bound = settings;
  std::vector<ConfigEntry> entries;
  for (const Key& key : keys_of(bound)) {
    const Setting<std::string> setting = key.show();
    entries.push_back({.key = key.name, .value = printable(setting.value), .origin = setting.origin});
  }
  return entries;
}

}  // namespace coreward
