// mapctl history, which lists past epochs, and mapctl watch, which prints new ones as they come.
#include "common/base/clock.h"
#include "fmt/format.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

constexpr int kEpochsShown = 20;
constexpr std::chrono::seconds kUsualInstallTime{3};

Json RecordJson(const EpochRecord& record) {
  const auto step = [](const EpochRecord::Step& it) {
    return Json{{"name", it.name()}, {"ms", it.took.count() / 1000.0}};
  };
  return With(JSON_OF(record, epoch, at, cause, routes, paused, waves, blocks, asked, acknowledged,
                      silent, objections),
              {{"steps", ArrayOf(record.steps, step)}});
}

// A file holds one epoch, with no record of its cause or its steps.
absl::StatusOr<EpochRecord> RecordOfFile(const HistoryOptions& options) {
  ASSIGN_OR_RETURN(const Map map, LoadMap(options));
  return EpochRecord{
      .epoch = map.epoch, .at = map.changed_at, .cause = "read from " + options.file};
}

absl::StatusOr<std::vector<EpochRecord>> LoadHistory(const HistoryOptions& options) {
  if (options.file.empty()) {
    return Query(options, &ApiClient::GetHistory, options.count.value_or(kEpochsShown));
  }
  ASSIGN_OR_RETURN(const auto record, RecordOfFile(options));
  return std::vector{record};
}

std::string StepText(const EpochRecord::Step& step) {
  return fmt::format("{} {:.1f}", step.name(), step.took.count() / 1000.0);
}

// The epoch's cause, followed by any missing acknowledgements and objections from its round.
std::string CauseAndAnswers(const EpochRecord& record) {
  std::vector<std::string> remarks;
  if (record.acknowledged < record.asked) {
    remarks.push_back(
        fmt::format("{} of {} nodes acknowledged", record.acknowledged, record.asked));
  }
  if (!record.silent.empty()) {
    remarks.push_back(fmt::format("silent: {}", fmt::join(record.silent, ", ")));
  }
  for (const std::string& text : record.objections) remarks.push_back("objection from " + text);
  return remarks.empty() ? record.cause
                         : fmt::format("{} ({})", record.cause, fmt::join(remarks, "; "));
}

void PrintEvent(const WatchEvent& event, bool is_new_epoch, bool as_json) {
  const EpochRecord& record = event.record;
  if (as_json) return PrintJson(With(RecordJson(record), {{"installed", event.installed}}));
  const Time now = WallTime();
  if (record.epoch == Epoch{}) {
    return PrintLine("{}  {}", LocalTime(now), record.cause.empty() ? "no map yet" : record.cause);
  }
  PrintStyled(
      {fmt::format("{}  epoch {}  ", LocalTime(is_new_epoch ? record.at : now), Raw(record.epoch)),
       event.installed ? Styled(Style::kGood, "installed")
                       : Styled(Style::kWarning, "not installed"),
       is_new_epoch ? fmt::format("  {}; {}", record.cause, Text(record.routes)) : ""});
}

// Whether `epoch` is installed or superseded within the time that an installation usually takes.
bool PassesSoon(Epoch epoch) {
  const auto stays = [&](const WatchEvent& it) {
    return !it.installed && it.record.epoch <= epoch;
  };
  return Follow(std::chrono::system_clock::now() + kUsualInstallTime, stays).ok();
}

// Prints the events of `mapctl watch`. Every change is "not installed" for a moment, so the text
// form shows that state only if it lasts.
class Watcher {
 public:
  explicit Watcher(const HistoryOptions& options) : options_(options) {}

  // Returns false once --count lines are printed.
  bool Take(const WatchEvent& event) {
    const std::optional<WatchEvent> held = std::exchange(held_, std::nullopt);
    if (held && held->record.epoch != event.record.epoch && !Print(*held)) return false;
    if (!IsNew(event) && last_->installed == event.installed) return true;
    if (event.installed || options_.json || !last_ || !PassesSoon(event.record.epoch)) {
      return Print(event);
    }
    if (IsNew(event)) held_ = event;
    return true;
  }

 private:
  bool IsNew(const WatchEvent& event) const {
    return !last_ || last_->record.epoch != event.record.epoch;
  }

  bool Print(const WatchEvent& event) {
    PrintEvent(event, IsNew(event), options_.json);
    last_ = event;
    return ++printed_ != options_.count;
  }

  const HistoryOptions& options_;
  std::optional<WatchEvent> last_;  // The last event that was printed.
  std::optional<WatchEvent> held_;  // An unprinted epoch. It gets a line even if superseded.
  std::int64_t printed_ = 0;
};

}  // namespace

Result RunHistory(const HistoryOptions& options) {
  ASSIGN_OR_RETURN(const auto records, LoadHistory(options));
  TextTable table(
      {"EPOCH", "TIME", "MOVED", "BROKEN", "PAUSED", "WAVES", "BLOCKS", "CAUSE", "STEPS (ms)"});
  for (const EpochRecord& record : records) {
    table.Add(Raw(record.epoch), LocalTime(record.at), record.routes.moved, record.routes.broken,
              record.paused, record.waves, record.blocks, CauseAndAnswers(record),
              Styled(Style::kFaint, Join(record.steps, ", ", StepText)));
  }
  options.json ? PrintJson({{"epochs", ArrayOf(records, RecordJson)}}) : table.Print();
  return ExitCode::kOk;
}

Result RunWatch(const HistoryOptions& options) {
  if (!options.file.empty()) {
    ASSIGN_OR_RETURN(const auto record, RecordOfFile(options));
    PrintEvent({record}, true, options.json);
    return ExitCode::kOk;
  }
  // If no daemon runs at the start, that is more likely a mistake than a restart, so do not wait.
  RETURN_IF_ERROR(ConnectToRead(options).status());
  Watcher watcher(options);
  const auto take = [&](const WatchEvent& event) { return watcher.Take(event); };
  RETURN_IF_ERROR(
      Follow(ApiClient::Deadline::max(), take, [] { Remark("mapperd has gone; waiting for it"); }));
  return ExitCode::kOk;
}

}  // namespace mapperd::mapctl
