#include "platform/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static int set_flags(int fd)
{
    if (fd >= 0 && (fcntl(fd, F_SETFD, FD_CLOEXEC) != 0 || fcntl(fd, F_SETFL, O_NONBLOCK) != 0)) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    return fd;
}

int sockets_open(int family)
{
    return set_flags(socket(family, SOCK_STREAM, 0));
}

int sockets_accept(int listener, struct sockaddr *peer, socklen_t *peer_size)
{
    return set_flags(accept(listener, peer, peer_size));
}

bool sockets_peer_has_closed(int socket)
{
    char byte;
    ssize_t size = recv(socket, &byte, 1, MSG_PEEK);
    return size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}

size_t sockets_processor_count(void)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (size_t)count : 1;
}
