/* Takes the steps that its arguments name, and prints what each call gave.
 *   set KEY VALUE, publish NAME PORT, lookup NAME, unpublish NAME
 *   return world|self   errors return, through that communicator's handler
 *   hold                prints "holding", and waits to be killed
 *   split               for each level, the first rank of each rank's group, by falling rank
 *   misuse              splits with wrong arguments
 *   name SIZE */
#include <mapclient_mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void report(int code, const char* success) {
  const struct {
    int value;
    const char* name;
  } classes[] = {
      {MPI_ERR_ARG, "ARG"},   {MPI_ERR_COMM, "COMM"},   {MPI_ERR_INFO_VALUE, "INFO_VALUE"},
      {MPI_ERR_NAME, "NAME"}, {MPI_ERR_OTHER, "OTHER"}, {MPI_ERR_SERVICE, "SERVICE"},
      {MPI_ERR_PORT, "PORT"}};
  int error_class;
  MPI_Error_class(code, &error_class);
  const char* text = code == MPI_SUCCESS ? success : "another class";
  for (size_t i = 0; i < sizeof classes / sizeof classes[0]; ++i) {
    if (classes[i].value == error_class) text = classes[i].name;
  }
  puts(text);
  if (code == MPI_SUCCESS) return;
  char cause[MPI_MAX_ERROR_STRING];
  int length;
  MPI_Error_string(code, cause, &length);
  fprintf(stderr, "%s\n", cause);
}

static void split(const char* title, mapc_mpi_level level) {
  int rank;
  int ranks;
  MPI_Comm group;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  mapc_mpi_split(MPI_COMM_WORLD, level, -rank, &group);
  char first = '-';
  if (group != MPI_COMM_NULL) {
    first = (char)('0' + rank);
    MPI_Bcast(&first, 1, MPI_CHAR, 0, group);
    MPI_Comm_free(&group);
  }
  char all[11] = "";
  if (ranks >= (int)sizeof all) MPI_Abort(MPI_COMM_WORLD, 2);
  MPI_Gather(&first, 1, MPI_CHAR, all, 1, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("%s %s\n", all, title);
}

int main(int argc, char** argv) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Comm group;
  char text[MPI_MAX_PORT_NAME] = "";
  MPI_Init(&argc, &argv);
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (char** word = argv + 1; *word;) {
    const char* step = *word++;
    if (strcmp(step, "set") == 0) {
      if (info == MPI_INFO_NULL) MPI_Info_create(&info);
      MPI_Info_set(info, word[0], word[1]);
      word += 2;
    } else if (strcmp(step, "publish") == 0) {
      report(MPI_Publish_name(word[0], info, word[1]), "published");
      word += 2;
    } else if (strcmp(step, "lookup") == 0) {
      report(MPI_Lookup_name(*word++, info, text), text);
    } else if (strcmp(step, "unpublish") == 0) {
      report(MPI_Unpublish_name(*word++, info, text), "unpublished");
    } else if (strcmp(step, "return") == 0) {
      MPI_Comm_set_errhandler(strcmp(*word++, "self") == 0 ? MPI_COMM_SELF : MPI_COMM_WORLD,
                              MPI_ERRORS_RETURN);
    } else if (strcmp(step, "hold") == 0) {
      puts("holding");
      for (;;) pause();
    } else if (strcmp(step, "split") == 0) {
      split("host", MAPC_MPI_HOST);
      split("leaf", MAPC_MPI_LEAF);
      split("pod", MAPC_MPI_POD);
      split("cluster", MAPC_MPI_CLUSTER);
    } else if (strcmp(step, "misuse") == 0) {
      report(mapc_mpi_split(MPI_COMM_NULL, MAPC_MPI_HOST, 0, &group), "split");
      report(mapc_mpi_split(MPI_COMM_WORLD, MAPC_MPI_HOST, 0, NULL), "split");
      report(mapc_mpi_split(MPI_COMM_WORLD, MAPC_MPI_CLUSTER + 1, 0, &group), "split");
    } else if (strcmp(step, "name") == 0) {
      const mapc_status status = mapc_mpi_full_name(text, strtoul(*word++, NULL, 10));
      puts(status == MAPC_OK ? text : mapc_status_text(status));
    } else {
      MPI_Abort(MPI_COMM_WORLD, 2);
    }
  }
  if (info != MPI_INFO_NULL) MPI_Info_free(&info);
  MPI_Finalize();
  return 0;
}
