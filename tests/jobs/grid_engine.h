// Runs the real Grid Engine on the hosts of a JobSite, with its master on the first host, until the
// site is destroyed. It uses the files that tools/dev unpacks. Errors are thrown.
#pragma once

#include "tests/jobs/job_site.h"

namespace mapperd::test {

class GridEngine {
 public:
  // Returns when every host takes jobs. The one queue is "all.q", and the parallel environment
  // "mpi" is tightly integrated and gives one slot on each host.
  explicit GridEngine(JobSite& site);

  const Environment& environment() const { return environment_; }  // For its commands.
  // Runs `script` on the first host, with that environment.
  Finished Shell(const std::string& script) const;

  // Applies to the jobs that start from now on.
  void SetQueue(const std::string& attribute, const std::string& value) const;

  // Runs qsub with these shell words, and returns the job's id.
  std::string Submit(const std::string& words) const;
  // Relative to the site's home. It has the job's errors too.
  static std::string OutputFile(const std::string& job);
  int Wait(const std::string& job) const;  // Returns the exit status.

 private:
  std::string Ask(const std::string& script) const;

  JobSite& site_;
  Environment environment_;
};

}  // namespace mapperd::test
