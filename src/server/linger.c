#include "server/linger.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define LINGER_US (5 * SECOND_US)
#define SILENCE_MS 1000

struct lingerer {
    struct job job;
    struct server *server;
    int fd;
};

static void run(struct job *job)
{
    struct lingerer *lingerer = CONTAINER_OF(job, struct lingerer, job);
    struct server *server = lingerer->server;
    int64_t until_us = server_now_us() + LINGER_US;
    char dropped[16 * KIB];
    bool open = true;
    while (open && server->phase != PHASE_ABANDONING && server_now_us() < until_us) {
        open = poll(&(struct pollfd){lingerer->fd, POLLIN, 0}, 1, SILENCE_MS) > 0 &&
               read(lingerer->fd, dropped, sizeof dropped) > 0;
    }
    close(lingerer->fd);
    free(lingerer);
    server->lingering--;
}

void linger_start(struct server *server, int socket)
{
    bool has_room = server->lingering++ < LINGER_MOST_SOCKETS;
    int fd = has_room ? fcntl(socket, F_DUPFD_CLOEXEC, 0) : -1;
    struct lingerer *lingerer = fd < 0 ? NULL : malloc(sizeof *lingerer);
    if (lingerer != NULL) {
        *lingerer = (struct lingerer){.job = {.run = run}, .server = server, .fd = fd};
        worker_pool_add(&server->pools[POOL_LINGER], &lingerer->job);
        return;
    }
    if (fd >= 0) {
        close(fd);
    }
    server->lingering--;
}
