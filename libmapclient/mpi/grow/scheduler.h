// What differs between schedulers, for one request. Each call may block.
#pragma once

#include <memory>

#include "libmapclient/mpi/grow/channel.h"

namespace mapclient::grow {

// Lines for sh, which may use Quoted().
struct Submission {
  std::string submit;  // Prints the job's id.
  std::string cancel;  // Finds that in $job, which is empty if there is none.
};

class Scheduler {
 public:
  virtual ~Scheduler() = default;

  virtual Submission Prepare(Patience patience) = 0;
  // Called now and then until the companion calls. Returns what is known of why it has not, and
  // throws if it never will.
  virtual std::string Tend(const std::string& /*job*/, Patience /*patience*/) { return ""; }
  // The companion has called, and from now on ends itself if the parent goes.
  virtual void Arrived(const std::string& /*job*/, Patience /*patience*/) {}
};

// `name` is the request's in the directory. `order` must outlive the result.
std::unique_ptr<Scheduler> MakeSlurm(const Order& order, const std::string& name);
std::unique_ptr<Scheduler> MakeSiteCommands(const Order& order, const std::string& name);

// For a scheduler's commands, and so for the companion: the parent's, without what describes the
// parent's own allocation and launch, or would change what those commands do.
Variables SubmitEnvironment(const Order& order);

// For sh: runs `submit` with the companion's job script as its input. The companion ends itself by
// running the program `cancel` on its job's id.
std::string SubmitLine(const Order& order, const std::string& name, const Words& submit,
                       const std::string& cancel);

}  // namespace mapclient::grow
