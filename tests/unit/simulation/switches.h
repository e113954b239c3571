// A tiny fat tree: its cables, its LFTs, and where its master subnet manager runs.
#pragma once

#include "tests/unit/simulation/etcd.h"

namespace mapperd::test {

class Switches {
 public:
  // The cables that may fail or be drained. All end at one spine, so a good path always remains.
  static constexpr int kCables = 3;
  static PortId Cable(int index);

  // One run of a master SM. Each new run starts from the LFTs that the switches hold.
  struct Master {
    int candidate = -1;  // The candidate on its node, or -1 if there is none.
    int run = 0;
  };

  Switches(Stage& stage, const Etcd& etcd) : stage_(stage), etcd_(etcd) {}

  const Fabric& fabric() const;  // As it is now.
  void Toggle(int cable) { cut_ ^= 1 << cable; }
  const Master& master() const { return master_; }
  void MoveMaster(int candidate) { master_ = {candidate, master_.run + 1}; }

  const MapPtr& held() const { return held_; }  // The map whose routes are in the LFTs, or null.
  // Checks that no working route moves, except by a commit that a majority has acknowledged.
  void Install(MapPtr map, int candidate);
  int provisional_installs() const { return provisional_installs_; }
  int moves() const { return moves_; }  // Installs that moved working routes.

 private:
  Stage& stage_;
  const Etcd& etcd_;
  int cut_ = 0;  // A bit for each cable.
  Master master_;
  MapPtr held_;
  int provisional_installs_ = 0;
  int moves_ = 0;
};

}  // namespace mapperd::test
