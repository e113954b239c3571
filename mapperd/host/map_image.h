// Turns a map into the bytes of the files of map_layout.h. Equal inputs give equal bytes.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "mapperd/fabric/map.h"
#include "mapperd/host/map_layout.h"

namespace mapperd::layout {

struct Image {
  std::string bytes;
  std::uint64_t digest = 0;
};

// Gathers sections into a file. It copies nothing until Finish(), so what it is given must last.
class ImageBuilder {
 public:
  template <typename Record>
  void Add(Kind kind, const std::vector<Record>& records) {
    static_assert(std::has_unique_object_representations_v<Record>, "padding would leak memory");
    Add({.kind = kind, .stride = sizeof(Record)},
        {{reinterpret_cast<const char*>(records.data()), records.size() * sizeof(Record)}});
  }
  // The section's offset and count are worked out from the pieces.
  void Add(Section section, std::vector<std::string_view> pieces);
  Text AddText(std::string_view text);  // Copies it, made Printable().

  Image Finish() &&;

 private:
  std::vector<Section> sections_;
  std::vector<std::vector<std::string_view>> pieces_;
  std::string text_;
};

// All that the tables file depends on. It is cheap to make and to compare, unlike the file.
struct Tables {
  explicit Tables(const Map& map);
  friend bool operator==(const Tables& a, const Tables& b);

  std::vector<Switch> switches;
  std::vector<Cable> cables;
  std::vector<Column> columns;
};

Image RootImage(Root root, std::string_view cluster);
Image HostsImage(const Map& map);
Image TablesImage(const Tables& tables);

}  // namespace mapperd::layout
