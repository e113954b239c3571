// Turns OpenSM's two signs of a change, traps and the answers to its light sweeps, into the
// plug-in's events.
#pragma once

#include "mapperd/opensm/plugin_shell.h"

namespace mapperd::opensm {

class ChangeEvents {
 public:
  ChangeEvents(osm_opensm* opensm, OpenSmSubnet& subnet, PluginShell& shell)
      : opensm_(*opensm), subnet_(subnet), shell_(shell) {}

  // `notice` is an ib_mad_notice_attr_t. OpenSM holds its lock, at least in shared mode.
  void OnNotice(const void* notice);
  // Puts this object between OpenSM and its handler of SwitchInfo. Returns false if that fails.
  bool WatchLightSweeps();

 private:
  static void OnSwitchInfo(void* self, void* wrapped_mad) noexcept;

  osm_opensm& opensm_;
  OpenSmSubnet& subnet_;
  PluginShell& shell_;
};

}  // namespace mapperd::opensm
