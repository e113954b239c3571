// mapperd-candidate CREDENTIAL MEMBER...: a leader that a test can kill or stop. It prints a prompt
// once it leads. For each line of input, it tries to commit a first map under its original term.
#include <iostream>

#include "tests/fabric/etcd/candidate.h"

int main(int argc, char** argv) {
  using namespace mapperd;
  test::Candidate candidate({.members = {argv + 2, argv + argc},
                             .cluster = "test",
                             .name = "child",
                             .lease = std::chrono::seconds(2)},
                            argv[1]);
  const std::unique_ptr<Store> store = candidate.LeadersStore();
  for (std::string line; std::cout << "ready> " << std::flush, std::getline(std::cin, line);) {
    std::cout << test::Commit(*store, test::RandomHistory(1, 1), 1) << '\n';
  }
}
