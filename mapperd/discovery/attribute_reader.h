// Reads the attributes of nodes whose place is known, and enters them in a draft.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "mapperd/discovery/dr_smp_sender.h"
#include "mapperd/discovery/fabric_editor.h"

namespace mapperd {

// Copies what PortInfo says of a link that is up.
void SetLink(Port& port, const PortInfo& info);

// Each `via` is a Question's `to`. What does not answer stays as it is in the draft.
class Reader {
 public:
  using PortCallback = std::function<void(const PortInfo*)>;  // Null if there was no answer.

  Reader(Courier& courier, Draft& draft) : courier_(courier), draft_(draft) {}

  // Reads a port of any node, and changes nothing. The first for a switch also reads its port 0.
  void ReadPort(PortId via, PortId port, PortCallback done);

  // Each enters the link, LIDs, description and subnet manager. A manager answers in software and
  // may be busy, so one that is known already is asked only if `thorough`. The same goes for
  // whether a switch routes adaptively.
  void ReadAdapter(PortId via, PortId port, bool thorough);
  void ReadSwitch(Guid node, bool thorough);

  // Has the switch's port 0 read again, when next it is needed.
  void Forget(Guid node);

 private:
  struct PortZero {
    bool asked = false;
    std::optional<SpeedFields> fields;
    std::optional<PortInfo> info;
    std::vector<std::function<void()>> waiting;
  };

  bool IsNew(Guid node) const;
  void Ask(PortId via, Guid node, Attribute attribute, PortNum modifier,
           std::function<void(const Answer*)> done);
  void AfterPortZero(Guid node, std::function<void()> then);
  void ReadLink(PortId via, PortId port, std::optional<SpeedFields> fields, PortCallback done);
  void ReadAdaptive(Guid node);
  void ReadDescription(PortId via, Guid node);
  void ReadManager(PortId via, PortId port, const PortInfo& info, bool thorough);

  Courier& courier_;
  Draft& draft_;
  absl::node_hash_map<Guid, PortZero> port_zeros_;
};

}  // namespace mapperd
