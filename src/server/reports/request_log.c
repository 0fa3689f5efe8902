#include "server/reports/request_log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "base/timestamp.h"
#include "server/budget.h"

#define FLUSH_INTERVAL_US (50 * MILLISECOND_US)
#define STALL_MS 1000

static void put_line(struct buffer *out, const struct logged_request *request)
{
    char time[TIMESTAMP_BYTES];
    char client[INET6_ADDRSTRLEN];
    timestamp_format(host_system.wall_us(&host_system) - request->duration_us, time);
    buffer_printf(out, "{\"time\":\"%s\",\"client\":\"%s\"", time,
                  socket_address_host(request->client, client));
    if (request->token_name[0] != '\0') {
        buffer_printf(out, ",\"token\":\"%s\"", request->token_name);
    }
    if (request->route != NULL) {
        buffer_printf(out, ",\"method\":\"%s\"", request->method);
    }
    buffer_printf(out, ",\"route\":\"%s\",\"status\":%u", route_label(request->route),
                  request->status);
    if (request->code != NULL) {
        buffer_printf(out, ",\"code\":\"%s\"", request->code);
    }
    buffer_printf(out, ",\"duration_ms\":%.3f,\"bytes_in\":%" PRIu64 "}\n",
                  (double)request->duration_us / MILLISECOND_US, request->received_bytes);
}

void request_log_add(struct request_log *log, const struct logged_request *request)
{
    struct buffer line = {0};
    put_line(&line, request);
    pthread_mutex_lock(&log->mutex);
    if (!line.failed && log->waiting.size < REQUEST_LOG_BYTES) {
        buffer_put(&log->waiting, line.bytes, line.size);
    } else {
        log->dropped++;
    }
    pthread_mutex_unlock(&log->mutex);
    buffer_free(&line);
}

/* Whole lines, and no more than a pipe that is ready takes without blocking. */
static size_t piece_size(struct slice lines)
{
    size_t size = LESSER(lines.size, PIPE_BUF);
    while (size > 1 && lines.bytes[size - 1] != '\n') {
        size--;
    }
    return size;
}

static void write_lines(struct request_log *log, struct slice lines)
{
    while (lines.size > 0) {
        if (poll(&(struct pollfd){log->descriptor, POLLOUT, 0}, 1, STALL_MS) == 0) {
            if (log->closing) {
                break;
            }
            continue;
        }
        ssize_t size = write(log->descriptor, lines.bytes, piece_size(lines));
        if (size <= 0) {
            break;
        }
        lines = (struct slice){lines.bytes + size, lines.size - (size_t)size};
    }
    for (size_t i = 0; i < lines.size; i++) {
        log->dropped += lines.bytes[i] == '\n';
    }
}

static void run_writer(void *context)
{
    struct request_log *log = context;
    for (bool is_last = false; !is_last;) {
        host_system.wait(&host_system, &log->parker,
                         host_system.now_us(&host_system) + FLUSH_INTERVAL_US);
        is_last = log->closing;
        pthread_mutex_lock(&log->mutex);
        struct buffer lines = log->waiting;
        log->waiting = (struct buffer){0};
        pthread_mutex_unlock(&log->mutex);
        write_lines(log, buffer_slice(&lines));
        buffer_free(&lines);
    }
}

static tally_status open_path(const char *path, int *descriptor, struct call *call)
{
    *descriptor = strcmp(path, "-") == 0
                      ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                      : open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);
    return *descriptor >= 0
               ? TALLY_OK
               : call_fail_errno(call, TALLY_INVALID, errno, "cannot open the request log");
}

tally_status request_log_open(struct request_log *log, const char *path, struct call *call)
{
    tally_status status = open_path(path, &log->descriptor, call);
    if (status != TALLY_OK) {
        return status;
    }
    log->path = path;
    pthread_mutex_init(&log->mutex, NULL);
    log->writer = host_system.start(&host_system, run_writer, log);
    return log->writer != NULL ? TALLY_OK : call_no_memory(call);
}

/* dup2 replaces the file under the writer in one step. */
tally_status request_log_reopen(struct request_log *log, struct call *call)
{
    int descriptor = -1;
    tally_status status = log->path == NULL ? TALLY_OK : open_path(log->path, &descriptor, call);
    if (descriptor >= 0) {
        dup2(descriptor, log->descriptor);
        fcntl(log->descriptor, F_SETFD, FD_CLOEXEC);
        close(descriptor);
    }
    return status;
}

void request_log_close(struct request_log *log)
{
    if (log->writer != NULL) {
        log->closing = true;
        host_system.unpark(&host_system, &log->parker);
        host_system.join(&host_system, log->writer);
    }
    if (log->path != NULL) {
        close(log->descriptor);
        pthread_mutex_destroy(&log->mutex);
    }
}
