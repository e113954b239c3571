// A job that uses the directory of port names, as the user given: names-user RUN_DIR UID.
// Each line of input is one of these, and the answer is the port that was found, or a number.
//   publish NAME PORT FLAGS | lookup NAME OWNER|- TIMEOUT_MS | withdraw NAME | fork | descriptors
#include <grp.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <iostream>
#include <sstream>

#include "mapclient_names.h"

namespace {

std::string Obey(const char* run_dir, const std::string& line) {
  std::string verb;
  std::string name;
  std::string text;
  int number = 0;
  std::istringstream(line) >> verb >> name >> text >> number;
  if (verb == "publish") {
    return std::to_string(mapc_name_publish(run_dir, name.c_str(), text.c_str(), number));
  }
  if (verb == "withdraw") return std::to_string(mapc_name_withdraw(run_dir, name.c_str()));
  if (verb == "descriptors") {
    return std::to_string(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
  }
  if (verb == "fork") {  // The child lives until the console closes.
    pollfd console{.fd = STDIN_FILENO, .events = POLLRDHUP};
    const pid_t child = fork();
    if (child == 0) _exit(poll(&console, 1, -1));
    return std::to_string(child);
  }
  std::array<char, MAPC_MAX_PORT_NAME + 1> port{};
  const mapc_status status =
      mapc_name_lookup(run_dir, name.c_str(), text == "-" ? nullptr : text.c_str(), number,
                       port.data(), port.size());
  return status == MAPC_OK ? port.data() : std::to_string(status);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const uid_t user = std::strtoul(argv[2], nullptr, 10);
  if (setgroups(0, nullptr) != 0 || setgid(user) != 0 || setuid(user) != 0) return 2;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << Obey(argv[1], line) << '\n' << std::flush;
  }
}
