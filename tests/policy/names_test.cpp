// How the kubelet spells amounts and cgroups.
#include <gmock/gmock.h>

#include "policy/cgroup_name.h"
#include "policy/quantity.h"
#include "support/support.h"

namespace coreward {
namespace {

using testing::HasSubstr;

constexpr Naming kSystemd{CgroupDriver::kSystemd, true};
constexpr Naming kCgroupfs{CgroupDriver::kCgroupfs, true};

TEST(Quantity, IsExactAndRoundsUpWhenRead) {
  const std::pair<const char*, std::int64_t> values[] = {{"1.5Gi", 1610612736},
                                                         {"0.1Ki", 103},
                                                         {"1G", 1000000000},
                                                         {"100m", 1},
                                                         {"100M", 100000000},
                                                         {"1E", 1000000000000000000},
                                                         {"1E3", 1000},
                                                         {"1e+3", 1000},
                                                         {"1Ei", 1LL << 60},
                                                         {"1.", 1},
                                                         {"1.G", 1000000000},
                                                         {"+1", 1},
                                                         {"007", 7},
                                                         {"Mi", 0},
                                                         {"-0", 0},
                                                         {"-1", -1},
                                                         {"8Ei", INT64_MAX},
                                                         {"100Ei", INT64_MAX},
                                                         {"1e-2000000000", 1},
                                                         {"0e2000000000", 0},
                                                         {"0.500000000000000000000000000000000000000001Ki", 513}};
  for (const auto& [text, value] : values) {
    const Quantity quantity = must(Quantity::parse(text));
    EXPECT_EQ(quantity.value(), value) << text;
    EXPECT_TRUE(must(Quantity::parse(quantity.str())) == quantity) << text;
  }
  for (const char* text : {"100m", "0.1", ".1", "1e-1", "100000u"})
    EXPECT_EQ(must(Quantity::parse(text)).milli_value(), 100);
  EXPECT_EQ(must(Quantity::parse("1n")).milli_value(), 1);
}

TEST(Quantity, RefusesWhatKubernetesRefuses) {
  for (const char* text : {"", "1K", "1ki", "1KiB", "1MB", "1 Gi", "1 ", "1e", "1e1.5", "1e+-1", "1e3Ki", "1.2.3",
                           "0x10", "1,5", "5%", "10E", "1e30"}) {
    EXPECT_THAT(refusal(Quantity::parse(text)), HasSubstr('"' + std::string(text) + '"'));
  }
}

TEST(Weight, IsTheKubeletsLinearOne) {
  const std::array<std::uint64_t, 3> rows[] = {{0, 2, 1},         {100, 102, 4},        {1000, 1024, 39},
                                               {7800, 7987, 305}, {64000, 65536, 2500}, {8192000, 262144, 10000}};
  for (const auto& [milli, shares, weight] : rows) {
    EXPECT_EQ(shares_of_milli(static_cast<std::int64_t>(milli)), shares);
    EXPECT_EQ(weight_of_shares(shares), weight);
  }
}

TEST(CgroupName, OfPodsFollowsTheRootAndTheDriver) {
  const std::array<const char*, 3> rows[] = {
      {"/", "/kubepods", "/kubepods.slice"},
      {"/kubelet", "/kubelet/kubepods", "/kubelet.slice/kubelet-kubepods.slice"},
      {"/my-root/", "/my-root/kubepods", "/my_root.slice/my_root-kubepods.slice"},
      {"/x.slice", "/x.slice/kubepods", "/x.slice.slice/x.slice-kubepods.slice"}};
  for (const auto& [root, plain, slice] : rows) {
    EXPECT_EQ(must(pods_cgroup(root, CgroupDriver::kCgroupfs)).path, plain);
    EXPECT_EQ(must(pods_cgroup(root, CgroupDriver::kSystemd)).path, slice);
  }
}

TEST(CgroupName, UnderSystemdIsTheLastElementAsASlice) {
  const std::pair<const char*, const char*> rows[] = {
      {"/system", "/system.slice"},
      {"system.slice", "/system.slice"},
      {"/kube-reserved", "/kube.slice/kube-reserved.slice"},
      {"/kube.slice/kube-reserved.slice", "/kube.slice/kube-reserved.slice"},
      {"/kube_reserved.slice/", "/kube_reserved.slice"}};
  for (const auto& [name, path] : rows) {
    EXPECT_EQ(must(kubelet_cgroup(name, kSystemd)).path, path);
    EXPECT_EQ(must(own_cgroup(name, kSystemd)).path, path);
  }
  EXPECT_EQ(must(kubelet_cgroup("/a/b", kSystemd)).path, "/b.slice");
  EXPECT_THAT(refusal(own_cgroup("/a/b", kSystemd)), HasSubstr("/b.slice"));
}

TEST(CgroupName, OfAUnitGoesThroughSystemdUnderEitherDriver) {
  EXPECT_EQ(must(kubelet_cgroup("/system.slice", kCgroupfs)).unit, "system.slice");
  EXPECT_EQ(must(kubelet_cgroup("/kube-reserved.slice", kCgroupfs)).unit, "");
  EXPECT_EQ(must(own_cgroup("/kube-reserved", kCgroupfs)).unit, "");
  EXPECT_EQ(must(own_cgroup("/system.slice", {CgroupDriver::kCgroupfs, false})).unit, "");
  EXPECT_EQ(must(own_cgroup("init.scope", kCgroupfs)).path, "/init.scope");
  EXPECT_EQ(must(own_cgroup("kubelet.service", kSystemd)).path, "/system.slice/kubelet.service");
  EXPECT_EQ(must(own_cgroup("/runtime.slice/crio.service", kSystemd)).unit, "crio.service");
}

TEST(CgroupName, ThatCannotWorkIsRefused) {
  for (const Naming naming : {kSystemd, kCgroupfs}) {
    for (const std::string& name :
         std::vector<std::string>{"/../etc", "/a/../b", "/", "/a\nb", "/memory.max", std::string(300, 'a')}) {
      EXPECT_FALSE(own_cgroup(name, naming)) << name;
      EXPECT_FALSE(kubelet_cgroup(name, naming)) << name;
    }
  }
  for (const char* name : {"/a--b.slice", "/-a.slice", "/a b", "/cpu"})
    EXPECT_FALSE(own_cgroup(name, kSystemd)) << name;
  EXPECT_THAT(refusal(kubelet_cgroup("/system.slice/kubelet.service", kSystemd)), HasSubstr("Slice="));
  EXPECT_FALSE(pods_cgroup("/../x", CgroupDriver::kCgroupfs));
}

}  // namespace
}  // namespace coreward
