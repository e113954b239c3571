// mapctl exec --prove: runs a job with a JobMonitor around each rank. Each monitor sends its report
// back on the rank's standard error. The proof is printed there too, once the job has ended. If
// the job fails, mapctl exits as the job did.

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/base/random.h"
#include "core/util/status_macros.h"
#include "fmt/format.h"
#include "tools/mapctl/jobs/launch.h"
#include "tools/mapctl/jobs/launchers.h"
#include "tools/mapctl/output.h"
#include "tools/mapctl/prove/child.h"
#include "tools/mapctl/prove/frames.h"
#include "tools/mapctl/prove/job_monitor.h"
#include "tools/mapctl/prove/notice.h"
#include "tools/mapctl/prove/show.h"

namespace mapperd::prove {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Words = std::vector<std::string>;
using mapctl::Launcher;

void WriteErrors(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    if (written < 0 && errno != EAGAIN && errno != EINTR) return;
    if (pollfd room{.fd = STDERR_FILENO, .events = POLLOUT}; written < 0) poll(&room, 1, -1);
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

int Unread(int pipe) {
  int bytes = 0;
  ioctl(pipe, FIONREAD, &bytes);
  return bytes;
}

void Preload(Environment& environment, const std::string& monitor) {
  const fs::path bin = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* folder : {MAPCTL_LIB_FROM_BIN, "../lib"}) {  // Installed, or as built.
    const std::string library = (bin / folder / MAPCTL_PRELOAD).lexically_normal();
    // The loader would split such a path, and complain in the job's output.
    if (access(library.c_str(), R_OK) != 0 || library.find_first_of(" :") != std::string::npos) {
      continue;
    }
    std::string& list = environment["LD_PRELOAD"];
    if (!absl::StrContains(list, library)) {
      list += (list.empty() ? "" : ":") + library;
      // Without this, a program that is built with ASan refuses to start.
      environment["ASAN_OPTIONS"].insert(0, "verify_asan_link_order=0:");
    }
    break;
  }
  environment[MAPCTL_WITNESS] = monitor;
}

void WatchToTheEnd(JobMonitor& monitor, Child& child) {
  while (!child.HasEnded()) {
    monitor.Watch({Pid{child.pid()}}, Clock::time_point::max(), child.fd());
  }
}

void SetRank(Evidence& evidence, const Environment& environment) {
  // Slurm's come last, since they are also set in the ranks of an mpirun inside a Slurm job.
  for (const auto& [rank, size] : {std::pair{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                   {"PMI_RANK", "PMI_SIZE"},
                                   {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}) {
    if (environment.contains(rank) && environment.contains(size) &&
        absl::SimpleAtoi(environment.at(rank), &evidence.rank) &&
        absl::SimpleAtoi(environment.at(size), &evidence.ranks)) {
      return;
    }
  }
  evidence.gaps.insert("the launcher does not say how many ranks there are");
}

// Writes the report to standard error. A launcher forwards what it finds in a rank's pipe in one
// piece, up to some size. So each frame waits for the pipe to be empty. Then the frame is not
// split, and no other rank's output lands inside it.
void SendReport(const std::string& token, const Evidence& evidence) {
  const auto deadline = Clock::now() + 2s;
  for (const std::string& frame : Frames(token, RandomHex(32), Encode(evidence))) {
    while (Unread(STDERR_FILENO) > 0 && Clock::now() < deadline) {
      std::this_thread::sleep_for(1ms);
    }
    WriteErrors(frame);
  }
}

// Copies the job's standard error to ours, without the reports, until `stop` becomes readable.
void ForwardErrors(int errors, int stop, FrameExtractor& extractor) {
  std::vector<char> buffer(1 << 16);
  const auto pass = [&] {
    const ssize_t size = read(errors, buffer.data(), buffer.size());
    if (size > 0) WriteErrors(extractor.Feed({buffer.data(), static_cast<std::size_t>(size)}));
    return size;
  };
  std::array<pollfd, 2> polled = {
      {{.fd = errors, .events = POLLIN}, {.fd = stop, .events = POLLIN}}};
  for (int pause_ms = -1; polled[1].revents == 0;) {
    const bool is_quiet = poll(polled.data(), polled.size(), pause_ms) == 0;
    if (is_quiet) WriteErrors(extractor.Pause());
    if (polled[0].revents != 0 && pass() == 0) break;
    pause_ms = is_quiet ? -1 : 200;
  }
  // Read only what is in the pipe now, since a process that the job left behind may write for ever.
  for (ssize_t left = Unread(errors); left > 0;) left -= std::max<ssize_t>(pass(), 1);
  WriteErrors(extractor.End());
}

// Returns the indexes in argv before which `mapctl prove-rank` must be inserted.
absl::StatusOr<std::vector<std::size_t>> RankCommands(const mapctl::Launch& launch) {
  const Words& argv = launch.argv;
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < argv.size(); ++i) {
    if (launch.launcher == Launcher::kSrun && fs::path(argv[i]).stem() == "srun")
      return mapctl::SrunPrograms(argv, i);
    if (launch.launcher == Launcher::kHydra && argv[i] == launch.hook) places.push_back(i);
  }
  if (launch.launcher != Launcher::kNone) RETURN_IF_ERROR(mapctl::CheckMpirunOptions(argv));
  return places;
}

absl::Status AddMonitors(mapctl::Launch& launch, const std::string& token) {
  ASSIGN_OR_RETURN(const auto places, mapctl::OrUsageError(RankCommands(launch)));
  const Words monitor = {fs::read_symlink("/proc/self/exe"), "prove-rank", token};
  for (auto at = places.rbegin(); at != places.rend(); ++at) {
    launch.argv.insert(launch.argv.begin() + *at, monitor.begin(), monitor.end());
  }
  // For Open MPI the hook is at the start of the fork agent, in a variable or an --mca option.
  const auto lead = [&](std::string& agent) {
    if (agent.starts_with(launch.hook))
      agent = fmt::format("{} {}", fmt::join(monitor, " "), agent);
  };
  for (auto& [name, value] : launch.environment) {
    if (name.ends_with("_agent")) lead(value);
  }
  for (std::size_t i = 1; i < launch.argv.size(); ++i) {
    if (launch.argv[i - 1].ends_with("_agent")) lead(launch.argv[i]);
  }
  return absl::OkStatus();
}

// Adds a gap if a script has launched ranks that sent no reports. Inside a script, only Open MPI
// can be made to monitor its ranks. Even then every launch must have reported, since the script may
// have redirected the standard error of one.
void NoteUnwatchedRanks(const std::multiset<std::string>& programs,
                        const std::vector<Evidence>& ranks, Evidence& script) {
  const std::size_t launches = std::ranges::count(ranks, 0U, &Evidence::rank);
  for (const std::string& program : programs) {
    const std::string name = fs::path(program).stem();
    const bool may_be_open_mpi = mapctl::IsOneOf(name, "mpirun mpiexec orterun prterun oshrun");
    if (may_be_open_mpi ? programs.count(program) > launches
                        : name == "srun" || name == "hydra_pmi_proxy") {
      script.gaps.insert(
          "a launcher ran ranks that were not watched; put `mapctl exec --prove` right before it");
    }
  }
}

mapctl::Result ExecAndProve(mapctl::Launch launch, bool json) {
  const std::string token = RandomHex(32);
  RETURN_IF_ERROR(AddMonitors(launch, token));
  std::optional<JobMonitor> monitor;  // For a script or a plain program.
  if (launch.launcher == Launcher::kNone) Preload(launch.environment, monitor.emplace().Expect());

  std::array<int, 2> ends{};
  const Descriptor stop(eventfd(0, EFD_CLOEXEC));
  if (!stop || pipe2(ends.data(), O_CLOEXEC) != 0) return FileError("make", "a pipe");
  const Descriptor errors(ends[0]);
  Child child(launch, ends[1]);
  close(ends[1]);
  FrameExtractor extractor(token);
  std::thread forwarder([&] { ForwardErrors(errors.get(), stop.get(), extractor); });
  if (monitor) {
    WatchToTheEnd(*monitor, child);
  } else {
    for (pollfd signals{.fd = child.fd(), .events = POLLIN}; !child.HasEnded();)
      poll(&signals, 1, -1);
  }
  eventfd_write(stop.get(), 1);
  forwarder.join();

  std::vector<Evidence> evidence;
  for (const std::string& report : extractor.reports()) {
    const absl::StatusOr<Evidence> one = Decode(report);
    evidence.push_back(
        one.value_or(Evidence{.host = "unknown", .gaps = {std::string(one.status().message())}}));
  }
  if (monitor) {
    Evidence script = monitor->Finish();
    NoteUnwatchedRanks(monitor->programs(), evidence, script);
    evidence.push_back(std::move(script));
  }
  if (evidence.empty()) evidence.push_back({.host = "all ranks", .gaps = {"no report came"}});
  const Proof proof = BuildProof(evidence);
  WriteErrors((extractor.at_line_start() ? "" : "\n") + ToText(proof, json));
  if (child.Failed()) child.ExitLikeChild();
  return ExitCodeOf(proof);
}

}  // namespace
}  // namespace mapperd::prove

namespace mapperd::mapctl {

Result RunExecAndProve(const Options& options) {
  ASSIGN_OR_RETURN(Launch launch, PlanLaunch(options.words));
  return prove::ExecAndProve(std::move(launch), options.json);
}

Result RunProveRank(const std::vector<std::string>& words) {
  if (words.size() < 2) return UsageError("prove-rank is for `mapctl exec --prove` to run");
  Environment environment = OwnEnvironment();
  prove::JobMonitor monitor;
  prove::Preload(environment, monitor.Expect());
  prove::Child child({{words.begin() + 1, words.end()}, environment});
  prove::WatchToTheEnd(monitor, child);
  prove::Evidence evidence = monitor.Finish();
  prove::SetRank(evidence, environment);
  prove::SendReport(words.front(), evidence);
  child.ExitLikeChild();
}

}  // namespace mapperd::mapctl
