// Builds a file in the format of map_layout.h from its sections. Equal inputs give equal bytes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/mapfile/reader/map_layout.h"
#include "core/fabric/fabric.h"

namespace mapperd::layout {

// Records are not copied until Finish(), so they must stay alive until then.
class ImageBuilder {
 public:
  template <typename Records>
  void Add(Kind kind, const Records& records) {
    Add({.kind = kind, .stride = sizeof(records[0])}, {BytesOf(records)});
  }
  // Adds a section that is the concatenation of `pieces`. Its offset and count are computed.
  void Add(Section section, std::vector<std::string_view> pieces);
  Text AddText(std::string_view text);  // Copies `text`, escaped by Printable().

  std::string Finish() &&;

 private:
  std::vector<Section> sections_;
  std::vector<std::vector<std::string_view>> pieces_;
  std::string text_;
};

// Returns the index into kRates of the rate of a port's link.
std::uint8_t RateOf(const mapperd::Port& port);

// Returns a link's rate or MTU, given what its two ends report. The lower value holds, except that
// 0 means unknown.
template <typename Number>
Number LinkValue(Number a, Number b) {
  return a == 0 || b == 0 ? std::max(a, b) : std::min(a, b);
}

}  // namespace mapperd::layout
