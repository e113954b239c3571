// Everything that mapctl prints: lines, tables, JSON, messages and the progress line. If standard
// output is a closed pipe, SIGPIPE ends the program quietly. Any other write error ends it with a
// message and status 1.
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

// Styles show only on a terminal, and not with NO_COLOR or TERM=dumb. So text must never depend on
// its style for its meaning.
enum class Style : std::uint8_t { kPlain, kGood, kWarning, kBad, kStrong, kFaint };

// A piece of a line, or a table's cell. The text may hold any bytes, since it is escaped on output.
struct Styled {
  Styled(Style its_style, std::string_view its_text) : style(its_style), text(its_text) {}
  template <std::convertible_to<std::string_view> Text>
  Styled(const Text& plain) : text(plain) {}  // NOLINT(google-explicit-constructor)

  Style style = Style::kPlain;
  std::string text;
};

void PrintRaw(std::string_view text);  // Writes `text` unescaped, and flushes.
void PrintJson(Json json);

// Prints one line. Control characters are escaped, so no name can send commands to a terminal.
void PrintLine(std::string_view line = "");
template <typename First, typename... Rest>
void PrintLine(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest) {
  PrintLine(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
}
// As PrintLine, with styles: PrintStyled({{Style::kBad, "Lost"}, ": ", name}).
void PrintStyled(std::initializer_list<Styled> pieces);

// Prints "mapctl: MESSAGE" on standard error, escaped as by PrintLine.
void Remark(std::string_view message);
template <typename First, typename... Rest>
void Remark(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest) {
  Remark(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...));
}

// While a Progress exists, one line on standard error says what mapctl is doing. The line shows
// only on a terminal, and only once the work has lasted half a second. It is erased before any
// other output. Progress objects nest, and the innermost shows. Create them on the main thread
// only, and do not fork while one exists, since a thread draws the line.
class Progress {
 public:
  [[nodiscard]] explicit Progress(std::string_view doing);  // "routing 11,664 hosts".
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
};

// Rows of cells, aligned by the width that they take on a terminal. A cell is a Styled, a Figure or
// whatever fmt can format, and may hold any bytes.
class TextTable {
 public:
  // Text that stands for a number, such as "none" or "1.25".
  struct Figure {
    Styled shown;
  };

  // Adds the heading row. In a table with headings, a column with a number or a Figure is aligned
  // right.
  void Head(std::initializer_list<std::string_view> names);
  template <typename... Cells>
  void Add(const Cells&... cells) {
    AddRow({CellOf(cells)...});
  }
  std::string Text() const { return Layout(false); }  // Without styles.
  void Print() const;

 private:
  struct Cell {
    Styled shown;
    bool is_figure = false;
  };

  static Cell CellOf(const Styled& cell) { return {cell}; }
  static Cell CellOf(const Figure& cell) { return {cell.shown, true}; }
  template <typename T>
  static Cell CellOf(const T& cell) {
    return {fmt::format("{}", cell), std::is_arithmetic_v<T>};
  }
  void AddRow(std::vector<Cell> cells);
  std::string Layout(bool with_styles) const;

  bool has_head_ = false;
  std::vector<std::vector<Cell>> rows_;
};

std::string LocalTime(Time time);  // "2026-03-01 14:07:09", or "never".

}  // namespace mapperd::mapctl
