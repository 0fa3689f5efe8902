/* The listening socket, and what counts as this machine. */
#ifndef TALLY_SERVER_LISTENER_H
#define TALLY_SERVER_LISTENER_H

#include <netinet/in.h>

#include "base/call.h"

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct socket_listener {
    int fd; /* or -1 */
    char url[sizeof "https://[]:65535" + INET6_ADDRSTRLEN];
};

/* Takes HOST:PORT, where HOST is an IPv4 address, an IPv6 address in brackets, or localhost. It
 * never asks the DNS, whose answer is not ours to trust. The port may be missing if `needs_port` is
 * false. */
bool socket_address_parse(const char *text, bool needs_port, union socket_address *address);
bool socket_address_is_loopback(const union socket_address *address);

/* Writes the IP address to `host`, and gives that. */
const char *socket_address_host(const struct sockaddr *address, char host[INET6_ADDRSTRLEN]);

tally_status listener_open(struct socket_listener *listener, const union socket_address *address,
                           const char *scheme, struct call *call);
void listener_close(struct socket_listener *listener);

#endif
