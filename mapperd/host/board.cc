#include "mapperd/host/board.h"

#include "mapperd/host/log.h"

namespace mapperd {

void Board::Listen(std::function<void(const Condition&)> listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
  if (listener_) listener_(condition_);
}

void Board::SetProblems(Topic topic, std::vector<std::string> texts) {
  Post(problems_, condition_.problems, topic, std::move(texts));
}

void Board::SetProblem(Topic topic, const absl::Status& status) {
  SetProblems(
      topic, status.ok() ? std::vector<std::string>() : std::vector{std::string(status.message())});
}

void Board::SetNotes(Topic topic, std::vector<std::string> texts) {
  Post(notes_, condition_.notes, topic, std::move(texts));
}

void Board::Post(Texts& texts, std::vector<std::string>& shown, Topic topic,
                 std::vector<std::string> posted) {
  const std::lock_guard lock(mutex_);
  if (texts[topic] == posted) return;
  for (const std::string& text : posted) {
    if (topic == Topic::kCoordinator || std::ranges::count(texts[topic], text) > 0) continue;
    Log(&texts == &problems_ ? Severity::kError : Severity::kInfo, text);
  }
  texts[topic] = std::move(posted);
  shown.clear();
  for (const auto& [unused, lines] : texts) shown.insert(shown.end(), lines.begin(), lines.end());
  if (listener_) listener_(condition_);
}

void Board::Update(const std::function<void(Condition&)>& change) {
  const std::lock_guard lock(mutex_);
  const Condition before = condition_;
  change(condition_);
  if (listener_ && condition_ != before) listener_(condition_);
}

Condition Board::Read() const {
  const std::lock_guard lock(mutex_);
  return condition_;
}

}  // namespace mapperd
