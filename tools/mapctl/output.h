// What mapctl writes. If standard output is a closed pipe the program ends quietly, by SIGPIPE; any
// other failure to write it ends the program with a message and status 1.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "core/fabric/ids.h"
#include "fmt/core.h"
#include "tools/mapctl/json.h"

namespace mapperd::mapctl {

// A tone shows only on a terminal, and not with NO_COLOR or TERM=dumb, so the words must say it
// all.
enum class Tone : std::uint8_t { kPlain, kGood, kWarning, kBad, kStrong, kFaint };

// A piece of a line, or a cell. The text may hold any bytes: it is escaped before it gets its tone.
struct Toned {
  Toned(Tone its_tone, std::string_view its_text) : tone(its_tone), text(its_text) {}
  template <std::convertible_to<std::string_view> Text>
  Toned(const Text& plain) : text(plain) {}  // NOLINT(google-explicit-constructor)

  Tone tone = Tone::kPlain;
  std::string text;
};

void PrintRaw(std::string_view text);  // As it is, and flushed.
void PrintJson(Json json);

// One line, in which nothing can steer a terminal.
void PrintLine(std::string_view line = "");
template <typename First, typename... Rest>
void PrintLine(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest) {
  PrintLine(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
}
// Likewise: PrintToned({{Tone::kBad, "Lost"}, ": ", name}).
void PrintToned(std::initializer_list<Toned> pieces);

// "mapctl: MESSAGE" on standard error, likewise made safe.
void Remark(std::string_view message);

// While it lives, says what is going on, in one line on standard error that goes before any other
// output. It shows only on a terminal, and only once the work has lasted a moment. They nest, and
// the innermost shows. It runs a thread, so do not fork meanwhile.
class Progress {
 public:
  [[nodiscard]] explicit Progress(std::string_view doing);  // "routing 11,664 hosts".
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
};

// Rows of cells, aligned by the width that they take on a terminal. A cell is a Toned, a Figure or
// whatever fmt can format, and may hold any bytes.
class TextTable {
 public:
  // Text that stands for a number, such as "none" or "1.25".
  struct Figure {
    Toned shown;
  };

  // Names the columns. Those that then hold a number or a Figure are aligned right.
  void Head(std::initializer_list<std::string_view> names);
  template <typename... Cells>
  void Add(const Cells&... cells) {
    AddRow({CellOf(cells)...});
  }
  std::string Text() const { return Layout(false); }  // Without tones.
  void Print() const;

 private:
  struct Cell {
    Toned shown;
    bool is_figure = false;
  };

  static Cell CellOf(const Toned& cell) { return {cell}; }
  static Cell CellOf(const Figure& cell) { return {cell.shown, true}; }
  template <typename T>
  static Cell CellOf(const T& cell) {
    return {fmt::format("{}", cell), std::is_arithmetic_v<T>};
  }
  void AddRow(std::vector<Cell> cells);
  std::string Layout(bool with_tones) const;

  bool has_head_ = false;
  std::vector<std::vector<Cell>> rows_;
};

std::string LocalTime(Time time);  // "2026-03-01 14:07:09", or "never".

}  // namespace mapperd::mapctl
