#include "cli/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/signals.h"

static tally_status refuse(struct input *input, int cause)
{
    if (signals_caught() != 0) {
        return TALLY_CANCELLED;
    }
    return call_fail_errno(&input->cli->own, TALLY_INVALID, cause, "cannot read %s",
                           input->name.text);
}

tally_status input_open(struct input *input, struct cli *cli)
{
    const char *path = cli->arguments.operands[0];
    bool named = path != NULL && strcmp(path, "-") != 0;
    *input = (struct input){.cli = cli, .name = argument_shown(named ? path : "standard input")};
    input->fd = named ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;

    struct stat file;
    if (input->fd < 0 || fstat(input->fd, &file) != 0) {
        return refuse(input, errno);
    }
    if (S_ISDIR(file.st_mode)) {
        return refuse(input, EISDIR);
    }
    input->progress = progress_start(S_ISREG(file.st_mode) ? (uint64_t)file.st_size : 0);
    if (isatty(input->fd)) {
        input->progress.due_us = NEVER_US;
        cli_say("reading JSON from the terminal; end it with Ctrl-D");
    }
    return TALLY_OK;
}

tally_status input_read(struct input *input, void *bytes, size_t capacity, size_t *size)
{
    input->started = true;
    for (;;) {
        ssize_t got = signals_await(input->fd, POLLIN) ? read(input->fd, bytes, capacity) : 0;
        if (signals_caught() != 0) {
            return TALLY_CANCELLED;
        }
        if (got >= 0) {
            *size = (size_t)got;
            input->progress.bytes += *size;
            return TALLY_OK;
        }
        if (errno != EINTR && errno != EAGAIN) {
            return refuse(input, errno);
        }
    }
}

tally_status input_close(struct input *input, tally_status status)
{
    struct cli *cli = input->cli;
    progress_end(&input->progress);
    if (input->fd > STDERR_FILENO) {
        close(input->fd);
    }
    bool blamed = status == TALLY_INVALID || status == TALLY_CONFLICT;
    if (blamed && input->started && cli->own.message[0] == '\0') {
        call_fail(&cli->own, status, "%s: %s", input->name.text, cli->library.message);
    }
    return status;
}
