// What a job's runtimes have been told already, and by whom.
#pragma once

#include "common/base/job_variables.h"

namespace mapclient {

// What the runtimes' own files set, under the names of the matching variables. A variable would
// override such a file or, as if_include beside if_exclude, make Open MPI give up.
struct FileSettings {
  Variables user;
  Variables site;
};
FileSettings ReadFileSettings(const Variables& environment);

}  // namespace mapclient
