#include "tools/mapctl/output.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "common/base/mutex.h"
#include "common/base/subprocess.h"
#include "core/util/counting.h"
#include "core/util/printable.h"

void nlohmann::adl_serializer<mapperd::Time>::to_json(json& out, mapperd::Time time) {
  if (time == mapperd::Time{}) return;
  out = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(time), absl::UTCTimeZone());
}

void mapperd::to_json(nlohmann::json& out, Lid lid) {
  if (IsUnicast(lid)) out = Raw(lid);
}

namespace mapperd::mapctl {
namespace {

using namespace std::chrono_literals;

void Normalize(Json& json) {
  if (json.is_structured()) {
    for (Json& member : json) Normalize(member);
  } else if (auto* text = json.get_ptr<std::string*>()) {
    *text = Printable(*text);
  } else if (const auto* number = json.get_ptr<double*>()) {
    constexpr double kMaxExact = 1e15;  // A double holds every integer up to here.
    if (std::abs(*number) < kMaxExact && *number == std::trunc(*number))
      json = std::llround(*number);
  }
}

// The width of `text` on a terminal. fmt pads by terminal columns, so its padding reveals the
// width.
std::size_t Columns(std::string_view text) {
  return text.size() - (fmt::formatted_size("{:{}}", text, text.size()) - text.size());
}

bool TakesEscapes(int descriptor) {
  return isatty(descriptor) == 1 && !GetVariable("TERM").empty() && GetVariable("TERM") != "dumb";
}

bool ShowsStyles() { return TakesEscapes(STDOUT_FILENO) && GetVariable("NO_COLOR").empty(); }

std::string Painted(Style style, const std::string& escaped) {
  constexpr std::array kCodes = {"", "32", "33", "1;31", "1", "2"};
  if (style == Style::kPlain || escaped.empty()) return escaped;
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes[Raw(style)], escaped);
}

// The line that all Progress objects share. Only the main thread may call Push and Pop.
class ProgressLine {
 public:
  void Push(std::string doing) {
    const MutexLock lock(mutex_);
    doing_.push_back(std::move(doing));
    if (doing_.size() == 1 && TakesEscapes(STDERR_FILENO)) {
      painter_ = std::thread(&ProgressLine::Paint, this);
    }
  }

  void Pop() {
    {
      const MutexLock lock(mutex_);
      Erase();
      doing_.pop_back();
      if (!doing_.empty() || !painter_.joinable()) return;
    }
    ended_.notify_one();
    painter_.join();
  }

  // Erases the line, and writes `text` to `stream`. Returns 0, or the errno of a failure.
  int Write(std::FILE* stream, std::string_view text) {
    const MutexLock lock(mutex_);
    Erase();
    const bool ok = std::fwrite(text.data(), 1, text.size(), stream) == text.size();
    return ok && std::fflush(stream) == 0 ? 0 : errno;
  }

 private:
  void Erase() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (std::exchange(shown_, false)) std::fputs("\r\x1b[K", stderr);
  }

  void Paint() {
    const auto start = std::chrono::steady_clock::now();
    const MutexLock lock(mutex_);
    while (!doing_.empty()) {
      if (ended_.wait_for(mutex_, 500ms) != std::cv_status::timeout || doing_.empty()) continue;
      // A job in the background would write over the shell's prompt.
      if (const pid_t front = tcgetpgrp(STDERR_FILENO); front > 0 && front != getpgrp()) continue;
      const std::string line = fmt::format("mapctl: {} ({} s)", doing_.back(),
                                           (std::chrono::steady_clock::now() - start) / 1s);
      std::fputs(fmt::format("\r{}\x1b[K", Fitted(line)).c_str(), stderr);
      shown_ = true;
    }
  }

  // Cuts `line` to the terminal's width, because a line that has wrapped cannot be erased.
  static std::string Fitted(std::string line) {
    winsize size{};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    std::size_t end = size.ws_col > 0 ? size.ws_col - 1 : 79;
    if (end >= line.size()) return line;
    while (end > 0 && (line[end] & 0xc0) == 0x80) --end;  // Not inside a character.
    return line.substr(0, end);
  }

  Mutex mutex_;
  std::condition_variable_any ended_;
  std::vector<std::string> doing_ ABSL_GUARDED_BY(mutex_);
  bool shown_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread painter_;
};

ProgressLine& TheProgressLine() {
  static ProgressLine line;
  return line;
}

}  // namespace

Json With(Json object, const Json& more) {
  object.update(more);
  return object;
}

std::string FormatJson(Json json) {
  Normalize(json);
  // Only a key can still be invalid UTF-8, and that must not throw.
  const std::string line = json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  return absl::StrReplaceAll(
      line, {{"<", "\\u003c"}, {">", "\\u003e"}, {"\u2028", "\\u2028"}, {"\u2029", "\\u2029"}});
}

void PrintRaw(std::string_view text) {
  const int cause = TheProgressLine().Write(stdout, text);
  if (cause == 0) return;
  if (cause != EPIPE) Remark("cannot write the output: {}", std::strerror(cause));
  std::_Exit(1);
}

void PrintJson(Json json) { PrintRaw(FormatJson(std::move(json))); }

void PrintLine(std::string_view line) { PrintRaw(Printable(line) + '\n'); }

void PrintStyled(std::initializer_list<Styled> pieces) {
  const bool with_styles = ShowsStyles();
  std::string line;
  for (const auto& [style, text] : pieces) {
    line += Painted(with_styles ? style : Style::kPlain, Printable(text));
  }
  PrintRaw(line + '\n');
}

void Remark(std::string_view message) {
  TheProgressLine().Write(stderr, fmt::format("mapctl: {}\n", Printable(message)));
}

Progress::Progress(std::string_view doing) { TheProgressLine().Push(Printable(doing)); }
Progress::~Progress() { TheProgressLine().Pop(); }

TextTable::TextTable(std::initializer_list<std::string_view> headings)
    : has_head_(headings.size() > 0) {
  if (has_head_) rows_.emplace_back();
  for (const std::string_view name : headings) rows_[0].push_back({{Style::kStrong, name}});
}

void TextTable::AddRow(std::vector<Cell> cells) {
  for (Cell& cell : cells) cell.shown.text = Printable(cell.shown.text);
  rows_.push_back(std::move(cells));
}

void TextTable::Print() const { PrintRaw(Layout(ShowsStyles())); }

std::string TextTable::Layout(bool with_styles) const {
  struct Shape {
    std::size_t width = 0;
    bool right = false;
  };
  std::vector<Shape> shapes;
  for (const auto& row : rows_) {
    shapes.resize(std::max(shapes.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      shapes[i].width = std::max(shapes[i].width, Columns(row[i].shown.text));
      shapes[i].right |= has_head_ && row[i].is_figure;
    }
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const auto& [style, escaped] = row[i].shown;
      const std::string padding(shapes[i].width - Columns(escaped), ' ');
      const std::string cell = Painted(with_styles ? style : Style::kPlain, escaped);
      line += (shapes[i].right ? padding + cell : cell + padding) + "  ";
    }
    absl::StripTrailingAsciiWhitespace(&line);
    text += line + '\n';
  }
  return text;
}

std::string LocalTime(Time time) {
  if (time == Time{}) return "never";
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromChrono(time), absl::LocalTimeZone());
}

Json ToJson(const Fabric& fabric, PortId port) {
  return {{"guid", port.node}, {"name", DisplayName(fabric, port.node)}, {"port", port.port}};
}

Json RateJson(const Port& port) {
  return {{"lanes", port.lanes}, {"speed", port.speed}, {"gbps", MegabitsPerSecond(port) / 1000.0}};
}

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string Text(const FabricCounts& counts) {
  return fmt::format("{}, {}, {}", Pluralize(counts.switches, "switch", "switches"),
                     Pluralize(counts.adapters, "adapter"), Pluralize(counts.links, "link"));
}

std::string Text(const Disturbance& routes) {
  return fmt::format("{} broken, {} moved", Pluralize(routes.broken, "route"),
                     WithCommas(routes.moved));
}

std::string Text(const Pairs& hosts) {
  return fmt::format("{} of {} pairs of hosts delivered{}",
                     WithCommas(hosts.connected - hosts.unreachable - hosts.unknown),
                     WithCommas(hosts.connected),
                     hosts.unknown > 0 ? ", " + WithCommas(hosts.unknown) + " unknown" : "");
}

std::string Text(const Balance& balance) {
  return fmt::format("{:.3f} random, {:.3f} shift", balance.random, balance.shift);
}

std::string RateOf(const Port& port) {
  const std::uint32_t rate = MegabitsPerSecond(port);
  if (rate == 0) return "unknown";
  return fmt::format("{}x {}, {:.4g} Gb/s", port.lanes, ToString(port.speed),
                     std::round(rate / 100.0) / 10);
}

std::string Text(Lid lid) { return IsUnicast(lid) ? std::to_string(Raw(lid)) : "none"; }

const Port& SlowerEnd(const Fabric& fabric, PortId port) {
  const Port& near = *fabric.Find(port);
  const Port& far = *fabric.Find(*near.peer);
  const std::uint32_t here = MegabitsPerSecond(near);
  const std::uint32_t there = MegabitsPerSecond(far);
  return there != 0 && (here == 0 || there < here) ? far : near;
}

}  // namespace mapperd::mapctl
