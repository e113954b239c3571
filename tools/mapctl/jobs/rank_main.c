/* mapperd-rank: gives one rank of a job its own host's settings. It is separate from mapctl
 * because every rank runs it, and mapctl loads gRPC.
 *
 *   mapperd-rank PROGRAM ARGUMENT...   applies the settings, and executes the program
 *   mapperd-rank                       prints the settings, as a Slurm task prolog */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mapclient_settings.h"
#include "tools/mapctl/jobs/rank.h"

static int IsFirstOnHost(void) {
  const char* const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"};
  for (size_t i = 0; i < sizeof(names) / sizeof(*names); ++i) {
    const char* rank = getenv(names[i]);
    if (rank) return strcmp(rank, "0") == 0;
  }
  return 1;
}

static void ApplyToEnvironment(const char* name, const char* value, int is_prolog) {
  if (is_prolog && value) printf("export %s=%s\n", name, value);
  if (is_prolog && !value) printf("unset %s\n", name);
  if (!is_prolog && value) setenv(name, value, 1);
  if (!is_prolog && !value) unsetenv(name);
}

static void Apply(int is_prolog) {
  mapc_settings* settings = NULL;
  const char* run_dir = getenv("MAPPERD_RUN_DIR") ? NULL : getenv(RANK_RUN_DIR_VARIABLE);
  const mapc_status status = mapc_settings_open(run_dir, NULL, &settings);
  if (mapc_settings_transport(settings) == MAPC_TRANSPORT_NONE && IsFirstOnHost()) {
    char host[256] = "";
    gethostname(host, sizeof(host) - 1);
    fprintf(stderr, "mapperd-rank: no device is chosen on %s: %s\n", host,
            settings ? mapc_settings_text(settings) : mapc_status_text(status));
  }
  for (uint32_t i = 0; mapc_settings_name(settings, i); ++i) {
    ApplyToEnvironment(mapc_settings_name(settings, i), mapc_settings_value(settings, i),
                       is_prolog);
  }
  mapc_settings_close(settings);
}

static void ExecuteFrom(const char* folders, char** argv) {
  while (*folders) {
    const int length = (int)strcspn(folders, ":");
    char* path = NULL;
    if (asprintf(&path, "%.*s/%s", length, folders, argv[0]) < 0) return;
    execvp(path, argv);
    free(path);
    folders += length + (folders[length] == ':');
  }
}

static int Execute(char** argv) {
  /* Open MPI also looks in the folders of its --path, and in the working directory. */
  const int searches_more = getenv("OMPI_COMM_WORLD_RANK") && !strchr(argv[0], '/');
  const char* first = getenv("OMPI_exec_path");
  if (searches_more && first) ExecuteFrom(first, argv);
  execvp(argv[0], argv);
  const int cause = errno;
  if (searches_more) ExecuteFrom(".", argv);
  fprintf(stderr, "mapperd-rank: cannot run %s: %s\n", argv[0], strerror(cause));
  return cause == ENOENT ? 127 : 126;
}

int main(int argc, char** argv) {
  if (argc > 1 && argv[1][0] == '-') {
    fputs("usage: mapperd-rank PROGRAM [ARGUMENT...]; `mapctl exec` runs it for each rank\n",
          stderr);
    return 2;
  }
  Apply(argc <= 1);
  if (argc > 1) return Execute(argv + 1);
  /* The user's own prolog runs last, so its exports override ours. */
  char* next[] = {getenv(RANK_NEXT_PROLOG_VARIABLE), NULL};
  if (fflush(stdout) != 0) return 1;
  return next[0] ? Execute(next) : 0;
}
