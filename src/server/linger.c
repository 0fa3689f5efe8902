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

void linger_start(struct server *server, int socket)
{
    bool has_room = server->lingering++ < LINGER_MOST_SOCKETS;
    int fd = has_room ? fcntl(socket, F_DUPFD_CLOEXEC, 0) : -1;
    struct lingerer *lingerer = fd < 0 ? NULL : malloc(sizeof *lingerer);
    if (lingerer != NULL) {
        *lingerer = (struct lingerer){.server = server, .fd = fd};
        lane_add(&server->lanes[LANE_LINGERING], &lingerer->job);
        return;
    }
    if (fd >= 0) {
        close(fd);
    }
    server->lingering--;
}

void linger_run(struct job *job)
{
    struct lingerer *lingerer = CONTAINER_OF(job, struct lingerer, job);
    struct server *server = lingerer->server;
    int64_t until_us = host_system.now_us(&host_system) + LINGER_US;
    char dropped[16 * KIB];
    bool open = true;
    while (open && server->phase != PHASE_ABANDONING &&
           host_system.now_us(&host_system) < until_us) {
        open = poll(&(struct pollfd){lingerer->fd, POLLIN, 0}, 1, SILENCE_MS) > 0 &&
               read(lingerer->fd, dropped, sizeof dropped) > 0;
    }
    close(lingerer->fd);
    free(lingerer);
    server->lingering--;
}
