// mapctl history and watch: the epochs that were, and those to come.
#include "fmt/format.h"
#include "tools/mapctl/daemon.h"
#include "tools/mapctl/describe.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/source.h"

namespace mapperd::mapctl {
namespace {

constexpr int kEpochsShown = 20;
constexpr std::chrono::seconds kUsualChange{3};

Json RecordJson(const EpochRecord& record) {
  const auto step = [](const EpochRecord::Step& it) {
    return Json{{"name", it.name()}, {"ms", it.took.count() / 1000.0}};
  };
  return {{"epoch", Raw(record.epoch)}, {"at", record.at},
          {"cause", record.cause},      {"routes", ToJson(record.routes)},
          {"paused", record.paused},    {"waves", record.waves},
          {"blocks", record.blocks},    {"steps", ArrayOf(record.steps, step)},
          {"asked", record.asked},      {"acknowledged", record.acknowledged},
          {"silent", record.silent},    {"objections", record.objections}};
}

// A file holds one epoch, and nothing of its story.
absl::StatusOr<EpochRecord> RecordOfFile(const HistoryOptions& options) {
  const absl::StatusOr<Map> map = LoadMap(options);
  if (!map.ok()) return map.status();
  return EpochRecord{
      .epoch = map->epoch, .at = map->changed_at, .cause = "read from " + options.file};
}

absl::StatusOr<std::vector<EpochRecord>> LoadHistory(const HistoryOptions& options) {
  if (options.file.empty()) {
    const Progress progress("asking the daemon");
    const auto client = ConnectToRead(options);
    return client.ok() ? client->GetHistory(options.count.value_or(kEpochsShown)) : client.status();
  }
  const auto record = RecordOfFile(options);
  if (!record.ok()) return record.status();
  return std::vector{*record};
}

std::string StepsOf(const EpochRecord& record) {
  std::vector<std::string> steps;
  steps.reserve(record.steps.size());
  for (const EpochRecord::Step& step : record.steps) {
    steps.push_back(fmt::format("{} {:.1f}", step.name(), step.took.count() / 1000.0));
  }
  return fmt::format("{}", fmt::join(steps, ", "));
}

// Only the answers that an admin would want to look into.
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
  if (as_json) {
    Json json = RecordJson(record);
    json["installed"] = event.installed;
    return PrintJson(json);
  }
  const Time now = std::chrono::floor<Time::duration>(std::chrono::system_clock::now());
  if (record.epoch == Epoch{}) {
    return PrintLine("{}  {}", LocalTime(now), record.cause.empty() ? "no map yet" : record.cause);
  }
  PrintToned(
      {fmt::format("{}  epoch {}  ", LocalTime(is_new_epoch ? record.at : now), Raw(record.epoch)),
       event.installed ? Toned(Tone::kGood, "installed") : Toned(Tone::kWarning, "not installed"),
       is_new_epoch ? fmt::format("  {}; {}", record.cause, Text(record.routes)) : ""});
}

// Whether `epoch` is installed, or followed by another, within the time that a change usually
// takes.
bool PassesSoon(Epoch epoch) {
  const auto stays = [&](const WatchEvent& it) {
    return !it.installed && it.record.epoch <= epoch;
  };
  return Follow(std::chrono::system_clock::now() + kUsualChange, stays).ok();
}

// Prints events. Every change passes through "not installed", so people see that only if it lasts.
class Watcher {
 public:
  explicit Watcher(const HistoryOptions& options) : options_(options) {}

  // False once --count lines are printed.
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
  std::optional<WatchEvent> last_;  // That was printed.
  std::optional<WatchEvent> held_;  // A new epoch, which gets its line even if never installed.
  std::int64_t printed_ = 0;
};

}  // namespace

Result RunHistory(const HistoryOptions& options) {
  const auto records = LoadHistory(options);
  if (!records.ok()) return records.status();
  if (options.json) {
    PrintJson({{"epochs", ArrayOf(*records, RecordJson)}});
    return Verdict::kFine;
  }
  TextTable table;
  table.Head(
      {"EPOCH", "TIME", "MOVED", "HAD TO", "PAUSED", "WAVES", "BLOCKS", "CAUSE", "STEPS (ms)"});
  for (const EpochRecord& record : *records) {
    table.Add(Raw(record.epoch), LocalTime(record.at), record.routes.moved, record.routes.broken,
              record.paused, record.waves, record.blocks, CauseAndAnswers(record),
              Toned(Tone::kFaint, StepsOf(record)));
  }
  table.Print();
  return Verdict::kFine;
}

Result RunWatch(const HistoryOptions& options) {
  if (!options.file.empty()) {
    const auto record = RecordOfFile(options);
    if (!record.ok()) return record.status();
    PrintEvent({*record}, true, options.json);
    return Verdict::kFine;
  }
  // A daemon that was never there is more likely a mistake than a restart.
  if (const auto client = ConnectToRead(options); !client.ok()) return client.status();
  Watcher watcher(options);
  const auto take = [&](const WatchEvent& event) { return watcher.Take(event); };
  absl::Status status =
      Follow(Client::Deadline::max(), take, [] { Remark("mapperd has gone; waiting for it"); });
  if (!status.ok()) return status;
  return Verdict::kFine;
}

}  // namespace mapperd::mapctl
