#include "platform/sockets.h"

#include <poll.h>
#include <sched.h>

int sockets_open(int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int sockets_accept(int listener, struct sockaddr *peer, socklen_t *peer_size)
{
    return accept4(listener, peer, peer_size, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

bool sockets_peer_has_closed(int socket)
{
    return poll(&(struct pollfd){.fd = socket, .events = POLLRDHUP}, 1, 0) > 0;
}

size_t sockets_processor_count(void)
{
    cpu_set_t processors;
    bool known = sched_getaffinity(0, sizeof processors, &processors) == 0;
    return known ? (size_t)CPU_COUNT(&processors) : 1;
}
