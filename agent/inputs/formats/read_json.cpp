#include "agent/inputs/formats/read_json.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "topology/base/text.h"

namespace coreward {
namespace {

// nlohmann's SAX events carry no position, so it reads through this iterator, whose pointer gives us line numbers.
struct SharedCursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  const char** at;

  reference operator*() const { return **at; }
  SharedCursor& operator++() {
    ++*at;
    return *this;
  }
  bool operator==(const SharedCursor& other) const { return *at == *other.at; }
};

// Apart from `read`, the public functions are nlohmann's SAX interface.
class JsonTreeBuilder {
 public:
  JsonTreeBuilder(std::string_view text, const YamlLimits& limits, KeepsChildren keeps)
      : at_(text.data()), counted_(at_), end_(at_ + text.size()), limits_(limits), keeps_(keeps) {}

  Result<JsonDocuments> read(const std::string& name) {
    while (nlohmann::json::sax_parse(SharedCursor{&at_}, SharedCursor{&end_}, this,
                                     nlohmann::json::input_format_t::json, /*strict=*/false)) {
      const std::string_view rest = trim({at_, end_});
      if (rest.empty()) return JsonDocuments{std::move(documents_), std::nullopt};
      at_ = rest.data();
      if (rest.starts_with('{')) continue;
      ++at_;
      const char* cause = rest.starts_with(',') ? "a trailing comma follows the object; delete it"
                                                : "text follows the closing bracket; delete it";
      return JsonDocuments{{}, Slip{line(), cause}};
    }
    if (!limit_error_.empty()) return bad_input(fmt::format("{}:{}: {}", name, line(), limit_error_));
    return JsonDocuments{{}, std::move(stop_)};
  }

  bool null() { return add_scalar(TreeNode::Kind::kNull, ""); }
  bool boolean(bool value) { return add_scalar(TreeNode::Kind::kBare, value ? "true" : "false"); }
  bool number_integer(std::int64_t value) { return add_scalar(TreeNode::Kind::kBare, std::to_string(value)); }
  bool number_unsigned(std::uint64_t value) { return add_scalar(TreeNode::Kind::kBare, std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) { return add_scalar(TreeNode::Kind::kBare, text); }
  bool string(const std::string& text) { return add_scalar(TreeNode::Kind::kQuoted, text); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(TreeNode::Kind::kMap); }
  bool start_array(std::size_t /*size*/) { return open(TreeNode::Kind::kList); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(const std::string& text) {
    TreeNode& entry = open_.back()->children.emplace_back();
    entry.key = text;
    entry.line = line();
    return count_against_limits();
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const std::exception& error) {
    // Only the cause is kept from the library's message, since its line numbers restart with each document.
    std::string_view cause = error.what();
    if (const std::size_t dash = cause.find(" - "); dash != std::string_view::npos) cause.remove_prefix(dash + 3);
    cause = cause.substr(0, std::min<std::size_t>(cause.find("; last read"), 120));
    stop_ = Slip{line(), printable(cause) + "; check the quotes, the commas and the brackets"};
    return false;
  }

 private:
  // The last character read is not counted: the parser looks one past a number, and that may be a newline.
  int line() {
    if (counted_ + 1 < at_) {
      line_ += static_cast<int>(std::count(counted_, at_ - 1, '\n'));
      counted_ = at_ - 1;
    }
    return line_;
  }

  bool count_against_limits() {
    if (open_.size() > limits_.depth) limit_error_ = limits_.too_deep();
    if (++values_ > limits_.values) limit_error_ = limits_.too_many_values();
    if ((open_.empty() ? documents_ : open_.back()->children).size() > YamlLimits::kEntries)
      limit_error_ = YamlLimits::too_many_entries();
    return limit_error_.empty();
  }

  TreeNode& place(TreeNode::Kind kind) {
    const bool has_key = !open_.empty() && open_.back()->is_map();
    std::vector<TreeNode>& siblings = open_.empty() ? documents_ : open_.back()->children;
    if (!has_key) siblings.emplace_back().line = line();
    siblings.back().kind = kind;
    return siblings.back();
  }

  bool add_scalar(TreeNode::Kind kind, std::string_view text) {
    place(kind).text = text;
    return count_against_limits();
  }

  bool open(TreeNode::Kind kind) {
    if (!count_against_limits()) return false;
    open_.push_back(&place(kind));
    return true;
  }

  bool close() {
    TreeNode& node = *open_.back();
    open_.pop_back();
    if (node.is_map()) keep_later_of_equal_keys(node.children);
    if (keeps_ != nullptr && !node.key.empty() && !keeps_(node)) node.children = std::vector<TreeNode>();
    node.children.shrink_to_fit();
    return true;
  }

  const char* at_;
  const char* counted_;
  const char* end_;
  int line_ = 1;
  YamlLimits limits_;
  KeepsChildren keeps_;
  std::size_t values_ = 0;
  std::string limit_error_;
  std::optional<Slip> stop_;
  std::vector<TreeNode*> open_;  // these stay valid, because only the innermost gains children
  std::vector<TreeNode> documents_;
};

}  // namespace

Result<JsonDocuments> read_json_documents(std::string_view text, const std::string& name, const YamlLimits& limits,
                                          KeepsChildren keeps) {
  return JsonTreeBuilder(text, limits, keeps).read(name);
}

std::string decode_surrogate_pairs(std::string_view text) {
  constexpr std::size_t kPairLength = 12;
  std::string decoded;
  decoded.reserve(text.size());
  while (!text.empty()) {
    std::size_t length = text.starts_with('\\') ? 2 : text.find('\\');
    nlohmann::json pair;
    if (text.starts_with("\\ud") || text.starts_with("\\uD"))
      pair = nlohmann::json::parse(fmt::format("\"{}\"", text.substr(0, kPairLength)), nullptr, false);
    if (pair.is_string() && pair.get<std::string>() >= "\U00010000") {
      decoded += pair.get<std::string>();
      length = kPairLength;
    } else {
      decoded += text.substr(0, length);
    }
    text.remove_prefix(std::min(length, text.size()));
  }
  return decoded;
}

}  // namespace coreward
