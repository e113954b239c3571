#include "tools/mapctl/output.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "core/fabric/fabric.h"
#include "core/util/printable.h"
#include "fmt/format.h"

namespace mapperd::mapctl {
namespace {

using namespace std::chrono_literals;

// fmt pads by terminal columns, so the padding that it adds tells how many `text` takes.
std::size_t Columns(std::string_view text) {
  return text.size() - (fmt::formatted_size("{:{}}", text, text.size()) - text.size());
}

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool TakesEscapes(int descriptor) {
  return isatty(descriptor) == 1 && !Variable("TERM").empty() && Variable("TERM") != "dumb";
}

bool ShowsTones() { return TakesEscapes(STDOUT_FILENO) && Variable("NO_COLOR").empty(); }

std::string Painted(Tone tone, const std::string& inert) {
  constexpr std::array kCodes = {"", "32", "33", "1;31", "1", "2"};
  if (tone == Tone::kPlain || inert.empty()) return inert;
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes[Raw(tone)], inert);
}

// The line that the Progress objects share. Only the main thread may push and pop.
class ProgressLine {
 public:
  void Push(std::string doing) {
    const std::lock_guard lock(mutex_);
    doing_.push_back(std::move(doing));
    if (doing_.size() == 1 && TakesEscapes(STDERR_FILENO)) {
      painter_ = std::thread(&ProgressLine::Paint, this);
    }
  }

  void Pop() {
    auto lock = Wipe();
    doing_.pop_back();
    if (!doing_.empty() || !painter_.joinable()) return;
    lock.unlock();
    ended_.notify_one();
    painter_.join();
  }

  // The line stays away while the result is held.
  std::unique_lock<std::mutex> Wipe() {
    std::unique_lock lock(mutex_);
    if (std::exchange(shown_, false)) std::fputs("\r\x1b[K", stderr);
    return lock;
  }

 private:
  static constexpr auto kTick = 500ms;

  void Paint() {
    const auto start = std::chrono::steady_clock::now();
    std::unique_lock lock(mutex_);
    while (!ended_.wait_for(lock, kTick, [&] { return doing_.empty(); })) {
      // A job in the background would write over the shell's prompt.
      if (const pid_t front = tcgetpgrp(STDERR_FILENO); front > 0 && front != getpgrp()) continue;
      const std::string line = fmt::format("mapctl: {} ({} s)", doing_.back(),
                                           (std::chrono::steady_clock::now() - start) / 1s);
      std::fputs(fmt::format("\r{}\x1b[K", Fitted(line)).c_str(), stderr);
      shown_ = true;
    }
  }

  // A line that has wrapped cannot be wiped.
  static std::string Fitted(std::string line) {
    winsize size{};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    std::size_t end = size.ws_col > 0 ? size.ws_col - 1 : 79;
    if (end >= line.size()) return line;
    while (end > 0 && (line[end] & 0xc0) == 0x80) --end;  // Not inside a character.
    return line.substr(0, end);
  }

  std::mutex mutex_;
  std::condition_variable ended_;
  std::vector<std::string> doing_;
  bool shown_ = false;
  std::thread painter_;
};

ProgressLine& TheProgressLine() {
  static ProgressLine line;
  return line;
}

}  // namespace

void PrintRaw(std::string_view text) {
  auto wiped = TheProgressLine().Wipe();
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return;
  }
  const int cause = errno;
  wiped.unlock();
  if (cause != EPIPE) Remark(fmt::format("cannot write the output: {}", std::strerror(cause)));
  std::_Exit(1);
}

void PrintJson(Json json) { PrintRaw(FormatJson(std::move(json))); }

void PrintLine(std::string_view line) { PrintRaw(Printable(line) + '\n'); }

void PrintToned(std::initializer_list<Toned> pieces) {
  const bool with_tones = ShowsTones();
  std::string line;
  for (const auto& [tone, text] : pieces) {
    line += Painted(with_tones ? tone : Tone::kPlain, Printable(text));
  }
  PrintRaw(line + '\n');
}

void Remark(std::string_view message) {
  const auto wiped = TheProgressLine().Wipe();
  std::fputs(fmt::format("mapctl: {}\n", Printable(message)).c_str(), stderr);
}

Progress::Progress(std::string_view doing) { TheProgressLine().Push(Printable(doing)); }
Progress::~Progress() { TheProgressLine().Pop(); }

void TextTable::Head(std::initializer_list<std::string_view> names) {
  std::vector<Cell> cells;
  cells.reserve(names.size());
  for (const std::string_view name : names) cells.push_back({{Tone::kStrong, name}});
  AddRow(std::move(cells));
  has_head_ = true;
}

void TextTable::AddRow(std::vector<Cell> cells) {
  for (Cell& cell : cells) cell.shown.text = Printable(cell.shown.text);
  rows_.push_back(std::move(cells));
}

void TextTable::Print() const { PrintRaw(Layout(ShowsTones())); }

std::string TextTable::Layout(bool with_tones) const {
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
      const auto& [tone, inert] = row[i].shown;
      const std::string padding(shapes[i].width - Columns(inert), ' ');
      const std::string cell = Painted(with_tones ? tone : Tone::kPlain, inert);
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

}  // namespace mapperd::mapctl
