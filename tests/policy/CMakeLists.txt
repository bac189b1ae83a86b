add_unit_test(policy simulation isolated_test.cpp ledger_test.cpp locality_test.cpp names_test.cpp picker_test.cpp
  plan_test.cpp)
target_link_libraries(policy_test PRIVATE nlohmann_json::nlohmann_json)
