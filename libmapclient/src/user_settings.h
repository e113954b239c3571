// Reads the configuration files of a job's runtimes, to find what the user and the site have set.
#pragma once

#include "common/base/job_variables.h"

namespace mapclient {

// Each setting is listed under the name of the matching environment variable. We must not set that
// variable: it would override the file, or conflict with it. For example, Open MPI gives up if it
// has both if_include and if_exclude.
struct FileSettings {
  Variables user;
  Variables site;
};
FileSettings ReadFileSettings(const Variables& environment);

}  // namespace mapclient
