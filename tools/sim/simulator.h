// The real ibsim, running a given fabric behind the model of real switches.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/fabric/fabric.h"
#include "core/fabric/routes.h"
#include "tools/sim/fabric_model.h"
#include "tools/sim/files.h"
#include "tools/sim/process.h"

namespace mapperd::test {

// Nodes are named by their node GUIDs. ibsim gives an adapter's port the node's GUID plus the port
// number, and turns NDR into SDR. Every change has taken effect when its call returns. Use a
// simulator from one thread, and end its clients before it.
class Simulator {
 public:
  static absl::StatusOr<std::unique_ptr<Simulator>> Start(const Fabric& fabric);

  // A scratch folder that goes with the simulator.
  const std::filesystem::path& directory() const { return scratch_.path(); }
  FabricModel& model() { return *model_; }

  // The command that runs `argv` on `node`, at an adapter's port 1 or a switch's port 0. Fails if
  // all ten client slots are taken. A client can open only one port for directed routes.
  absl::StatusOr<Command> At(Guid node, std::vector<std::string> argv,
                             Program program = Program::kOther);
  // Frees the slots of clients that were killed, and clears their IsSM. At does this too.
  absl::Status DetachDeadClients();

  absl::Status Unlink(PortId port);
  absl::Status Unlink(Guid node);
  absl::Status ReLink(PortId port);  // Restores what Unlink or Clear took away.
  absl::Status ReLink(Guid node);
  absl::Status Link(PortId a, PortId b);
  absl::Status Clear(Guid node);  // Unlinks it and resets its ports, as a reboot does.
  // Drops this share of the packets that enter the port, and again of those that end there.
  absl::Status Error(PortId port, int percent);
  absl::Status Error(Guid node, int percent);
  absl::Status SetGuid(Guid node, Guid new_guid);  // From then on either GUID names the node.
  // Puts a new switch with blank tables in the place of `node`. ReLink plugs its cables in.
  absl::Status ReplaceSwitch(Guid node, Guid new_guid);
  absl::Status Baselid(PortId port, Lid lid);
  // Any console command, and what it printed.
  absl::StatusOr<std::string> Console(std::string_view line);

  // What ibnetdiscover finds from `node`.
  absl::StatusOr<Fabric> ReadFabric(Guid node);
  // What dump_fts reads from the switches that `node` can reach, by GUID.
  absl::StatusOr<std::vector<Table>> ReadTables(Guid node);
  // Makes the host a member of IPoIB's broadcast group, through the SA. Returns the group's LID.
  absl::StatusOr<Lid> JoinBroadcastGroup(Guid host);
  // The ports that the multicast tables have for `group`, in the switches that `node` can reach.
  absl::StatusOr<std::set<PortId>> ReadGroup(Guid node, Lid group);

 private:
  Simulator() = default;
  std::string Name(Guid node) const;
  std::string Name(PortId port) const;
  absl::Status Execute(const std::string& line);
  absl::StatusOr<int> CountLiveClients();
  absl::StatusOr<std::string> OutputAt(Guid node, std::vector<std::string> argv);

  ScratchDir scratch_;
  std::map<Guid, std::string> ids_;
  std::optional<Process> process_;
  std::optional<FabricModel> model_;
};

// `fabric` without the fields that ibnetdiscover does not print, to compare with
// Simulator::ReadFabric.
Fabric AsInADump(const Fabric& fabric);

// The first host adapter whose port 1 is cabled, after `skip` others: a place for a client.
Guid HostOf(const Fabric& fabric, std::size_t skip = 0);

}  // namespace mapperd::test
