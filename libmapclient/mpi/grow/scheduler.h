// The parts of a request that differ between schedulers. Every call may block.
#pragma once

#include <memory>

#include "libmapclient/mpi/grow/channel.h"

namespace mapclient::grow {

// Two sh commands.
struct Submission {
  std::string submit;  // Prints the job's id.
  // Cancels the job. Its id is in $job, which is empty if the submission failed.
  std::string cancel;
};

class Scheduler {
 public:
  virtual ~Scheduler() = default;

  virtual Submission Prepare(WaitLimit limit) = 0;
  // Called repeatedly until the companion connects. Returns the job's state as text for people, if
  // that is known. Throws if the companion will never connect.
  virtual std::string Poll(const std::string& /*job*/, WaitLimit /*limit*/) { return ""; }
  // The companion has connected. From now on it cancels its own job if the parent ends.
  virtual void OnConnected(const std::string& /*job*/, WaitLimit /*limit*/) {}
};

// `name` is the request's name in the directory. `request` must outlive the result.
std::unique_ptr<Scheduler> MakeSlurm(const GrowRequest& request, const std::string& name);

// Returns the environment for the scheduler's commands, which the companion inherits. It is the
// parent's environment, without the variables that describe the parent's own allocation and launch,
// and without those that would change what the commands do.
Variables SubmitEnvironment(const GrowRequest& request);

// Returns an sh command that runs `submit` with the companion's job script on its standard input.
// The companion cancels itself by running the program `cancel` with its job's id.
std::string SubmitLine(const GrowRequest& request, const std::string& name, const Words& submit,
                       const std::string& cancel);

}  // namespace mapclient::grow
