/* What a server needs of sockets beyond the calls that every system spells alike. */
#ifndef TALLY_PLATFORM_SOCKETS_H
#define TALLY_PLATFORM_SOCKETS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>

/* These give a stream socket that does not block and is closed on exec, or -1 with errno set. */
int sockets_open(int family);
int sockets_accept(int listener, struct sockaddr *peer, socklen_t *peer_size);

/* Whether the peer has closed its side, or the connection has failed. It never blocks or consumes
 * input. On plain POSIX, input that is still unread hides the close. */
bool sockets_peer_has_closed(int socket);

/* How many event loops can run at once: the processors that this process may use, at least 1. */
size_t sockets_processor_count(void);

#endif
