#include "mapperd/status/status_registry.h"

#include "common/base/log.h"

namespace mapperd {

void StatusRegistry::Listen(std::function<void(const DaemonStatus&)> listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
  if (listener_) listener_(condition_);
}

void StatusRegistry::SetProblems(Topic topic, std::vector<std::string> texts) {
  Post(problems_, condition_.problems, topic, std::move(texts));
}

void StatusRegistry::SetProblem(Topic topic, const absl::Status& status) {
  SetProblems(
      topic, status.ok() ? std::vector<std::string>() : std::vector{std::string(status.message())});
}

void StatusRegistry::SetNotes(Topic topic, std::vector<std::string> texts) {
  Post(notes_, condition_.notes, topic, std::move(texts));
}

void StatusRegistry::Post(Texts& texts, std::vector<std::string>& shown, Topic topic,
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

void StatusRegistry::Update(const std::function<void(DaemonStatus&)>& change) {
  const std::lock_guard lock(mutex_);
  const DaemonStatus before = condition_;
  change(condition_);
  if (listener_ && condition_ != before) listener_(condition_);
}

DaemonStatus StatusRegistry::Read() const {
  const std::lock_guard lock(mutex_);
  return condition_;
}

}  // namespace mapperd
