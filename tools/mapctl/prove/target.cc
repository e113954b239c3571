#include "tools/mapctl/prove/target.h"

#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "fmt/core.h"

namespace mapperd::prove {
namespace {

using enum Target::Kind;

struct Spelling {
  Target::Kind kind;
  std::string_view prefix;
  char before_task;
};
constexpr Spelling kSpellings[] = {
    {kProcess, "pid:", '\0'}, {kSlurm, "slurm:", '_'}, {kGridEngine, "sge:", '.'}};

std::optional<int> Number(std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end() || number < 0) return std::nullopt;
  return number;
}

std::string_view Element(std::string_view xml, std::string_view name) {
  const std::size_t start = xml.find(fmt::format("<{}>", name));
  if (start == std::string_view::npos) return "";
  xml.remove_prefix(start + name.size() + 2);
  return xml.substr(0, xml.find('<'));
}

absl::Status NotRunning(const Target& target) {
  return absl::NotFoundError(fmt::format("{} is not a running job", ToString(target)));
}

}  // namespace

std::vector<Target> Meanings(std::string_view text) {
  const std::string plain = absl::AsciiStrToLower(absl::StripAsciiWhitespace(std::string(text)));
  std::vector<Target> meanings;
  for (const auto& [kind, prefix, before_task] : kSpellings) {
    std::string_view rest = plain;
    if (rest.starts_with(prefix)) rest.remove_prefix(prefix.size());
    const std::size_t cut = rest.find(before_task);
    const bool has_task = cut != std::string_view::npos;
    const std::optional<int> id = Number(rest.substr(0, cut));
    const std::optional<int> task = has_task ? Number(rest.substr(cut + 1)) : std::nullopt;
    if (id > 0 && has_task == task.has_value()) meanings.push_back({kind, *id, task});
  }
  return meanings;
}

std::string ToString(const Target& target) {
  const Spelling& spelling = kSpellings[static_cast<int>(target.kind)];
  return fmt::format("{}{}{}", spelling.prefix, target.id,
                     target.task ? fmt::format("{}{}", spelling.before_task, *target.task) : "");
}

absl::StatusOr<Job> ParseSqueue(std::string_view text, const Target& target) {
  std::vector<Job> jobs;
  for (const auto line : absl::StrSplit(std::string(text), '\n')) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (words.size() != 3 || !Number(words[0])) continue;
    jobs.push_back({{kSlurm, *Number(words[0])}, words[1], {words[2]}});
  }
  if (jobs.empty()) return NotRunning(target);
  if (jobs.size() == 1) return jobs.front();
  return absl::InvalidArgumentError(fmt::format(
      "{0} has {1} running parts; name one, as in {0}_TASK", ToString(target), jobs.size()));
}

absl::StatusOr<Job> ParseQstat(std::string_view xml, const Target& target) {
  std::optional<Job> job;
  const std::vector<std::string> entries = absl::StrSplit(std::string(xml), "<job_list ");
  for (const std::string& entry : entries) {
    const std::string_view queue = Element(entry, "queue_name");
    const Target found{kGridEngine, Number(Element(entry, "JB_job_number")).value_or(0),
                       Number(Element(entry, "tasks"))};
    if (found.id != target.id || queue.empty() || (target.task && target.task != found.task))
      continue;
    if (job && job->target != found) {
      return absl::InvalidArgumentError(
          fmt::format("{0} has several running tasks; name one, as in {0}.TASK", ToString(target)));
    }
    if (!job) job = Job{found, std::string(Element(entry, "JB_owner"))};
    job->hosts.emplace(queue.substr(queue.find('@') + 1));
  }
  if (!job) return NotRunning(target);
  return *job;
}

std::map<std::string, std::string> MarksOf(const Target& job) {
  if (job.kind == kSlurm) return {{"SLURM_JOB_ID", std::to_string(job.id)}};
  return {{"JOB_ID", std::to_string(job.id)},
          {"SGE_TASK_ID", job.task ? std::to_string(*job.task) : "undefined"}};
}

}  // namespace mapperd::prove
