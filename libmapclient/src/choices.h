// The variables that put each runtime on given devices.
#pragma once

#include "common/base/words.h"
#include "libmapclient/src/own_devices.h"

namespace mapclient {

inline constexpr char kPml[] = "OMPI_MCA_pml";

struct Choice {
  std::string name;
  std::string value;  // Empty if this host has none to give.
  Words rivals;       // A user who sets one of these has made the choice too.
};

// The variables for TCP never make a runtime choose it. They say where it goes if it is chosen.
// `site_pml` is the value of kPml in Open MPI's own files.
std::vector<Choice> Choose(const OwnDevices& own, const std::string& site_pml);
// Keeps the runtimes off verbs devices, which they would try even where no fabric joins them.
std::vector<Choice> ChooseTcp();

}  // namespace mapclient
