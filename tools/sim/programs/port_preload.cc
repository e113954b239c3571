// ibsim's shim crashes on an answer that comes after its port was closed, which the kernel would
// drop. A candidate closes its port whenever it steps down. Preloaded, this keeps the first port
// open for good, and hands it out again.
#include <dlfcn.h>
#include <infiniband/umad.h>

extern "C" {

int umad_open_port(const char* ca_name, int portnum) {
  static int port = -1;
  const auto real = reinterpret_cast<decltype(&umad_open_port)>(dlsym(RTLD_NEXT, "umad_open_port"));
  return port >= 0 ? port : port = real(ca_name, portnum);
}

int umad_register(int portid, int mgmt_class, int mgmt_version, uint8_t rmpp_version,
                  long method_mask[16 / sizeof(long)]) {
  static int agent = -1;
  const auto real = reinterpret_cast<decltype(&umad_register)>(dlsym(RTLD_NEXT, "umad_register"));
  return agent >= 0 ? agent
                    : agent = real(portid, mgmt_class, mgmt_version, rmpp_version, method_mask);
}

int umad_close_port(int /*portid*/) { return 0; }

}  // extern "C"
