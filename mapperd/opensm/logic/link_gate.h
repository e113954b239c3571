// Decides which links between switches a sweep may make Active.
//
// The two sides of a link may hold tables that are each safe, but form a loop together. That
// happens when a fabric is split and one part is routed anew. So a link stays in Init until the
// daemon has installed a map that has the link, or until the plug-in's own check finds no loop
// through it. The sweep does not wait, so hosts' links become Active as usual. Another sweep
// follows when held links may become Active.
#pragma once

#include <memory>

#include "mapperd/opensm/logic/new_links.h"
#include "mapperd/opensm/logic/tables.h"

namespace mapperd::opensm {

class LinkGate {
 public:
  LinkGate(Subnet& subnet, const Tables& tables) : subnet_(subnet), tables_(tables) {}

  // The routes now have entries that were read from switches, so no verified map covers them.
  void OnRoutesAdopted();
  // A part with Active links has joined. The daemon gets a bounded time to give that part a map's
  // routes first, since it can reroute more freely while no traffic crosses the new links.
  void WaitForDaemon();
  // A wave has ended. `is_verified` says that the switches now hold a verified map's routes.
  // `inactive` are the ends of the links that are not Active in that map, ascending.
  void OnWave(std::shared_ptr<const SwitchPaths> paths, std::span<const PortId> inactive,
              bool is_verified);
  void Reset();

  // Chooses the links to hold in this sweep. Call it once the sweep has written the LFTs.
  void Decide();
  // Returns true once, when a sweep would now let a held link through.
  bool WantsSweep();

  NewLinks& new_links() { return new_links_; }
  std::vector<SwitchLink> OpenLinks() const;  // All that the last sweep found, and does not hold.
  const std::vector<PortId>& held_ports() const { return held_ports_; }  // Ascending.

 private:
  std::vector<SwitchLink> Choose() const;
  bool IsVerified(std::span<const SwitchLink> links) const;

  Subnet& subnet_;
  const Tables& tables_;
  NewLinks new_links_{subnet_, tables_};
  std::shared_ptr<const SwitchPaths>
      verified_;              // Those of the last wave, if that wave completed a map.
  bool has_adopted_ = false;  // Since the last sweep that held no link.
  Clock::time_point wait_until_;
  Clock::time_point choose_again_at_ = kNever;

  // As the last sweep found them.
  std::vector<SwitchLink> active_;
  std::vector<SwitchLink> pending_;
  std::vector<PortId> held_ports_;
};

}  // namespace mapperd::opensm
