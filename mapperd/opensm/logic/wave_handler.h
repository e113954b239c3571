// Takes the daemon's waves, one at a time, from their arrival to their answers.
#pragma once

#include "mapperd/opensm/logic/extensions.h"
#include "mapperd/opensm/logic/link_gate.h"
#include "mapperd/opensm/logic/wave_writer.h"
#include "proto/opensm.pb.h"

namespace mapperd::opensm {

class WaveHandler {
 public:
  // What the rest of the plug-in knows, at the time of a call.
  struct Context {
    std::optional<std::uint64_t> generation;  // Of the snapshot. None if no wave may be written.
    bool has_routed = false;                  // OpenSM has had routes from the plug-in.
  };
  struct Answer {
    ToDaemon::Written written;
    bool needs_routing = false;    // The routes are only held, and a sweep must write them.
    bool needs_discovery = false;  // A switch waits for a sweep to find or read it.
  };

  WaveHandler(Tables& tables, WaveWriter& writer, LinkGate& gate, MulticastSteps& multicast)
      : tables_(tables), writer_(writer), gate_(gate), multicast_(multicast) {}

  // Keeps the wave for Advance(). There must be no other.
  void Accept(const ToPlugin::Wave& wave);
  // Returns the answer once the wave has ended. The writer must be free for this wave.
  std::optional<Answer> Advance(const Context& context);

  bool has_wave() const { return wave_.has_value(); }
  std::shared_ptr<const SwitchPaths> paths() const { return wave_->paths; }  // Needs has_wave().
  bool has_started() const { return wave_ && wave_->has_started; }

 private:
  struct Wave {
    ToPlugin::Wave message;        // Without its patch and paths.
    std::optional<Routes> routes;  // None if the patch does not fit.
    std::shared_ptr<const SwitchPaths> paths;
    std::vector<PortId> inactive_ports;  // Ascending.
    bool assumes_inactive = false;
    bool is_empty = false;
    bool is_last = false;
    bool has_started = false;
  };

  Answer Refuse(const std::set<Guid>& switches);
  Answer Finish(WriteResult result);

  Tables& tables_;
  WaveWriter& writer_;
  LinkGate& gate_;
  MulticastSteps& multicast_;
  std::optional<Wave> wave_;
  bool last_failed_ = false;
};

}  // namespace mapperd::opensm
