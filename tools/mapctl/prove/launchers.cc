#include "tools/mapctl/prove/launchers.h"

#include <algorithm>

#include "fmt/core.h"

namespace mapperd::prove {
namespace {

// Each list starts and ends with a space.
bool IsIn(std::string_view list, std::string_view word) {
  return list.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

// Those that never take the next word.
constexpr std::string_view kSrunFlags =
    " compress contiguous disable-status exact exclusive help hold immediate interactive"
    " kill-on-bad-exit label nice no-allocate no-kill overcommit overlap oversubscribe preserve-env"
    " propagate quiet quit-on-interrupt reboot spread-job test-only unbuffered usage use-min-nodes"
    " verbose version x11 ";
constexpr std::string_view kSrunValued =
    " account begin chdir comment constraint cores-per-socket cpu-bind cpu-freq cpu_bind"
    " cpus-per-gpu cpus-per-task dependency distribution epilog exclude export gpu-bind gpus"
    " gpus-per-node gpus-per-task gres het-group hint input job-name jobid licenses mem mem-bind"
    " mem-per-cpu mem-per-gpu mpi network nodefile nodelist nodes ntasks ntasks-per-core"
    " ntasks-per-gpu ntasks-per-node ntasks-per-socket partition prolog qos relative reservation"
    " signal sockets-per-node switches task-epilog task-prolog threads-per-core time tmp wait ";
constexpr std::string_view kSrunValuedLetters = "AbBcCdDFGiJLmMnNpqrStTwWx";
constexpr std::string_view kSrunOptionalLetters = "IkK";  // Their value must be joined to them.

absl::Status LeadsErrorsAway(std::string_view option) {
  return absl::InvalidArgumentError(
      fmt::format("the ranks report on their standard error, which {} would lead elsewhere; "
                  "redirect mapctl's instead, or use `mapctl prove JOB`",
                  option));
}

absl::StatusOr<bool> TakesNextWord(std::string_view option) {
  if (option.starts_with("--")) {
    const std::string_view name = option.substr(2, option.find('=') - 2);
    if (IsIn(" output error pty ", name)) return LeadsErrorsAway(fmt::format("--{}", name));
    if (IsIn(" multi-prog bcast ", name)) {
      return absl::InvalidArgumentError(
          fmt::format("--prove cannot go with srun's --{}; use `mapctl prove JOB`", name));
    }
    if (name.size() + 2 < option.size() || IsIn(kSrunFlags, name)) return false;
    if (IsIn(kSrunValued, name)) return true;
    return absl::UnknownError(fmt::format(
        "cannot tell whether srun's {0} takes a value; write {0}=VALUE, or -- before the program",
        option));
  }
  for (std::size_t i = 1; i < option.size(); ++i) {
    const char letter = option[i];
    if (letter == 'o' || letter == 'e') return LeadsErrorsAway(fmt::format("-{}", letter));
    if (kSrunValuedLetters.find(letter) != std::string_view::npos) return i + 1 == option.size();
    if (kSrunOptionalLetters.find(letter) != std::string_view::npos) break;
  }
  return false;
}

}  // namespace

absl::StatusOr<std::vector<std::size_t>> SrunPrograms(const std::vector<std::string>& argv,
                                                      std::size_t srun) {
  std::vector<std::size_t> programs;
  for (std::size_t at = srun + 1; at < argv.size(); ++at) {
    if (argv[at] == "--" || argv[at] == ":") continue;
    if (argv[at].starts_with('-')) {
      const absl::StatusOr<bool> takes_next = TakesNextWord(argv[at]);
      const bool is_last = at + 1 < argv.size() && argv[at + 1] == "--";
      if (!takes_next.ok() && !(is_last && absl::IsUnknown(takes_next.status()))) {
        return takes_next.status();
      }
      if (takes_next.value_or(false)) ++at;
    } else {
      programs.push_back(at);
      at = std::find(argv.begin() + at, argv.end(), ":") - argv.begin();
    }
  }
  return programs;
}

absl::Status CheckMpirunOptions(const std::vector<std::string>& argv) {
  for (const std::string_view word : argv) {
    if (!word.starts_with('-')) continue;
    const std::string_view name = word.substr(word.starts_with("--") ? 2 : 1);
    if (IsIn(" merge-stderr-to-stdout errfile-pattern ", name.substr(0, name.find('=')))) {
      return LeadsErrorsAway(word);
    }
  }
  return absl::OkStatus();
}

}  // namespace mapperd::prove
