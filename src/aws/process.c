/* Credentials that a profile's credential_process prints.
 *
 * The command runs without a shell, as under the AWS CLI. It gets neither our standard input, which
 * may be an import, nor our standard error; it can still prompt on the terminal. Messages show only
 * the program's name, for its arguments and its output may be secret. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "aws/source.h"

#define POLL_US (5 * MILLISECOND_US)

struct child {
    pid_t id;   /* 0 once it has ended */
    int output; /* does not block */
    int ending; /* as from waitpid */
};

/* Moves one word from `*from` to `*to`, undoing quotes and backslashes as a shell would. False if a
 * quote is left open. */
static bool take_word(const char **from, char **to)
{
    char quote = '\0';
    const char *at = *from;
    for (; *at != '\0' && (quote != '\0' || (*at != ' ' && *at != '\t')); at++) {
        if (*at == quote) {
            quote = '\0';
        } else if (quote == '\0' && (*at == '"' || *at == '\'')) {
            quote = *at;
        } else {
            bool escapes = quote == '\0' || (quote == '"' && (at[1] == '"' || at[1] == '\\'));
            at += *at == '\\' && at[1] != '\0' && escapes;
            *(*to)++ = *at;
        }
    }
    *(*to)++ = '\0';
    *from = at + strspn(at, " \t");
    return quote == '\0';
}

static tally_status split_command(struct search *search, const char *command, char ***words)
{
    size_t size = strlen(command);
    char *to = arena_array(search->arena, size + 1, 1);
    *words = arena_array(search->arena, size + 1, sizeof **words);
    if (to == NULL || *words == NULL) {
        return call_no_memory(search->call);
    }
    char **word = *words;
    do {
        *word++ = to;
        if (!take_word(&command, &to)) {
            return call_fail(search->call, TALLY_INVALID, "credential_process has an open quote");
        }
    } while (*command != '\0');
    return TALLY_OK;
}

/* Returns an errno. The child starts with ordinary signals, whatever this thread's are. */
static int spawn_with(const posix_spawn_file_actions_t *actions, char **words, pid_t *id)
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

static int spawn(char **words, int output, pid_t *id)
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

static tally_status child_start(struct child *child, char **words, struct call *call)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return call_fail_errno(call, TALLY_IO, errno, "make a pipe");
    }
    int cause =
        fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 ? spawn(words, ends[1], &child->id) : errno;
    close(ends[1]);
    if (cause != 0) {
        close(ends[0]);
        return cause == ENOMEM ? call_no_memory(call)
                               : call_fail_errno(call, TALLY_IO, cause, "cannot start it");
    }
    child->output = ends[0];
    return TALLY_OK;
}

static void child_stop(struct child *child)
{
    close(child->output);
    if (child->id != 0 && kill(child->id, SIGKILL) == 0) {
        while (waitpid(child->id, NULL, 0) < 0 && errno == EINTR) {
        }
    }
}

static tally_status read_available(struct child *child, struct buffer *output, struct call *call)
{
    char block[4 * KIB];
    for (ssize_t size; (size = read(child->output, block, sizeof block)) > 0;) {
        buffer_put(output, block, (size_t)size);
        if (output->failed) {
            return call_no_memory(call);
        }
        if (output->size > SOURCE_MAX_BYTES) {
            return call_fail(call, TALLY_IO, "it printed more than %zu bytes", SOURCE_MAX_BYTES);
        }
    }
    return TALLY_OK;
}

/* Waits for the child's end, not the pipe's, which an agent that it started may hold open. If the
 * program reaps children itself, waitpid fails and the output alone decides. */
static tally_status child_await(struct child *child, struct buffer *output, struct call *call)
{
    int64_t deadline_us = call_deadline_us(call);
    for (;;) {
        if (waitpid(child->id, &child->ending, WNOHANG) != 0) {
            child->id = 0;
        }
        tally_status status = read_available(child, output, call);
        if (status != TALLY_OK || child->id == 0) {
            return status;
        }
        if (call_now_us(call) >= deadline_us) {
            return call_fail(call, TALLY_BUSY, "it did not finish in time");
        }
        if (call_sleep(call, POLL_US) != TALLY_OK) {
            return TALLY_CANCELLED;
        }
    }
}

static tally_status accept_output(struct search *search, int ending, struct buffer *output)
{
    static const char *const names[PART_COUNT] = {"AccessKeyId", "SecretAccessKey", "SessionToken",
                                                  "Expiration"};
    if (WIFSIGNALED(ending)) {
        return call_fail(search->call, TALLY_IO, "signal %d ended it", WTERMSIG(ending));
    }
    if (WEXITSTATUS(ending) != 0) {
        return call_fail(search->call, TALLY_IO,
                         "it exited with status %d; run it yourself to see why",
                         WEXITSTATUS(ending));
    }
    const char *json = buffer_text(output);
    return json == NULL ? call_no_memory(search->call)
                        : source_accept_json(search, json, names, true);
}

tally_status source_process(struct search *search)
{
    const char *command = profile_get(&search->profile, "credential_process");
    char **words = NULL;
    tally_status status = command == NULL ? TALLY_OK : split_command(search, command, &words);
    if (command == NULL || status != TALLY_OK) {
        return status;
    }
    struct child child = {0};
    struct buffer output = {0};
    status = child_start(&child, words, search->call);
    if (status == TALLY_OK) {
        status = child_await(&child, &output, search->call);
        child_stop(&child);
    }
    if (status == TALLY_OK) {
        status = accept_output(search, child.ending, &output);
    }
    buffer_free(&output);

    /* A shell's `NAME=secret program` would be taken for the program. */
    return call_wrap(search->call, status, "credential_process %.*s", (int)strcspn(words[0], "="),
                     words[0]);
}
