// The real Slurm on the hosts of a JobSite, with its controller on the first. It lasts as long as
// they do. Whatever goes wrong throws.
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

  // Replaces plugstack.conf, which holds for the steps that start from now on.
  void SetPlugins(const std::string& lines) const;

  // Submits a shell script with these options of sbatch, and returns the job's id.
  std::string Submit(const std::string& options, const std::string& script) const;
  static std::string OutputFile(const std::string& job);  // In the site's home; has its errors too.
  int Wait(const std::string& job) const;                 // For its exit status.

 private:
  std::string Ask(const std::string& script) const;

  JobSite& site_;
  Environment environment_;
};

}  // namespace mapperd::test
