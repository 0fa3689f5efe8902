/* Closing a socket with unread input resets the connection, and a client that is still sending then
 * never sees why it was refused. So the input is read and dropped for a little longer. */
#ifndef TALLY_SERVER_LINGER_H
#define TALLY_SERVER_LINGER_H

#include "server/state.h"

#define LINGER_MOST_SOCKETS 16

/* Takes a copy of a socket that is about to be closed, unless too many linger already. */
void linger_start(struct server *server, int socket);

#endif
