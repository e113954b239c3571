/* What a new process pays for its first look-up. Prints the microseconds and the private kilobytes
 * of loading LIBRARY, and then of opening the map and finding a path from FROM to TO. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "mapclient.h"

#define FUNCTION(library, name) ((__typeof__(name)*)dlsym(library, #name))

static double Microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static long Kilobytes(const char* path, const char* key) {
  FILE* file = fopen(path, "r");
  char line[256];
  long found = 0;
  while (file != NULL && fgets(line, sizeof line, file) != NULL) {
    if (strncmp(line, key, strlen(key)) == 0) found = strtol(line + strlen(key), NULL, 10);
  }
  if (file == NULL || fclose(file) != 0) exit(1);
  return found;
}

/* Pages of its own, and its page tables. Those of the map's files are shared by all ranks. */
static long PrivateKilobytes(void) {
  return Kilobytes("/proc/self/smaps_rollup", "Anonymous:") +
         Kilobytes("/proc/self/status", "VmPTE:");
}

static int LookUp(void* library, char** names) {
  mapc_snapshot* map = NULL;
  mapc_port ends[2];
  mapc_path path;
  if (FUNCTION(library, mapc_snapshot_open)(NULL, &map) != MAPC_OK) return 1;
  for (int i = 0; i < 2; ++i) {
    uint32_t host = 0;
    if (FUNCTION(library, mapc_snapshot_find_name)(map, names[i], &host) != MAPC_OK ||
        FUNCTION(library, mapc_snapshot_port)(map, host, 0, &ends[i], sizeof ends[i]) != MAPC_OK) {
      return 1;
    }
  }
  return FUNCTION(library, mapc_snapshot_path)(map, ends[0].guid, ends[1].guid, 0, 0, &path,
                                               sizeof path) != MAPC_OK;
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const long bare = PrivateKilobytes();
  double start = Microseconds();
  void* library = dlopen(argv[1], RTLD_NOW);
  const double loading = Microseconds() - start;
  const long loaded = PrivateKilobytes();
  start = Microseconds();
  if (library == NULL || LookUp(library, argv + 2) != 0) return 1;
  const double looking = Microseconds() - start;
  printf("%f %ld %f %ld\n", loading, loaded - bare, looking, PrivateKilobytes() - loaded);
  return 0;
}
