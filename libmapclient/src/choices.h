// The environment variables that make each runtime (Open MPI, UCX, libfabric, NCCL) use given
// devices.
#pragma once

#include "common/base/words.h"
#include "libmapclient/src/own_devices.h"

namespace mapclient {

inline constexpr char kPml[] = "OMPI_MCA_pml";

struct Choice {
  std::string name;
  std::string value;  // Empty if this host has no suitable device.
  Words rivals;       // If the user has set one of these variables, this one is left alone.
};

// The TCP variables do not make a runtime choose TCP. They name the interface to use if it does.
// `site_pml` is the value of kPml in Open MPI's own files.
std::vector<Choice> Choose(const OwnDevices& own, const std::string& site_pml);
// Keeps the runtimes off verbs devices, which they would try even if no fabric joins the hosts.
std::vector<Choice> ChooseTcp();

}  // namespace mapclient
