/* Credentials that a profile's credential_process prints.
 *
 * The command runs without a shell, as under the AWS CLI. It gets neither our standard input, which
 * may be an import, nor our standard error; it can still prompt on the terminal. Messages show only
 * the program's name, for its arguments and its output may be secret. */
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "aws/credentials/source.h"
#include "platform/process.h"

#define POLL_US (5 * MILLISECOND_US)

struct child {
    pid_t id;   /* 0 once it has ended */
    int output; /* does not block */
    int ending; /* as from waitpid */
};

/* The JavaScript SDK runs the command in a shell, so profiles have ~ and $HOME in its path. */
static tally_status child_start(struct child *child, char **words, struct search *search)
{
    char *written = words[0];
    const char *program = config_expand_path(written, search->arena);
    words[0] = program == NULL ? NULL : arena_text(search->arena, program, strlen(program));
    int cause = words[0] == NULL ? ENOMEM : process_spawn(words, &child->id, &child->output);
    words[0] = written;
    if (cause == ENOMEM) {
        return call_no_memory(search->call);
    }
    return cause == 0 ? TALLY_OK
                      : call_fail_errno(search->call, TALLY_IO, cause, "cannot start it");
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
    struct document answer;
    tally_status status =
        json == NULL ? call_no_memory(search->call) : source_parse(search, json, &answer);
    if (status == TALLY_OK &&
        strcmp(config_either(document_get(&answer, "Version"), ""), "1") != 0) {
        return call_fail(search->call, TALLY_IO, "its answer lacks \"Version\": 1");
    }
    return status == TALLY_OK ? source_accept_document(search, &answer, names) : status;
}

tally_status source_process(struct search *search)
{
    const char *command = profile_get(&search->profile, "credential_process");
    if (command == NULL) {
        return TALLY_OK;
    }
    char **words = NULL;
    tally_status status = config_split_words(command, search->arena, &words, search->call);
    if (status != TALLY_OK) {
        return status == TALLY_INVALID
                   ? call_fail(search->call, status, "credential_process has an open quote")
                   : status;
    }
    struct child child = {0};
    struct buffer output = {0};
    status = child_start(&child, words, search);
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
