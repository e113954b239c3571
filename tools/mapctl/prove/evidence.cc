#include "tools/mapctl/prove/evidence.h"

#include <iomanip>
#include <sstream>
#include <type_traits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "fmt/core.h"

namespace mapperd::prove {
namespace {

constexpr std::string_view kVersion = "evidence-1";

// Passes the fields of `value` to a Writer or a Reader. Hosts may run different releases, so any
// change to these lists needs a new kVersion.
template <typename Archive, typename T>
void Fields(Archive& archive, T& value) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Bytes>) {
    for (auto& count : value.counts) archive(count);
  } else if constexpr (std::is_same_v<Plain, CounterSpan>) {
    archive(value.first, value.last);
  } else if constexpr (std::is_same_v<Plain, PortUse>) {
    archive(value.is_soft, value.sent, value.ip_bytes, value.ip_packets, value.ours, value.others);
  } else if constexpr (std::is_same_v<Plain, InterfaceUse>) {
    archive(value.network, value.sent);
  } else if constexpr (std::is_same_v<Plain, Evidence>) {
    archive(value.host, value.rank, value.ranks, value.began_late, value.own, value.own_before,
            value.shared, value.shared_before, value.ports, value.interfaces, value.notes,
            value.gaps);
  } else {
    archive(value.first, value.second);
  }
}

struct Writer {
  void operator()(const auto&... values) { (Put(values), ...); }

  template <typename T>
  void Put(const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      out << std::quoted(value) << ' ';
    } else if constexpr (std::is_scalar_v<T>) {
      out << static_cast<std::uint64_t>(value) << ' ';
    } else if constexpr (requires { typename T::key_type; }) {
      Put(value.size());
      for (const auto& item : value) Put(item);
    } else {
      Fields(*this, value);
    }
  }

  std::ostringstream out;
};

struct Reader {
  void operator()(auto&... values) { (Get(values), ...); }

  template <typename T>
  void Get(T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      in >> std::quoted(value);
    } else if constexpr (std::is_scalar_v<T>) {
      std::uint64_t number = 0;
      in >> number;
      if (std::is_same_v<T, Network> && number >= kNetworks.size()) in.setstate(std::ios::failbit);
      value = static_cast<T>(number);
    } else if constexpr (requires { typename T::mapped_type; }) {
      GetItems<std::pair<typename T::key_type, typename T::mapped_type>>(value);
    } else if constexpr (requires { typename T::key_type; }) {
      GetItems<typename T::key_type>(value);
    } else {
      Fields(*this, value);
    }
  }

  template <typename Item>
  void GetItems(auto& items) {
    std::size_t count = 0;
    for (Get(count); count > 0 && in; --count) {
      Item item{};
      Get(item);
      items.insert(std::move(item));
    }
  }

  std::istringstream in;
};

// srun cuts lines at 1024 bytes.
constexpr std::size_t kBytesPerFrame = 600;
constexpr std::size_t kMaxFrameBytes = 1024;

// The start of every frame. Its first byte is ASCII's record separator, so ordinary text is never
// held back.
std::string Mark(std::string_view token) { return fmt::format("\036mapctl-proof {} ", token); }

// Whether `text` is a launcher's label for a line: "3: " from srun, "[3] " from Hydra,
// "[1,3]<stderr>:" from Open MPI.
bool IsLabel(std::string_view text) {
  if (text.ends_with("<stderr>:") || text.ends_with("<stderr>: ")) return true;
  if (text.starts_with('[') && text.ends_with("] ")) {
    text.remove_prefix(1);
  } else if (!text.ends_with(": ")) {
    return false;
  }
  text.remove_suffix(2);
  return !text.empty() && text.find_first_not_of(" 0123456789") == std::string_view::npos;
}

}  // namespace

Bytes& Bytes::operator+=(const Bytes& more) {
  for (const Network network : kNetworks) (*this)[network] += more[network];
  return *this;
}

std::string Encode(const Evidence& evidence) {
  Writer write;
  write(std::string(kVersion), evidence);
  return write.out.str() + "end";
}

absl::StatusOr<Evidence> Decode(std::string_view text) {
  Reader read{std::istringstream(std::string(text))};
  std::string version;
  read(version);
  if (version != kVersion) return absl::DataLossError("a report is from another release of mapctl");
  Evidence evidence;
  std::string end;
  read(evidence, end);
  if (end != "end" || (evidence.ranks != 0 && evidence.rank >= evidence.ranks)) {
    return absl::DataLossError("a report was damaged on its way");
  }
  return evidence;
}

std::vector<std::string> Frames(std::string_view token, std::string_view sender,
                                std::string_view report) {
  std::vector<std::string> frames;
  for (std::size_t at = 0; at < report.size(); at += kBytesPerFrame) {
    frames.push_back(fmt::format("{}{} {} {} {}\n", Mark(token), sender, at,
                                 absl::Base64Escape(std::string(report.substr(at, kBytesPerFrame))),
                                 at + kBytesPerFrame < report.size() ? "more" : "last"));
  }
  return frames;
}

FrameExtractor::FrameExtractor(std::string_view token) : mark_(Mark(token)) {}

bool FrameExtractor::Take(std::string_view frame) {
  const std::vector<std::string> words =
      absl::StrSplit(absl::StripAsciiWhitespace(std::string(frame)), ' ');
  std::string piece;
  if (words.size() != 4 || !absl::Base64Unescape(words[2], &piece)) return false;
  std::string& report = partial_[words[0]];
  if (words[1] != std::to_string(report.size())) return true;  // An earlier piece was lost.
  report += piece;
  if (words[3] == "last") reports_.push_back(std::move(partial_.extract(words[0]).mapped()));
  return true;
}

std::size_t FrameExtractor::LabelAtEnd(std::string_view text) const {
  const std::size_t line = text.rfind('\n') + 1;
  return (line > 0 || at_line_start_) && IsLabel(text.substr(line)) ? text.size() - line : 0;
}

std::string FrameExtractor::Feed(std::string_view bytes) {
  const std::string text = std::exchange(held_, "").append(bytes);
  std::string passed;
  std::string_view rest = text;
  while (!rest.empty()) {
    const std::size_t start = std::min(rest.find(mark_.front()), rest.size());
    passed += rest.substr(0, start);
    rest.remove_prefix(start);
    const std::size_t end = rest.find('\n');
    const bool is_marked = rest.starts_with(mark_);
    if (end == std::string_view::npos && rest.size() < kMaxFrameBytes &&
        (is_marked || mark_.starts_with(rest))) {
      break;
    }
    if (is_marked && end < kMaxFrameBytes && Take(rest.substr(mark_.size(), end - mark_.size()))) {
      passed.resize(passed.size() - LabelAtEnd(passed));
      rest.remove_prefix(end + 1);
    } else {
      passed += rest.front();
      rest.remove_prefix(1);
    }
  }
  const std::size_t label = passed.size() - LabelAtEnd(passed);
  held_ = passed.substr(label).append(rest);
  passed.resize(label);
  if (!passed.empty()) at_line_start_ = passed.back() == '\n';
  return passed;
}

std::string FrameExtractor::Pause() {
  return held_.find(mark_.front()) == std::string::npos ? End() : "";
}

std::string FrameExtractor::End() {
  if (!held_.empty()) at_line_start_ = false;
  return std::exchange(held_, "");
}

}  // namespace mapperd::prove
