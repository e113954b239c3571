// Reads the attributes of nodes that have been located, and stores them in a FabricEditor.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "mapperd/discovery/dr_smp_sender.h"
#include "mapperd/discovery/fabric_editor.h"

namespace mapperd {

// Copies the state, width, speed and MTU from `info`, unless the port is Down.
void SetLink(Port& port, const PortInfo& info);

// Each `via` says how to reach the node, as SmpQuery::to does. An attribute that gets no reply
// keeps the value that it has in the editor.
class AttributeReader {
 public:
  using PortCallback = std::function<void(const PortInfo*)>;  // Gets null if no reply came.

  AttributeReader(DrSmpSender& sender, FabricEditor& editor) : sender_(sender), editor_(editor) {}

  // Reads PortInfo for a port of any node, and passes it to `done` without storing it. The first
  // call for a switch also reads and stores the switch's port 0.
  void ReadPort(PortId via, PortId port, PortCallback done);

  // ReadAdapter() and ReadSwitch() store the link, the LIDs, the description and any SM. An SM
  // answers in software and may be busy, so a known SM is queried only if `thorough`. A known
  // switch is also asked about adaptive routing only if `thorough`.
  void ReadAdapter(PortId via, PortId port, bool thorough);
  void ReadSwitch(Guid node, bool thorough);

  // Drops the cached port 0 of a switch, so that it is read again when next needed.
  void Forget(Guid node);

 private:
  // A switch's port 0, whose capability masks are needed to decode its other ports.
  struct PortZero {
    std::optional<SpeedFields> fields;
    std::optional<PortInfo> info;
    std::vector<std::function<void()>> waiting;  // Not empty while port 0 is being read.
  };

  bool IsNew(Guid node) const;
  void Get(PortId via, Guid node, Attribute attribute, std::uint32_t modifier,
           std::function<void(const MadReply*)> done);
  void AfterPortZero(Guid node, std::function<void()> then);
  // `fields` is empty if the port's own reply will tell.
  void ReadLink(PortId via, PortId port, std::optional<SpeedFields> fields, PortCallback done);
  void ReadAdaptive(Guid node);
  void ReadDescription(PortId via, Guid node);
  void ReadManager(PortId via, PortId port, const PortInfo& info, bool thorough);

  DrSmpSender& sender_;
  FabricEditor& editor_;
  absl::node_hash_map<Guid, PortZero> port_zeros_;
};

}  // namespace mapperd
