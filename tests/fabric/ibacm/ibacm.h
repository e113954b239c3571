// The real ibacm with our provider, on a node of a simulator, and its three kinds of client.
// Its socket's path is fixed, so the calling thread must have a /run of its own.
#pragma once

#include <infiniband/acm.h>

#include <map>
#include <string>
#include <vector>

#include "tools/sim/site.h"

namespace mapperd::test {

// A path record, keyed by saquery's names for its fields. Empty if there is no path.
using PathFields = std::map<std::string, std::string>;
PathFields FieldsOf(const ibv_path_record& path);
// From the indented lines that saquery or ib_acme prints, with numbers in decimal.
PathFields ParseFields(const std::string& text);

// Speaks ibacm's protocol, for requests that ib_acme cannot make.
class AcmClient {
 public:
  AcmClient();
  void Send(const std::vector<acm_ep_addr_data>& parts);
  PathFields Receive();
  int status() const { return status_; }  // Of the last answer.

 private:
  Descriptor socket_;
  int status_ = 0;
};

class Ibacm {
 public:
  // `addresses` is the text of ibacm_addr.cfg, where the device is ibsim0.
  Ibacm(Simulator& simulator, Guid node, const std::filesystem::path& run_dir,
        const std::string& addresses);

  std::string Log() const;
  std::size_t SaQueries() const;  // How many queries ibacm has really sent.
  // Tells ibacm of an event, after which the port is as given, and waits until it has acted.
  void Raise(ibv_event_type event, ibv_port_state state, Lid lid);

  std::string Acme(std::vector<std::string> arguments) const;  // What ib_acme prints.
  PathFields AskAsLibrdmacm(const std::string& address) const;
  PathFields AskAsKernel(const ibv_gid& from, const ibv_gid& to, std::uint16_t pkey) const;

 private:
  ScratchDir folder_;
  std::optional<Process> process_;
};

}  // namespace mapperd::test
