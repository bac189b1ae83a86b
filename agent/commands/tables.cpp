#include "agent/commands/tables.h"

#include <nlohmann/json.hpp>

#include "agent/inputs/config/keys.h"

namespace coreward {
namespace {

nlohmann::json command_table(const CLI::App& command) {
  nlohmann::json table{{"name", command.get_name()},
                       {"help", command.get_description()},
                       {"footer", command.get_footer()},
                       {"options", nlohmann::json::array()},
                       {"commands", nlohmann::json::array()}};
  for (const CLI::Option* option : command.get_options()) {
    table["options"].push_back({{"short", option->get_snames()},
                                {"long", option->get_lnames()},
                                {"operand", option->get_positional() ? option->get_name(/*positional=*/true) : ""},
                                {"value", option->get_expected_max() == 0 ? "" : option->get_type_name()},
                                {"repeats", option->get_expected_max() > 2},
                                {"required", option->get_required()},
                                {"help", option->get_description()}});
  }
  for (const CLI::App* below : command.get_subcommands([](const CLI::App* one) { return !one->get_group().empty(); }))
    table["commands"].push_back(command_table(*below));
  return table;
}

}  // namespace

std::string describe_tables(const CLI::App& app) {
  nlohmann::json tables{{"program", command_table(app)}};
  OwnSettings defaults;
  for (const Key& key : keys_of(defaults)) {
    const ValueForm form = key.form();
    tables["settings"].push_back({{"key", key.name},
                                  {"form", form.name},
                                  {"choices", form.choices},
                                  {"default", key.show().value},
                                  {"example", key.help.example},
                                  {"help", key.help.text}});
  }
  return tables.dump(1) + '\n';
}

}  // namespace coreward
