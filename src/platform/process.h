/* Starting programs, and descriptors that they do not inherit. */
#ifndef TALLY_PLATFORM_PROCESS_H
#define TALLY_PLATFORM_PROCESS_H

#include <sys/types.h>

/* As pipe and socket, but closed on exec. Plain POSIX takes two steps for that, so there a program
 * that another thread starts in between inherits the descriptor. */
int process_pipe(int ends[2]);
int process_socket(int family, int type, int protocol);

/* Starts `words[0]`, found by PATH, with ordinary signals and with /dev/null as its standard input
 * and error. Its standard output can be read from `*output` without blocking. The caller closes
 * that, and waits for `*id`. Returns 0 or an errno. */
int process_spawn(char *const words[], pid_t *id, int *output);

#endif
