#include "agent/nri/cgroup_probe.h"

#include "cgroupfs/container_files.h"

namespace coreward {
namespace {

class FileProbe final : public CgroupProbe {
 public:
  FileProbe(Root root, Hierarchy hierarchy) : root_(std::move(root)), hierarchy_(std::move(hierarchy)) {}

  bool exists(const std::string& cgroup) const override { return ContainerFiles(root_, hierarchy_, cgroup).exists(); }
  std::optional<std::size_t> thread_count(const std::string& cgroup) const override {
    return count_threads(root_, hierarchy_, cgroup);
  }
  std::optional<std::int64_t> quota(const std::string& cgroup) const override {
    return ContainerFiles(root_, hierarchy_, cgroup).with_lowest_quota().quota();
  }

 private:
  const Root root_;
  const Hierarchy hierarchy_;
};

}  // namespace

std::shared_ptr<CgroupProbe> make_cgroup_probe(Root root, Hierarchy hierarchy) {
  return std::make_shared<FileProbe>(std::move(root), std::move(hierarchy));
}

}  // namespace coreward
