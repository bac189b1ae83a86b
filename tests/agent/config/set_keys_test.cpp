#include "agent/commands/migrate/set_keys.h"

#include <gmock/gmock.h>

#include "support/support.h"

namespace coreward {
namespace {

std::string edited(const std::string& text, const char* keys) {
  return must(set_keys({"50-coreward.conf", text}, KeyValues::parse(keys)));
}

TEST(SetKeys, LeavesEveryOtherLineOfYamlAsItIs) {
  const std::string file =
      "---\n# ours\nkind: K\npolicy: static  # why\noptions:\n  # first\n  a: \"true\"\n\n  b: 'true'\n\n# "
      "next\nlist:\n- x\n";
  EXPECT_EQ(edited(file, R"({"policy": "none", "options": null, "cpus": "0-1"})"),
            "---\n# ours\nkind: K\ncpus: \"0-1\"\npolicy: \"none\"\noptions: null\n\n# next\nlist:\n- x\n");
  EXPECT_EQ(edited("kind: K\noptions: {\n  a: b\n}", R"({"options": null})"), "kind: K\noptions: null");
  EXPECT_EQ(edited("\xEF\xBB\xBF  policy: a\r\n  kind: K\r\n", R"({"policy": "b", "new": 1})"),
            "  policy: \"b\"\r\n  kind: K\r\n  new: 1\r\n");
}

TEST(SetKeys, KeepsTheOtherFeatureGatesInYamlAndInJson) {
  const char* gate = R"({"featureGates": {"New": true}, "options": null})";
  EXPECT_EQ(edited("kind: K\nfeatureGates:\n  New: no\n  Old: false\n", gate),
            "kind: K\noptions: null\nfeatureGates: {\"New\":true,\"Old\":false}\n");
  EXPECT_EQ(KeyValues::parse(edited(R"({"kind": "K", "options": {}, "featureGates": {"Old": false}})", gate)).dump(),
            R"({"kind":"K","options":null,"featureGates":{"New":true,"Old":false}})");
}

TEST(SetKeys, RefusesWhatItCannotKeep) {
  EXPECT_THAT(refusal(set_keys({"f", std::string("\xFF\xFEk\0", 4)}, {})), testing::HasSubstr("UTF-8"));
  EXPECT_THAT(refusal(set_keys({"f", "a: 1\n"}, {})), testing::HasSubstr("no kind"));
}

}  // namespace
}  // namespace coreward
