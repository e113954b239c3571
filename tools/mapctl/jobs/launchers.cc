#include "tools/mapctl/jobs/launchers.h"

#include <algorithm>

#include "common/base/words.h"
#include "fmt/core.h"

namespace mapperd::mapctl {
namespace {

// A "flag" never takes the next word. A "valued" option does, unless it is written with "=".
constexpr std::string_view kHydraFlags =
    "debug disable-auto-cleanup disable-hostname-propagation disable-x enable-auto-cleanup"
    " enable-hostname-propagation enable-x envall envnone genvall genvnone h help hybrid-hosts info"
    " l pmi-port prepend-rank print-all-exitcodes profile report-bindings skip-launch-node v"
    " verbose version";
constexpr std::string_view kHydraValued =
    "bind-to binding bootstrap bootstrap-exec demux envlist errfile errfile-pattern f g genvlist"
    " gpu-subdevs-per-proc gpus-per-proc host hostfile hostlist hosts iface launcher launcher-exec"
    " localhost machine machinefile machinelist machines map-by membind memory-alloc-kinds n"
    " nameserver np order-nodes outfile outfile-pattern output-from ppn prepend-pattern rankmap rmk"
    " topolib usize wdir";
constexpr std::string_view kSrunFlags =
    "compress contiguous disable-status exact exclusive help hold immediate interactive"
    " kill-on-bad-exit label nice no-allocate no-kill overcommit overlap oversubscribe preserve-env"
    " propagate quiet quit-on-interrupt reboot spread-job test-only unbuffered usage use-min-nodes"
    " verbose version x11";
constexpr std::string_view kSrunValued =
    "account begin chdir comment constraint cores-per-socket cpu-bind cpu-freq cpu_bind"
    " cpus-per-gpu cpus-per-task dependency distribution epilog exclude export gpu-bind gpus"
    " gpus-per-node gpus-per-task gres het-group hint input job-name jobid licenses mem mem-bind"
    " mem-per-cpu mem-per-gpu mpi network nodefile nodelist nodes ntasks ntasks-per-core"
    " ntasks-per-gpu ntasks-per-node ntasks-per-socket partition prolog qos relative reservation"
    " signal sockets-per-node switches task-epilog task-prolog threads-per-core time tmp wait";
constexpr std::string_view kSrunValuedLetters = "AbBcCdDFGiJLmMnNpqrStTwWx";
constexpr std::string_view kSrunOptionalLetters = "IkK";  // Their value must be joined to them.

absl::Status RedirectsStderrError(std::string_view option) {
  return absl::InvalidArgumentError(
      fmt::format("the ranks report on their standard error, which {} would redirect; "
                  "redirect mapctl's standard error instead, or use `mapctl prove JOB`",
                  option));
}

absl::StatusOr<bool> TakesNextWord(std::string_view option) {
  if (option.starts_with("--")) {
    const std::string_view name = option.substr(2, option.find('=') - 2);
    if (IsOneOf(name, "output error pty")) return RedirectsStderrError(fmt::format("--{}", name));
    if (IsOneOf(name, "multi-prog bcast")) {
      return absl::InvalidArgumentError(
          fmt::format("--prove cannot go with srun's --{}; use `mapctl prove JOB`", name));
    }
    if (name.size() + 2 < option.size() || IsOneOf(name, kSrunFlags)) return false;
    if (IsOneOf(name, kSrunValued)) return true;
    return absl::UnknownError(fmt::format(
        "cannot tell whether srun's {0} takes a value; write {0}=VALUE, or -- before the program",
        option));
  }
  for (std::size_t i = 1; i < option.size(); ++i) {
    const char letter = option[i];
    if (letter == 'o' || letter == 'e') return RedirectsStderrError(fmt::format("-{}", letter));
    if (kSrunValuedLetters.find(letter) != std::string_view::npos) return i + 1 == option.size();
    if (kSrunOptionalLetters.find(letter) != std::string_view::npos) break;
  }
  return false;
}

}  // namespace

bool IsOneOf(std::string_view word, std::string_view list) {
  return std::ranges::count(mapclient::Split(list, " "), word) > 0;
}

std::optional<std::size_t> HydraArity(std::string_view option, std::string_view next) {
  option.remove_prefix(option.starts_with("--") ? 2 : 1);
  const std::string_view name = option.substr(0, option.find('='));
  const bool has_value = name != option;
  if (name == "genv" || name == "env") {  // These take NAME=VALUE, or NAME and VALUE.
    const std::string_view first = has_value ? option.substr(name.size() + 1) : next;
    return (has_value ? 0 : 1) + (first.find('=') == first.npos ? 1 : 0);
  }
  if (name == "configfile") return std::nullopt;
  if (has_value || IsOneOf(name, kHydraFlags)) return 0;
  if (IsOneOf(name, kHydraValued)) return 1;
  return std::nullopt;
}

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
    if (IsOneOf(name.substr(0, name.find('=')), "merge-stderr-to-stdout errfile-pattern")) {
      return RedirectsStderrError(word);
    }
  }
  return absl::OkStatus();
}

}  // namespace mapperd::mapctl
