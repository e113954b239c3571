// Everything that mapctl prints: lines, tables, JSON, messages, the progress line, and the text and
// JSON forms of values that several commands print. If standard output is a closed pipe, SIGPIPE
// ends the program quietly. Any other write error ends it with a message and status 1.
#pragma once

#include <concepts>
#include <functional>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "core/fabric/ids.h"
#include "core/fabric/map.h"
#include "core/verify/balance.h"
#include "core/verify/report.h"
#include "fmt/format.h"

// A time is RFC 3339 in UTC. The zero time is null.
template <>
struct nlohmann::adl_serializer<mapperd::Time> {
  static void to_json(json& out, mapperd::Time time);
};

// An empty optional is null.
template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) {
    out = value ? json(*value) : json();
  }
};

namespace mapperd {

// An enum is the text of its ToString(). For example, a GUID is "0x0002c90300080e85".
template <typename Enum>
std::enable_if_t<std::is_enum_v<Enum>> to_json(nlohmann::json& out, Enum value) {
  out = ToString(value);
}
// These are numbers. A LID that is not assigned is null.
inline void to_json(nlohmann::json& out, Epoch epoch) { out = Raw(epoch); }
inline void to_json(nlohmann::json& out, PortNum port) { out = Raw(port); }
void to_json(nlohmann::json& out, Lid lid);

// The JSON of each of these types is an object with the listed members.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Balance, random, shift)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Disturbance, broken, moved, excess)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FabricCounts, switches, adapters, links)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Pairs, connected, unreachable, unknown)

}  // namespace mapperd

// Returns an object with the listed members or getters of `value`, each under its own name. For
// example, JSON_OF(port, lid, lmc) is {{"lid", port.lid}, {"lmc", port.lmc}}. Scripts read these
// keys, so a member that is renamed needs its old key written out.
#define JSON_OF(value, ...) \
  []<class T>(const T& of) { return Json{NLOHMANN_JSON_PASTE(JSON_MEMBER, __VA_ARGS__)}; }(value)
#define JSON_MEMBER(name) {#name, std::invoke(&T::name, of)},

namespace mapperd::mapctl {

using Json = nlohmann::json;

// Returns an array of `describe(context..., item)` for each item. For example,
// ArrayOf(hosts, HostJson, fabric) calls HostJson(fabric, host).
template <typename Describe = std::identity>
Json ArrayOf(const auto& items, Describe describe = {}, const auto&... context) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(describe(context..., item));
  return array;
}

// Returns `object` with the members of `more` added.
Json With(Json object, const Json& more);

// Returns one line, with its newline. Scripts may rely on these properties:
//   - Keys are sorted.
//   - A whole number has no fraction: 200, never 200.0.
//   - Strings may hold any bytes. Those that are not printable UTF-8 become text such as \xff.
//   - "<", ">" and Unicode's line separators appear only as \u escapes.
std::string FormatJson(Json json);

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

  // In a table with headings, a column with a number or a Figure is aligned right.
  explicit TextTable(std::initializer_list<std::string_view> headings = {});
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

  bool has_head_;
  std::vector<std::vector<Cell>> rows_;
};

// Returns `describe(item)` for each item, with `separator` between them.
std::string Join(const auto& items, std::string_view separator, auto describe) {
  return fmt::format("{}", fmt::join(items | std::views::transform(describe), separator));
}

inline Time TimeOf(std::int64_t unix_ms) { return Time(std::chrono::milliseconds(unix_ms)); }
std::string LocalTime(Time time);  // "2026-03-01 14:07:09", or "never".

Json ToJson(const Fabric& fabric, PortId port);  // The node's "guid" and "name", and "port".
Json RateJson(const Port& port);                 // "lanes", "speed" and "gbps".
Json TextOrNull(const std::string& text);        // Null if it is empty.

std::string Text(const FabricCounts& counts);  // "54 switches, 648 adapters, 1,296 links".
std::string Text(const Disturbance& routes);   // "36 routes broken, 36 moved".
std::string Text(const Pairs& hosts);          // "56 of 56 pairs of hosts delivered".
std::string Text(const Balance& balance);      // "0.597 random, 1.000 shift".
std::string RateOf(const Port& port);          // "4x HDR, 200 Gb/s".
std::string Text(Lid lid);                     // "17", or "none".

// The two ends of a cable may report different rates. Returns the slower end of the cable in
// `port`.
const Port& SlowerEnd(const Fabric& fabric, PortId port);

}  // namespace mapperd::mapctl
