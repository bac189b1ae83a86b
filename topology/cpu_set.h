#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "topology/base/error.h"

namespace coreward {

inline constexpr int kMaxCpus = 8192;

// A set of CPU ids, or of NUMA node ids, which the kernel spells the same way. Iterates in ascending order.
class CpuSet {
 public:
  class Iterator {
   public:
    using iterator_category = std::forward_iterator_tag;
    using value_type = int;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = int;

    Iterator() = default;
    Iterator(const CpuSet* set, int cpu) : set_(set), cpu_(cpu) {}
    int operator*() const { return cpu_; }
    Iterator& operator++() {
      cpu_ = set_->next_from(cpu_ + 1);
      return *this;
    }
    Iterator operator++(int) {
      const Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator& other) const { return cpu_ == other.cpu_; }

   private:
    const CpuSet* set_ = nullptr;
    int cpu_ = kMaxCpus;
  };

  CpuSet() = default;
  CpuSet(std::initializer_list<int> cpus) : CpuSet(of(cpus)) {}
  static CpuSet of(std::span<const int> cpus);
  static CpuSet range(int first, int last);
  // The kernel's list form, "0-3,8". Blank text is the empty set.
  static Result<CpuSet> parse(std::string_view list);
  // The kernel's syntax for boot arguments, which the kubelet does not accept. It adds "N" for `last_cpu`, "all", and
  // strides such as "0-7:2/4". See https://github.com/torvalds/linux/blob/master/lib/bitmap-str.c.
  static Result<CpuSet> parse_boot_list(std::string_view list, std::optional<int> last_cpu);
  // The kernel's mask form, "00000000,0000010f".
  static Result<CpuSet> parse_mask(std::string_view mask);

  // Ids are from 0 to kMaxCpus - 1.
  void insert(int cpu);
  void erase(int cpu);

  bool contains(int cpu) const;
  bool includes(const CpuSet& other) const;
  bool intersects(const CpuSet& other) const;
  bool empty() const { return words_.empty(); }
  int size() const;
  // The set must not be empty.
  int lowest() const { return next_from(0); }
  int highest() const;
  std::string str() const;
  // Like str(), but the empty set reads "none".
  std::string shown() const { return empty() ? "none" : str(); }
  std::string mask() const;

  Iterator begin() const { return {this, next_from(0)}; }
  Iterator end() const { return {this, kMaxCpus}; }

  CpuSet& operator|=(const CpuSet& other);
  CpuSet& operator&=(const CpuSet& other);
  CpuSet& operator-=(const CpuSet& other);
  friend CpuSet operator|(CpuSet left, const CpuSet& right) { return std::move(left |= right); }
  friend CpuSet operator&(CpuSet left, const CpuSet& right) { return std::move(left &= right); }
  friend CpuSet operator-(CpuSet left, const CpuSet& right) { return std::move(left -= right); }
  bool operator==(const CpuSet& other) const = default;

 private:
  int next_from(int cpu) const;
  void drop_empty_tail();

  // The last word is never 0, so equal sets have equal words.
  std::vector<std::uint64_t> words_;
};

}  // namespace coreward
