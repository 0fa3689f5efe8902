#include "server/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"
#include "platform/sockets.h"

bool socket_address_parse(const char *text, bool needs_port, union socket_address *address)
{
    bool bracketed = text[0] == '[';
    char host[INET6_ADDRSTRLEN] = "";
    size_t size = strcspn(text + bracketed, bracketed ? "]" : ":");
    const char *rest = text + bracketed + size;
    if (size >= sizeof host || (bracketed && *rest++ != ']')) {
        return false;
    }
    memcpy(host, text + bracketed, size);

    uint64_t port = 0;
    bool has_port = rest[0] == ':' && text_to_u64(rest + 1, &port) && port <= UINT16_MAX;
    if (!has_port && (needs_port || rest[0] != '\0')) {
        return false;
    }
    if (bracketed) {
        address->v6 =
            (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
        return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
    }
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET,
                                       .sin_port = htons((uint16_t)port),
                                       .sin_addr = {htonl(INADDR_LOOPBACK)}};
    return strcasecmp(host, "localhost") == 0 ||
           inet_pton(AF_INET, host, &address->v4.sin_addr) == 1;
}

bool socket_address_is_loopback(const union socket_address *address)
{
    if (address->any.sa_family == AF_INET6) {
        return memcmp(&address->v6.sin6_addr, &in6addr_loopback, sizeof in6addr_loopback) == 0;
    }
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

const char *socket_address_host(const struct sockaddr *address, char host[INET6_ADDRSTRLEN])
{
    const void *any = address;
    return address->sa_family == AF_INET6
               ? inet_ntop(AF_INET6, &((const struct sockaddr_in6 *)any)->sin6_addr, host,
                           INET6_ADDRSTRLEN)
               : inet_ntop(AF_INET, &((const struct sockaddr_in *)any)->sin_addr, host,
                           INET6_ADDRSTRLEN);
}

static void set_url(struct socket_listener *listener, const char *scheme,
                    const union socket_address *address)
{
    char host[INET6_ADDRSTRLEN];
    bool is_v6 = address->any.sa_family == AF_INET6;
    snprintf(listener->url, sizeof listener->url, is_v6 ? "%s://[%s]:%hu" : "%s://%s:%hu", scheme,
             socket_address_host(&address->any, host),
             ntohs(is_v6 ? address->v6.sin6_port : address->v4.sin_port));
}

tally_status listener_open(struct socket_listener *listener, const union socket_address *address,
                           const char *scheme, struct call *call)
{
    union socket_address bound = *address;
    socklen_t size = address->any.sa_family == AF_INET6 ? sizeof bound.v6 : sizeof bound.v4;
    int fd = sockets_open(address->any.sa_family);
    bool listening = fd >= 0 &&
                     setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                     bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
                     getsockname(fd, &bound.any, &size) == 0;
    int cause = errno;
    listener->fd = fd;
    set_url(listener, scheme, &bound);
    return listening ? TALLY_OK
                     : call_fail_errno(call, TALLY_IO, cause, "cannot listen on %s", listener->url);
}

void listener_close(struct socket_listener *listener)
{
    if (listener->fd >= 0) {
        close(listener->fd);
        listener->fd = -1;
    }
}
