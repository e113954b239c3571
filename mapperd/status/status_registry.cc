#include "mapperd/status/status_registry.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace mapperd {
namespace {

// Bounds the memory that a blocked stderr costs. Further lines are dropped, but the status still
// shows their problems and notes.
constexpr std::size_t kMaxUnloggedLines = 10'000;

std::string_view MessageOf(const Problem& problem) { return problem.message; }
std::string_view MessageOf(const std::string& note) { return note; }

}  // namespace

StatusRegistry::~StatusRegistry() {
  log_writer_.reset();
  WriteLog();
}

void StatusRegistry::Listen(Listener listener) {
  const MutexLock listener_lock(listener_mutex_);
  listener_ = std::move(listener);
  DaemonStatus current;
  {
    const MutexLock lock(mutex_);
    undelivered_.clear();  // `current` includes these changes.
    current = status_;
  }
  if (listener_) listener_(current);
}

void StatusRegistry::SetProblems(Topic topic, std::vector<Problem> problems) {
  Post([&] {
    mutex_.AssumeHeld();
    return Replace(status_.problems, problems_, topic, std::move(problems), Severity::kError);
  });
}

void StatusRegistry::SetProblem(Topic topic, ProblemKind kind, const absl::Status& error) {
  std::vector<Problem> problems;
  if (!error.ok()) problems.emplace_back(kind, std::string(error.message()));
  SetProblems(topic, std::move(problems));
}

void StatusRegistry::SetNotes(Topic topic, std::vector<std::string> notes) {
  Post([&] {
    mutex_.AssumeHeld();
    return Replace(status_.notes, notes_, topic, std::move(notes), Severity::kInfo);
  });
}

void StatusRegistry::Update(const std::function<void(DaemonStatus&)>& change) {
  Post([&] {
    mutex_.AssumeHeld();
    const DaemonStatus before = status_;
    change(status_);
    return status_ != before;
  });
}

DaemonStatus StatusRegistry::Read() const {
  const MutexLock lock(mutex_);
  return status_;
}

template <typename Item>
bool StatusRegistry::Replace(std::vector<Item>& shown, std::map<Topic, std::vector<Item>>& by_topic,
                             Topic topic, std::vector<Item> items, Severity severity) {
  std::vector<Item>& posted = by_topic[topic];
  if (posted == items) return false;
  for (const Item& item : items) {
    const auto is_same = [&](const Item& old) { return MessageOf(old) == MessageOf(item); };
    if (topic == Topic::kCoordinator || std::ranges::any_of(posted, is_same)) continue;
    if (unlogged_.size() < kMaxUnloggedLines) unlogged_.emplace_back(severity, MessageOf(item));
    // If the queue is full, the task that waits in it writes this line too.
    std::ignore = log_writer_->Add([this] { WriteLog(); });
  }
  posted = std::move(items);
  shown.clear();
  for (const auto& [unused, some] : by_topic) shown.insert(shown.end(), some.begin(), some.end());
  return true;
}

void StatusRegistry::Post(const std::function<bool()>& change) {
  {
    const MutexLock lock(mutex_);
    if (!change()) return;
    undelivered_.push_back(status_);
  }
  // Threads may get this lock in another order than they made their changes, so each delivers the
  // oldest changes first, whoever made them.
  const MutexLock listener_lock(listener_mutex_);
  std::vector<DaemonStatus> changes;
  {
    const MutexLock lock(mutex_);
    changes.swap(undelivered_);
  }
  for (const DaemonStatus& next : changes) {
    if (listener_) listener_(next);
  }
}

void StatusRegistry::WriteLog() {
  std::vector<std::pair<Severity, std::string>> lines;
  {
    const MutexLock lock(mutex_);
    lines.swap(unlogged_);
  }
  for (const auto& [severity, text] : lines) Log(severity, text);
}

}  // namespace mapperd
