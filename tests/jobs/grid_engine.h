// The real Grid Engine on the hosts of a JobSite, with its master on the first. It lasts as long as
// they do. Its files are those that tools/dev unpacks. Whatever goes wrong throws.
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

  // Holds for the jobs that start from now on.
  void SetQueue(const std::string& attribute, const std::string& value) const;

  // Runs qsub with these shell words, and returns the job's id.
  std::string Submit(const std::string& words) const;
  static std::string OutputFile(const std::string& job);  // In the site's home; has its errors too.
  int Wait(const std::string& job) const;                 // For its exit status.

 private:
  std::string Ask(const std::string& script) const;

  JobSite& site_;
  Environment environment_;
};

}  // namespace mapperd::test
