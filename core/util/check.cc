#include "core/util/check.h"

#include <cstdio>
#include <cstdlib>

namespace mapperd {

void FailCheck(const char* condition, std::source_location where) {
  std::fprintf(stderr, "%s:%u: internal error, please report it: %s is false\n", where.file_name(),
               where.line(), condition);
  std::abort();
}

}  // namespace mapperd
