// Carries reports inside a stream of other text, such as a job's standard error. Pure.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace mapperd::prove {

// The lines that carry `report`, each short enough for a launcher to pass on whole. `token` keeps
// one proof's lines from another's, and `sender` one report's. Both are letters and digits.
std::vector<std::string> Frames(std::string_view token, std::string_view sender,
                                std::string_view report);

// Takes the frames with one token out of a stream, however it is cut into pieces.
class Sieve {
 public:
  explicit Sieve(std::string_view token);

  // Returns the other text, unchanged. It holds back only what may be the start of a frame, or the
  // label that a launcher puts before one, such as "[3] ".
  [[nodiscard]] std::string Feed(std::string_view bytes);
  // Returns a label that is held back, for when the stream pauses.
  [[nodiscard]] std::string Pause();
  // Returns all that is held back.
  [[nodiscard]] std::string End();

  bool at_line_start() const {
    return at_line_start_;
  }  // Of what has been returned.
     // Those that are whole so far.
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
