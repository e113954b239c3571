// Carries reports inside a stream of other text, such as a job's standard error. Pure.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace mapperd::prove {

// Splits `report` into frames: lines that are short enough for a launcher to forward whole. `token`
// identifies the run of mapctl, and `sender` the report. Both must be letters and digits.
std::vector<std::string> Frames(std::string_view token, std::string_view sender,
                                std::string_view report);

// Removes the frames that have a given token from a stream, and reassembles their reports. The
// stream may arrive in pieces of any size.
class FrameExtractor {
 public:
  explicit FrameExtractor(std::string_view token);

  // Returns the text that is not part of a frame, unchanged. It holds back only what may be the
  // start of a frame, or the label that a launcher puts before one, such as "[3] ".
  [[nodiscard]] std::string Feed(std::string_view bytes);
  // Call when the stream pauses. Returns a label that was held back, if no frame has begun after
  // it.
  [[nodiscard]] std::string Pause();
  // Call when the stream ends. Returns all that was held back.
  [[nodiscard]] std::string End();

  // Whether the text returned so far ends with a whole line.
  bool at_line_start() const { return at_line_start_; }
  // The reports that are complete so far.
  const std::vector<std::string>& reports() const { return reports_; }

 private:
  bool Take(std::string_view frame);
  std::size_t LabelAtEnd(std::string_view text) const;

  std::string mark_;
  std::string held_;
  bool at_line_start_ = true;
  std::map<std::string, std::string> partial_;  // By sender.
  std::vector<std::string> reports_;
};

}  // namespace mapperd::prove
