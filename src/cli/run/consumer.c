#include "cli/run/consumer.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/temporary.h"
#include "json/writer.h"

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it */

static tally_status write_batch(FILE *file, const tally_event *const *events, size_t count,
                                struct call *call)
{
    struct buffer lines = {0};
    for (size_t i = 0; i < count; i++) {
        json_put_event(&lines, events[i]);
        buffer_put_byte(&lines, '\n');
    }
    tally_status status = lines.failed ? call_no_memory(call) : TALLY_OK;
    if (status == TALLY_OK &&
        (fwrite(lines.bytes, lines.size, 1, file) != 1 || fseek(file, 0, SEEK_SET) != 0)) {
        status = temporary_fail("write", call);
    }
    buffer_free(&lines);
    return status;
}

/* Gives an errno. The signals that this process ignores get their defaults back. */
static int spawn(const char *command, int input, pid_t *child)
{
    sigset_t ignored;
    sigemptyset(&ignored);
    sigaddset(&ignored, SIGPIPE);
    sigaddset(&ignored, SIGXFSZ);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &ignored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);

    int cause = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    if (cause == 0) {
        char *arguments[] = {"sh", "-c", (char *)command, NULL};
        cause = posix_spawn(child, "/bin/sh", &actions, &attributes, arguments, environ);
    }
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

static tally_status run_on_batch(const char *script, FILE *batch, struct call *call)
{
    signal(SIGCHLD, SIG_DFL); /* inherited as ignored, it would discard the exit status */
    pid_t child = 0;
    int ending = 0;
    int cause = spawn(script, fileno(batch), &child);
    while (cause == 0 && waitpid(child, &ending, 0) < 0) {
        cause = errno == EINTR ? 0 : errno;
    }
    if (cause != 0) {
        return call_fail_errno(call, TALLY_IO, cause, "run the command of --exec");
    }
    if (ending == 0) {
        return TALLY_OK;
    }
    return call_fail(call, TALLY_IO, "the command of --exec %s %d",
                     WIFEXITED(ending) ? "exited with status" : "was ended by signal",
                     WIFEXITED(ending) ? WEXITSTATUS(ending) : WTERMSIG(ending));
}

tally_status consumer_run(const char *command, uint64_t token, const tally_event *const *events,
                          size_t count, struct call *call)
{
    struct buffer script = {0};
    buffer_printf(&script, "export TALLY_FENCING_TOKEN=%" PRIu64 "; %s", token, command);
    FILE *batch = NULL;
    tally_status status =
        buffer_text(&script) == NULL ? call_no_memory(call) : temporary_open(&batch, call);
    status = status == TALLY_OK ? write_batch(batch, events, count, call) : status;
    status = status == TALLY_OK ? run_on_batch(buffer_text(&script), batch, call) : status;
    if (batch != NULL) {
        fclose(batch);
    }
    buffer_free(&script);
    return status;
}
