// The real sites' dumps, read. Use SKIP_WITHOUT_SITE_FILES first. Whatever goes wrong throws.
#pragma once

#include "common/base/files.h"
#include "core/formats/dump.h"
#include "tools/sim/files.h"

namespace mapperd::test {

inline std::string SiteText(std::string_view name) {
  return ReadFile(SiteFile(name), kMaxDumpBytes).value();
}

inline Fabric SiteFabric(std::string_view name) { return ParseDump(name, SiteText(name)).value(); }

}  // namespace mapperd::test
