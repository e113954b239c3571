// Hands each map to the node's clients once the switches have had it, and completes its history.
#pragma once

#include <map>
#include <thread>

#include "mapperd/host/board.h"
#include "mapperd/host/mailbox.h"
#include "mapperd/host/map_file.h"
#include "mapperd/install/installer.h"
#include "mapperd/service/server.h"
#include "mapperd/store/store.h"

namespace mapperd {

// Has a thread of its own, so that writing files never delays a repair. No call blocks.
class Activator {
 public:
  Activator(MapFileWriter map_file, Server& server, Store& store, Board& board);

  void Activate(Release release);
  void Record(Release release);  // Only completes its history.

 private:
  struct Mail {
    std::optional<Release> active;
    std::map<Epoch, Release> to_record;
  };

  void Run(const std::stop_token& stop);
  void Publish(Release release);
  void WriteMapFile();

  MapFileWriter map_file_;
  Server& server_;
  Store& store_;
  Board& board_;
  Mailbox<Mail> mailbox_;
  Release active_;
  std::shared_ptr<const Map> in_map_file_;
  std::jthread thread_;
};

}  // namespace mapperd
