#include "cli/run/consumer.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/temporary.h"
#include "json/writer.h"

#define WRITE_BYTES (64 * KIB)

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it */

static tally_status write_lines(struct consumer *consumer, struct call *call)
{
    struct buffer *lines = &consumer->lines;
    if (lines->failed) {
        return call_no_memory(call);
    }
    if (lines->size == 0) {
        return TALLY_OK;
    }
    tally_status status =
        consumer->batch == NULL ? temporary_open(&consumer->batch, call) : TALLY_OK;
    if (status == TALLY_OK && fwrite(lines->bytes, lines->size, 1, consumer->batch) != 1) {
        status = temporary_fail("write", call);
    }
    buffer_clear(lines);
    return status;
}

tally_status consumer_add(struct consumer *consumer, const tally_event *event, struct call *call)
{
    json_put_event(&consumer->lines, event);
    buffer_put_byte(&consumer->lines, '\n');
    return consumer->lines.size >= WRITE_BYTES ? write_lines(consumer, call) : TALLY_OK;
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

static tally_status run_on_batch(const struct consumer *consumer, struct call *call)
{
    if (fseek(consumer->batch, 0, SEEK_SET) != 0) {
        return temporary_fail("read", call);
    }
    signal(SIGCHLD, SIG_DFL); /* inherited as ignored, it would discard the exit status */
    pid_t child = 0;
    int ending = 0;
    int cause = spawn(consumer->command, fileno(consumer->batch), &child);
    while (cause == 0 && waitpid(child, &ending, 0) < 0) {
        cause = errno == EINTR ? 0 : errno;
    }
    if (cause != 0) {
        return call_fail_errno(call, TALLY_IO, cause, "run the command of --exec");
    }
    if (ending == 0) {
        return TALLY_OK;
    }
    return call_fail(call, TALLY_IO, "the command of --exec %s %d, so its batch will come again",
                     WIFEXITED(ending) ? "exited with status" : "was ended by signal",
                     WIFEXITED(ending) ? WEXITSTATUS(ending) : WTERMSIG(ending));
}

tally_status consumer_run(struct consumer *consumer, struct call *call)
{
    tally_status status = write_lines(consumer, call);
    if (status == TALLY_OK && consumer->batch != NULL) {
        status = run_on_batch(consumer, call);
        fclose(consumer->batch);
        consumer->batch = NULL;
    }
    return status;
}

void consumer_free(struct consumer *consumer)
{
    buffer_free(&consumer->lines);
    if (consumer->batch != NULL) {
        fclose(consumer->batch);
    }
}
