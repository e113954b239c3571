// OpenSM's hop tables, which it expects of every routing engine. While mapperd routes, they decide
// nothing. Every call needs OpenSM's lock.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

struct osm_opensm;
struct osm_switch;

namespace mapperd::opensm {

class HopTables {
 public:
  explicit HopTables(osm_opensm* opensm) : opensm_(opensm) {}

  // Fills the tables with plain distances. Returns false if OpenSM must fill them.
  bool Fill();
  // Whether the switches and their cables are as they were when Fill() last succeeded.
  bool AreCurrent() const;

 private:
  // The switches in OpenSM's order, and their ports that lead to other switches.
  struct Cabling {
    std::vector<osm_switch*> switches;
    std::vector<std::uint16_t> lids;
    std::vector<std::vector<std::uint8_t>> ports;
    std::vector<std::vector<std::uint32_t>> neighbours;

    friend bool operator==(const Cabling&, const Cabling&) = default;
  };
  std::optional<Cabling> ReadCabling() const;

  osm_opensm* opensm_;
  std::optional<Cabling> cabling_;
};

}  // namespace mapperd::opensm
