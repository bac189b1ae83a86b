#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topology/base/text.h"

namespace coreward {

enum class Colour { kPlain = 0, kBold = 1, kDim = 2, kRed = 31, kGreen = 32, kYellow = 33, kMagenta = 35 };

// Adds colour only if standard output is a terminal and NO_COLOR is not set.
std::string painted(std::string_view text, Colour colour);

// Columns, each as wide as its widest cell.
class Table {
 public:
  struct Cell {
    Cell(std::string content, Colour paint = Colour::kPlain) : text(std::move(content)), colour(paint) {}
    Cell(const char* content, Colour paint = Colour::kPlain) : text(content), colour(paint) {}

    std::string text;
    Colour colour;
  };

  void row(std::vector<Cell> cells) { rows_.push_back(std::move(cells)); }
  // A line that belongs to no column.
  void line(std::string text, Colour colour = Colour::kPlain) { row({{std::move(text), colour}}); }
  std::string str() const;

 private:
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace coreward
