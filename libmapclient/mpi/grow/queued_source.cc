// Nodes from a scheduler. A thread sees the request through the queue, while the job computes.
#include <sys/eventfd.h>

#include <algorithm>
#include <future>

#include "libmapclient/mpi/grow/lifeline.h"
#include "libmapclient/mpi/grow/quiet_thread.h"
#include "libmapclient/mpi/grow/scheduler.h"
#include "libmapclient/mpi/grow/shell.h"
#include "libmapclient/mpi/grow/source.h"

namespace mapclient::grow {
namespace {

using namespace std::chrono_literals;

// The keeper is a shell that submits the job, reports its id, and cancels it when its input ends:
// at a cancel, a time-out or this process's death alike. As one process does both, no job can slip
// in between. It outlasts the signals by which schedulers end or warn a job. After a release it
// cancels later, in case the companion's rank 0 has ended and the rest of its job has not.
std::string KeeperScript(const Submission& submission) {
  return "submit() { " + submission.submit + "; }; cancel() { " + submission.cancel +
         "; }; grace=" + std::to_string(kGrace.count()) + "; released=" + kReleased + R"sh(
trap '' HUP INT QUIT PIPE TERM USR1 USR2
job=$(exec 3>&- 4>&-; submit)
status=$?
job=${job##*'
'}
printf '%s\n' "$status $job" >&3
read -r word <&3
if [ "$word" = "$released" ]; then
  (exec 3>&- 4>&-; sleep "$grace"; cancel) &
else
  (exec 3>&- 4>&-; cancel)
fi
exit)sh";
}

struct Companion {
  std::string job;
  std::unique_ptr<Shell> keeper;
  Channel lifeline;
};

std::string AwaitJobId(Shell& keeper, Patience patience) {
  const std::optional<std::string> report = keeper.channel().Read(patience);
  if (!report && !keeper.channel().has_ended()) {
    throw Failure(MAPC_GROW_ERR_TIMEOUT, "the job could not be submitted in time");
  }
  const Words words = Split(report.value_or(""), " ");
  if (words.empty() || words[0] != "0") {
    throw Failure(MAPC_GROW_ERR_REFUSED, "the job was not submitted: " + keeper.errors());
  }
  if (words.size() != 2) {
    throw Failure(MAPC_GROW_ERR_INVALID,
                  "the submit command's last line is not a job id alone: " + report->substr(2));
  }
  return words[1];
}

Companion Fetch(const Order& order, Patience patience) {
  const Time start = Clock::now();
  Invitation invitation(patience);
  const auto scheduler =
      (order.way == Way::kSlurm ? MakeSlurm : MakeSiteCommands)(order, invitation.name());
  const Submission submission = scheduler->Prepare(patience);
  auto keeper = std::make_unique<Shell>(KeeperScript(submission), SubmitEnvironment(order));
  const std::string job = AwaitJobId(*keeper, patience);
  std::string state;
  while (Clock::now() < patience.until) {
    // Ever more seldom, to spare the scheduler. The companion's call is answered at once.
    const auto pause = std::clamp<Clock::duration>((Clock::now() - start) / 4, 500ms, 30s);
    if (std::optional<Channel> lifeline =
            invitation.Answer(order.ranks(), patience.AtMost(pause))) {
      lifeline->Write(job);
      scheduler->Arrived(job, {.stop = patience.stop});
      return {job, std::move(keeper), std::move(*lifeline)};
    }
    if (Clock::now() >= patience.until) break;
    const std::string news = scheduler->Tend(job, patience);
    if (Clock::now() < patience.until) state = news;
  }
  throw Failure(MAPC_GROW_ERR_TIMEOUT,
                "job " + job + " was not ready in time" + (state.empty() ? "" : ": " + state));
}

class QueuedSource : public Source {
 public:
  explicit QueuedSource(Order order) : stop_(eventfd(0, EFD_CLOEXEC), "eventfd") {
    std::packaged_task<Companion()> task([order = std::move(order), stop = stop_.get()] {
      try {
        return Fetch(order, {order.deadline, stop});
      } catch (const Failure& failure) {
        // A slow step that the deadline cut short is a time-out too.
        if (failure.status != MAPC_GROW_ERR_SYSTEM || Clock::now() < order.deadline) throw;
        throw Failure(MAPC_GROW_ERR_TIMEOUT, failure.what());
      }
    });
    coming_ = task.get_future();
    thread_ = QuietThread(std::move(task));
  }

  ~QueuedSource() override {
    eventfd_write(stop_.get(), 1);
    thread_.join();
  }

  bool IsReady() override {
    if (!companion_) {
      if (coming_.wait_for(0s) != std::future_status::ready) return false;
      companion_ = coming_.get();
    }
    companion_->lifeline.Read({Clock::now()});
    if (companion_->lifeline.has_ended()) GiveUp("ended before it joined");
    return true;
  }

  // MPI would wait for a dead companion, so it must first show that all its ranks are there.
  Meeting Summon(const std::string& port) override {
    Channel& lifeline = companion_->lifeline;
    lifeline.Write(port);
    if (lifeline.Read(Patience().AtMost(30s)) == kJoining) return {};
    GiveUp(lifeline.has_ended() ? "ended before it joined" : "does not answer");
  }

  void Release() override {
    companion_->lifeline.Write(kReleased);
    companion_->keeper->channel().Write(kReleased);
  }

 private:
  [[noreturn]] void GiveUp(const char* why) const {
    throw Failure(MAPC_GROW_ERR_LOST, "job " + companion_->job + ' ' + why);
  }

  Fd stop_;
  std::future<Companion> coming_;
  std::optional<Companion> companion_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Source> AskScheduler(Order order) {
  return std::make_unique<QueuedSource>(std::move(order));
}

}  // namespace mapclient::grow
