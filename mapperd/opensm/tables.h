// The routes that the plug-in holds, and their way into the switches. They are the waves issued so
// far, never a goal: OpenSM may write any block of them at any moment.
#pragma once

#include <set>
#include <vector>

#include "core/fabric/routes.h"
#include "mapperd/opensm/subnet.h"

namespace mapperd::opensm {

// How to reach one switch, and which of its blocks to read back first.
struct Way {
  DirectedRoute route;
  bool is_live = false;
  std::vector<int> doubted_blocks;
};
using Ways = absl::flat_hash_map<Guid, Way>;

struct WriteResult {
  std::uint64_t blocks = 0;
  std::set<Guid> failed;  // Switches with a block that was not confirmed.
  bool in_step = true;    // OpenSM knows every way's switch, and none failed.
  std::vector<Guid> drifted;
  std::uint64_t drifted_blocks = 0;
};

// Every call needs OpenSM's lock. Those that wait for switches release it meanwhile.
class Tables {
 public:
  explicit Tables(Subnet& subnet) : subnet_(subnet) {}

  const Routes& routes() const { return routes_; }

  // Replaces the routes by what the switches hold. Waits. If part of that cannot be read, it
  // changes nothing and returns false, unless told to take that part for blank.
  bool ReadSwitches(bool accept_gaps);

  // Whether the sweep that has just discovered the subnet can keep the tables as they are.
  bool ServeAsTheyAre();

  // Fills the tables that OpenSM is about to write, by the LIDs that ports have now. Returns how
  // many blocks it will write. FinishSweep must follow once it has; that waits.
  std::uint64_t FillForSweep();
  std::uint64_t FinishSweep();

  // Holds `routes`, and leaves the writing to the next sweep.
  void Keep(Routes routes) {
    routes_ = std::move(routes);
    lids_.clear();
  }
  // Holds `routes` and writes what differs, less the entries that a switch did not take. Waits.
  WriteResult Write(Routes routes, const Ways& ways);

 private:
  struct Block {
    Guid node{};
    int number = 0;
  };

  void Reassign();
  void Translate();
  void SpareUnknownSwitches(const Routes& before, const Ways& ways, WriteResult& result);
  void SetColumns(const Routes& before);
  std::vector<Block> Differing(const Ways* ways) const;
  void Flush(const Ways* ways, WriteResult& result);
  std::vector<Block> Await(std::vector<Block> blocks);
  void ReadBack(const Ways& ways, WriteResult& result);
  void Undo(std::span<const Block> unwritten, const Routes& before);

  Subnet& subnet_;
  Routes routes_;
  std::vector<Lid> lids_;            // By column; 0 for none.
  std::vector<Destination> owners_;  // By LID.
  bool lids_change_hands_ = false;   // Some are blank until the next Reassign().
};

}  // namespace mapperd::opensm
