// Gathers sections into a file of map_layout.h. Equal inputs give equal bytes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/mapfile/reader/map_layout.h"
#include "core/fabric/fabric.h"
#include "core/util/printable.h"

namespace mapperd::layout {

// It copies nothing until Finish(), so what it is given must last.
class ImageBuilder {
 public:
  template <typename Records>
  void Add(Kind kind, const Records& records) {
    Add({.kind = kind, .stride = sizeof(records[0])}, {BytesOf(records)});
  }
  // The section's offset and count are worked out from the pieces.
  void Add(Section section, std::vector<std::string_view> pieces);
  Text AddText(std::string_view text);  // Copies it, made Printable().

  std::string Finish() &&;

 private:
  std::vector<Section> sections_;
  std::vector<std::vector<std::string_view>> pieces_;
  std::string text_;
};

// The index into kRates of a port's link.
std::uint8_t RateOf(const mapperd::Port& port);

// Ends may disagree on a cable's rate and MTU, and the lesser holds. 0 is unknown.
template <typename Number>
Number Agreed(Number a, Number b) {
  return a == 0 || b == 0 ? std::max(a, b) : std::min(a, b);
}

}  // namespace mapperd::layout
