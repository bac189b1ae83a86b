#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace coreward {

// Builds Prometheus' text format. Every name gets the prefix "coreward_".
class Exposition {
 public:
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  // Starts a metric. It is a counter if its name ends in "_total", and otherwise a gauge.
  void begin(std::string_view name, std::string_view help);
  template <class Integer>
  void sample(Labels labels, Integer value) {
    add(labels, std::to_string(value));
  }
  template <class Integer>
  void single(std::string_view name, std::string_view help, Integer value) {
    begin(name, help);
    sample({}, value);
  }
  const std::string& text() const { return text_; }

 private:
  void add(Labels labels, const std::string& value);

  std::string name_;
  std::string text_;
};

}  // namespace coreward
