#include "cli/output.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/signals.h"
#include "platform/files.h"
#include "json/writer.h"

#define FLUSH_BYTES (64 * KIB)

static tally_status fail(struct output *output, int error)
{
    output->error = error;
    return TALLY_IO;
}

/* Writes from `*text`, and leaves in it what could not be written. */
static tally_status write_out(struct output *output, struct buffer *text)
{
    tally_status status = TALLY_OK;
    size_t done = 0;
    while (status == TALLY_OK && done < text->size) {
        if (!signals_await(STDOUT_FILENO, POLLOUT)) {
            status = TALLY_CANCELLED;
            break;
        }
        /* A pipe that is ready takes PIPE_BUF bytes at once; more could block past the signal. */
        size_t most = signals_caught() != 0 ? PIPE_BUF : text->size;
        ssize_t size = write(STDOUT_FILENO, text->bytes + done, LESSER(text->size - done, most));
        if (size >= 0) {
            done += (size_t)size;
        } else if (errno != EINTR && errno != EAGAIN) {
            status = fail(output, errno);
        }
    }
    if (done > 0) {
        text->size -= done;
        memmove(text->bytes, text->bytes + done, text->size);
    }
    return status;
}

tally_status output_flush(struct output *output)
{
    if (output->error != 0) {
        return TALLY_IO;
    }
    struct buffer *text = &output->text;
    if (output->terminal && !text->failed) {
        json_put_for_terminal(&output->escaped, buffer_slice(text));
        buffer_clear(text);
        text = &output->escaped;
    }
    return text->failed ? fail(output, ENOMEM) : write_out(output, text);
}

tally_status output_flush_if_full(struct output *output)
{
    bool due = output->text.size >= FLUSH_BYTES || output->text.failed;
    return due ? output_flush(output) : TALLY_OK;
}

tally_status output_end_line(struct output *output)
{
    buffer_put_byte(&output->text, '\n');
    return output_flush_if_full(output);
}

tally_status output_sync(struct output *output)
{
    tally_status status = output_flush(output);
    struct stat file;
    if (status == TALLY_OK && fstat(STDOUT_FILENO, &file) == 0 && S_ISREG(file.st_mode)) {
        int cause = file_sync(STDOUT_FILENO);
        return cause == 0 ? TALLY_OK : fail(output, cause);
    }
    return status;
}

bool output_is_a_pipe(void)
{
    struct stat file;
    return fstat(STDOUT_FILENO, &file) == 0 && (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode));
}

bool output_is_abandoned(struct output *output)
{
    struct pollfd reader = {.fd = STDOUT_FILENO};
    if (output->error == 0 && poll(&reader, 1, 0) > 0) {
        output->error = EPIPE;
    }
    return output->error == EPIPE;
}

void output_free(struct output *output)
{
    buffer_free(&output->text);
    buffer_free(&output->escaped);
}
