// Runs the real Slurm on the hosts of a JobSite, with its controller on the first host, until the
// site is destroyed. Errors are thrown.
#pragma once

#include "tests/jobs/job_site.h"

namespace mapperd::test {

class Slurm {
 public:
  // Returns when every host is idle. Each has four CPUs. `settings` are further lines of
  // slurm.conf.
  explicit Slurm(JobSite& site, const std::string& settings = "");

  const Environment& environment() const { return environment_; }  // For Slurm's commands.
  // Runs `script` on the first host, with that environment.
  Finished Shell(const std::string& script) const;

  // Replaces plugstack.conf. This applies to the steps that start from now on.
  void SetPlugins(const std::string& lines) const;

  // Submits a shell script with these options of sbatch, and returns the job's id.
  std::string Submit(const std::string& options, const std::string& script) const;
  // Relative to the site's home. It has the job's errors too.
  static std::string OutputFile(const std::string& job);
  int Wait(const std::string& job) const;  // Returns the exit status.

 private:
  std::string Ask(const std::string& script) const;

  JobSite& site_;
  Environment environment_;
};

}  // namespace mapperd::test
