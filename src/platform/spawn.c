/* process_spawn, which is the same on every platform. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <unistd.h>

#include "platform/process.h"

/* POSIX leaves this declaration to the program. */
#ifdef __APPLE__ /* where only an executable has the variable */
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#else
extern char **environ; /* NOLINT(readability-redundant-declaration) */
#endif

/* A child would inherit this thread's blocked signals, and an ignored SIGPIPE. */
static int spawn_with(const posix_spawn_file_actions_t *actions, char *const words[], pid_t *id)
{
    posix_spawnattr_t attributes;
    int cause = posix_spawnattr_init(&attributes);
    if (cause != 0) {
        return cause;
    }
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    cause = posix_spawnp(id, words[0], actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

static int spawn(char *const words[], int output, pid_t *id)
{
    posix_spawn_file_actions_t actions;
    int cause = posix_spawn_file_actions_init(&actions);
    if (cause != 0) {
        return cause;
    }
    bool ready =
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0 &&
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) == 0;
    cause = ready ? spawn_with(&actions, words, id) : ENOMEM;
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

int process_spawn(char *const words[], pid_t *id, int *output)
{
    int ends[2];
    if (process_pipe(ends) != 0) {
        return errno;
    }
    int cause = fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 ? spawn(words, ends[1], id) : errno;
    close(ends[1]);
    if (cause != 0) {
        close(ends[0]);
        return cause;
    }
    *output = ends[0];
    return 0;
}
