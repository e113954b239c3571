// The routes that the plug-in holds, and the code that writes them to the switches' LFTs. The
// plug-in holds the routes of the latest wave, and never those of a wave still to come, because
// OpenSM may write any LFT block at any moment.
#pragma once

#include <set>
#include <vector>

#include "core/fabric/routes.h"
#include "mapperd/opensm/subnet.h"

namespace mapperd::opensm {

struct WriteResult {
  std::uint64_t blocks = 0;
  std::set<Guid> failed;  // Switches with a block that was not confirmed.
  bool in_sync = true;    // OpenSM knows every switch that has a path, and none failed.
  std::vector<Guid> drifted;
  std::uint64_t drifted_blocks = 0;
};

// Every call needs OpenSM's lock. A call that waits for the switches releases the lock meanwhile.
class Tables {
 public:
  explicit Tables(Subnet& subnet) : subnet_(subnet) {}

  const Routes& routes() const { return routes_; }

  // Replaces the routes by the switches' LFTs, and waits for the answers. If a block cannot be
  // read, it changes nothing and returns false. With `accept_gaps`, such a block counts as blank
  // instead.
  bool ReadSwitches(bool accept_gaps);

  // Whether the sweep that has just discovered the subnet can keep the tables as they are.
  bool CanStayUnchanged();

  // Fills the LFTs that OpenSM is about to write, by the LIDs that ports have now. Returns how many
  // blocks OpenSM will write.
  std::uint64_t FillForSweep();
  // Call it once OpenSM has written the LFTs that FillForSweep() filled. Writes the entries of LIDs
  // that changed owner, waits for the answers, and returns the number of blocks.
  std::uint64_t FinishSweep();

  // Holds `routes`, and leaves the writing to the next sweep.
  void Keep(Routes routes) {
    routes_ = std::move(routes);
    lids_.clear();
  }
  // Writes the blocks in which `routes` differs, and waits for the answers. Afterwards routes() is
  // `routes`, except that a block which was not confirmed has its old entries.
  WriteResult Write(Routes routes, const SwitchPaths& paths);

 private:
  struct Block {
    Guid node{};
    int number = 0;

    friend bool operator==(const Block&, const Block&) = default;
  };

  void Reassign();
  void Translate();
  void ExcludeUnknownSwitches(const Routes& before, const SwitchPaths& paths, WriteResult& result);
  void SetColumns(const Routes& before);
  std::vector<Block> Differing(const SwitchPaths* paths) const;
  void Flush(const SwitchPaths* paths, WriteResult& result);
  std::vector<Block> Await(std::vector<Block> blocks);
  void ReadBack(const SwitchPaths& paths, WriteResult& result);
  void Undo(std::span<const Block> unwritten, const Routes& before);

  Subnet& subnet_;
  Routes routes_;
  std::vector<Lid> lids_;            // By column; 0 for none.
  std::vector<Destination> owners_;  // By LID.
  bool lids_change_owner_ = false;   // If set, such LIDs stay blank until the next Reassign().
};

}  // namespace mapperd::opensm
