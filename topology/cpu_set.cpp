#include "topology/cpu_set.h"

#include <algorithm>
#include <bit>

#include <fmt/core.h>

#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr int kWordBits = 64;

std::size_t word_of(int cpu) { return static_cast<std::size_t>(cpu / kWordBits); }
std::uint64_t bit_of(int cpu) { return std::uint64_t{1} << (cpu % kWordBits); }

Failure malformed(std::string_view list, std::string_view cause) {
  return bad_input(fmt::format("{} is not a CPU list: {}; write one like \"0-3,8\"", in_quotes(list), cause));
}

std::string why_no_range(std::string_view item) {
  if (std::ranges::any_of(item, [](unsigned char byte) { return byte >= 0x80; }))
    return in_quotes(item) + " has a pasted character, such as an en dash, a smart quote or a no-break space";
  if (has_part(item, ':') || item.ends_with('N') || item == "all")
    return in_quotes(item) + " is neither a number nor a range, and only boot arguments have N, all and strides";
  return in_quotes(item) + " is neither a number nor a range";
}

Failure id_too_large(std::string_view list) { return malformed(list, fmt::format("ids end at {}", kMaxCpus - 1)); }

// One of "3", "2-N", "all" and "0-7:2/4".
Result<CpuSet> parse_region(std::string_view list, std::string_view region, std::optional<int> last_cpu) {
  const auto number = [&](std::string_view text) -> Result<int> {
    if (text == "N" && last_cpu) return *last_cpu;
    if (text == "N") return malformed(list, "N and all depend on the machine, which is not known here");
    const std::optional<unsigned> value = parse_integer<unsigned>(text);
    if (!value && region.find_first_not_of("0123456789N-:/") == std::string_view::npos)
      return malformed(list, in_quotes(region) + " lacks a number");
    if (!value) return malformed(list, why_no_range(text));
    if (*value > kMaxCpus) return id_too_large(list);
    return static_cast<int>(*value);
  };
  const std::size_t colon = region.find(':');
  std::string_view range = region.substr(0, colon);
  if (lower_case(range) == "all") range = "0-N";
  const std::size_t dash = range.find('-');
  const int first = TRY(number(range.substr(0, dash)));
  const int last = TRY(number(range.substr(dash + 1)));
  if (first > last) return malformed(list, "the range " + in_quotes(region) + " runs backwards");
  if (last >= kMaxCpus) return id_too_large(list);
  if (colon == std::string_view::npos) return CpuSet::range(first, last);

  const std::vector<std::string_view> stride = split(region.substr(colon + 1), '/');
  const Failure wrong_stride =
      malformed(list, in_quotes(region) + " is no stride, such as 0-7:2/4 for the first 2 of every 4");
  if (dash == std::string_view::npos || stride.size() != 2) return wrong_stride;
  const int used = TRY(number(stride[0]));
  const int group = TRY(number(stride[1]));
  if (group == 0 || used > group) return wrong_stride;
  CpuSet set;
  for (int cpu = first; cpu <= last; ++cpu) {
    if ((cpu - first) % group < used) set.insert(cpu);
  }
  return set;
}

}  // namespace

CpuSet CpuSet::of(std::span<const int> cpus) {
  CpuSet set;
  for (const int cpu : cpus) set.insert(cpu);
  return set;
}

CpuSet CpuSet::range(int first, int last) {
  CpuSet set;
  if (first > last) return set;
  set.words_.resize(word_of(last) + 1);
  std::fill(set.words_.begin() + first / kWordBits, set.words_.end(), ~std::uint64_t{0});
  set.words_[word_of(first)] &= ~(bit_of(first) - 1);
  set.words_.back() &= bit_of(last) | (bit_of(last) - 1);
  return set;
}

Result<CpuSet> CpuSet::parse(std::string_view list) {
  CpuSet set;
  list = trim(list);
  if (list.empty()) return set;
  for (const std::string_view item : split(list, ',')) {
    const std::size_t dash = item.find('-');
    const auto first = parse_integer<std::uint64_t>(trim(item.substr(0, dash)));
    const auto last =
        dash == std::string_view::npos ? first : parse_integer<std::uint64_t>(trim(item.substr(dash + 1)));
    if (!first || !last) return malformed(list, why_no_range(item));
    if (*first > *last) return malformed(list, "the range " + in_quotes(item) + " runs backwards");
    if (*last >= kMaxCpus) return id_too_large(list);
    set |= range(static_cast<int>(*first), static_cast<int>(*last));
  }
  return set;
}

Result<CpuSet> CpuSet::parse_boot_list(std::string_view list, std::optional<int> last_cpu) {
  // The plain form is tried first because it allows blanks around a dash, while here a blank separates two regions.
  if (Result<CpuSet> plain = parse(list)) return plain;
  CpuSet set;
  for (const std::string_view item : split(list, ',')) {
    for (const std::string_view region : words(item)) set |= TRY(parse_region(list, region, last_cpu));
  }
  return set;
}

Result<CpuSet> CpuSet::parse_mask(std::string_view mask) {
  constexpr int kGroupBits = 32;
  CpuSet set;
  const std::vector<std::string_view> groups = split(trim(mask), ',');
  std::size_t base = groups.size() * kGroupBits;
  for (const std::string_view group : groups) {
    base -= kGroupBits;
    auto bits = parse_integer<std::uint32_t>(group, 16);
    if (!bits || (*bits != 0 && base >= kMaxCpus)) {
      return bad_input(fmt::format("{} is not a mask of at most {} CPUs", in_quotes(mask), kMaxCpus));
    }
    for (; *bits != 0; *bits &= *bits - 1) set.insert(static_cast<int>(base) + std::countr_zero(*bits));
  }
  return set;
}

std::string CpuSet::mask() const {
  std::vector<std::uint32_t> groups(empty() ? 1 : static_cast<std::size_t>(highest()) / 32 + 1);
  for (const int cpu : *this) groups[static_cast<std::size_t>(cpu) / 32] |= 1U << (cpu % 32);
  std::string text = fmt::format("{:x}", groups.back());
  for (auto group = groups.rbegin() + 1; group != groups.rend(); ++group) text += fmt::format(",{:08x}", *group);
  return text;
}

void CpuSet::insert(int cpu) {
  if (word_of(cpu) >= words_.size()) words_.resize(word_of(cpu) + 1);
  words_[word_of(cpu)] |= bit_of(cpu);
}

void CpuSet::erase(int cpu) {
  if (!contains(cpu)) return;
  words_[word_of(cpu)] &= ~bit_of(cpu);
  drop_empty_tail();
}

bool CpuSet::contains(int cpu) const {
  return cpu >= 0 && word_of(cpu) < words_.size() && (words_[word_of(cpu)] & bit_of(cpu)) != 0;
}

bool CpuSet::includes(const CpuSet& other) const {
  if (other.words_.size() > words_.size()) return false;
  for (std::size_t i = 0; i < other.words_.size(); ++i) {
    if ((other.words_[i] & ~words_[i]) != 0) return false;
  }
  return true;
}

bool CpuSet::intersects(const CpuSet& other) const {
  for (std::size_t i = 0; i < std::min(words_.size(), other.words_.size()); ++i) {
    if ((other.words_[i] & words_[i]) != 0) return true;
  }
  return false;
}

int CpuSet::size() const {
  int count = 0;
  for (const std::uint64_t word : words_) count += std::popcount(word);
  return count;
}

int CpuSet::highest() const {
  return static_cast<int>(words_.size()) * kWordBits - 1 - std::countl_zero(words_.back());
}

std::string CpuSet::str() const {
  std::string list;
  for (int first = next_from(0); first < kMaxCpus;) {
    int last = first - 1;
    while (contains(last + 1)) last += std::countr_one(words_[word_of(last + 1)] >> ((last + 1) % kWordBits));
    if (!list.empty()) list += ',';
    list += std::to_string(first);
    if (last != first) list.append("-").append(std::to_string(last));
    first = next_from(last + 1);
  }
  return list;
}

CpuSet& CpuSet::operator|=(const CpuSet& other) {
  words_.resize(std::max(words_.size(), other.words_.size()));
  for (std::size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
  return *this;
}

CpuSet& CpuSet::operator&=(const CpuSet& other) {
  words_.resize(std::min(words_.size(), other.words_.size()));
  for (std::size_t i = 0; i < words_.size(); ++i) words_[i] &= other.words_[i];
  drop_empty_tail();
  return *this;
}

CpuSet& CpuSet::operator-=(const CpuSet& other) {
  for (std::size_t i = 0; i < std::min(words_.size(), other.words_.size()); ++i) words_[i] &= ~other.words_[i];
  drop_empty_tail();
  return *this;
}

int CpuSet::next_from(int cpu) const {
  std::uint64_t wanted = ~(bit_of(cpu) - 1);
  for (std::size_t i = word_of(cpu); i < words_.size(); ++i, wanted = ~std::uint64_t{0}) {
    if ((words_[i] & wanted) != 0) return static_cast<int>(i) * kWordBits + std::countr_zero(words_[i] & wanted);
  }
  return kMaxCpus;
}

void CpuSet::drop_empty_tail() {
  while (!words_.empty() && words_.back() == 0) words_.pop_back();
}

}  // namespace coreward
