#include "sql/proxy.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/host.h"
#include "contract/words.h"
#include "platform/process.h"

enum side { CLIENT, SERVER };

struct link {
    int sockets[2];
    struct buffer received[2];
    bool started; /* the client's first message has no type */
    bool stalled;
    bool pooler;
    bool held;
    struct thread *thread;
    struct link *next;
};

static struct {
    struct sockaddr_in server;
    struct sockaddr_in address;
    int listener;
    _Atomic bool stopping;
    struct thread *thread;
    struct link *links;
} proxy;

static _Atomic bool holding;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct plan {
    enum proxy_fault fault;
    size_t left;
    const char *types;
    const char *text;
} plan;

void proxy_arm(enum proxy_fault fault, size_t nth, const char *types, const char *text)
{
    pthread_mutex_lock(&mutex);
    plan = (struct plan){fault, nth, types, text};
    pthread_mutex_unlock(&mutex);
}

bool proxy_disarm(void)
{
    pthread_mutex_lock(&mutex);
    bool struck = plan.left == 0;
    plan.left = 0;
    pthread_mutex_unlock(&mutex);
    return struck;
}

bool proxy_has_struck(void)
{
    pthread_mutex_lock(&mutex);
    bool struck = plan.left == 0;
    pthread_mutex_unlock(&mutex);
    return struck;
}

void proxy_resume(void)
{
    atomic_store(&holding, false);
}

static bool strikes(struct link *link, struct slice message)
{
    pthread_mutex_lock(&mutex);
    bool struck =
        plan.left > 0 &&
        (plan.types == NULL || memchr(plan.types, message.bytes[0], strlen(plan.types)) != NULL) &&
        (plan.text == NULL ||
         memmem(message.bytes, message.size, plan.text, strlen(plan.text) + 1) != NULL) &&
        --plan.left == 0;
    link->stalled = struck && plan.fault == PROXY_STALL;
    link->pooler = struck && plan.fault == PROXY_POOLER;
    link->held = struck && plan.fault == PROXY_HOLD;
    if (link->held) {
        atomic_store(&holding, true);
    }
    pthread_mutex_unlock(&mutex);
    return struck;
}

/* The size of the whole message at `at`, or 0 if it has not all come. */
static size_t message_size(const struct link *link, enum side side, size_t at)
{
    const struct buffer *received = &link->received[side];
    size_t type = side == SERVER || link->started;
    uint32_t length = 0;
    if (received->size - at >= type + sizeof length) {
        memcpy(&length, received->bytes + at + type, sizeof length);
    }
    return length > 0 && received->size - at >= type + ntohl(length) ? type + ntohl(length) : 0;
}

/* Returns false when the link is over. */
static bool pass_on(struct link *link, enum side side)
{
    uint8_t bytes[64 * KIB];
    ssize_t got = read(link->sockets[side], bytes, sizeof bytes);
    if (got <= 0 || link->stalled) {
        return got > 0;
    }
    struct buffer *received = &link->received[side];
    buffer_put(received, bytes, (size_t)got);
    size_t at = 0;
    size_t sent = 0;
    bool struck = false;
    for (size_t size; !struck && (size = message_size(link, side, at)) > 0;) {
        struck = strikes(link, (struct slice){received->bytes + at, size});
        if (link->held) {
            send(link->sockets[!side], received->bytes, at, MSG_NOSIGNAL);
            sent = at;
            while (atomic_load(&holding)) {
                usleep(500);
            }
            struck = link->held = false;
        }
        at += struck ? 0 : size;
        link->started = true;
    }
    send(link->sockets[!side], received->bytes + sent, at - sent, MSG_NOSIGNAL);
    received->size -= at;
    memmove(received->bytes, received->bytes + at, received->size);
    return !struck || link->stalled;
}

/* The client hears of the cut at once, while the server may still be at work on what it got. */
static void relay(void *context)
{
    struct link *link = context;
    struct pollfd ends[] = {{link->sockets[CLIENT], POLLIN}, {link->sockets[SERVER], POLLIN}};
    bool open = connect(link->sockets[SERVER], (void *)&proxy.server, sizeof proxy.server) == 0;
    while (open && poll(ends, 2, -1) > 0) {
        open = pass_on(link, ends[CLIENT].revents != 0 ? CLIENT : SERVER);
    }
    if (link->pooler) {
        static const char error[] = "E\0\0\0\x19SFATAL\0C08006\0Mgone\0";
        send(link->sockets[CLIENT], error, sizeof error, MSG_NOSIGNAL);
    }
    close(link->sockets[CLIENT]);
    shutdown(link->sockets[SERVER], SHUT_WR);
    for (char rest[KIB]; read(link->sockets[SERVER], rest, sizeof rest) > 0;) {
    }
    close(link->sockets[SERVER]);
}

static void serve(void *context)
{
    for (int client; (client = accept(proxy.listener, NULL, NULL)) >= 0;) {
        if (proxy.stopping) {
            close(client);
            break;
        }
        fcntl(client, F_SETFD, FD_CLOEXEC);
        struct link *link = calloc(1, sizeof *link);
        assert(link != NULL);
        *link =
            (struct link){{client, process_socket(AF_INET, SOCK_STREAM, 0)}, .next = proxy.links};
        for (enum side side = CLIENT; side <= SERVER; side++) {
            setsockopt(link->sockets[side], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        }
        proxy.links = link;
        link->thread = host_system.start(&host_system, relay, link);
    }
}

const char *proxy_start(const char *url)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const char *port = strrchr(url, ':') + 1;
    proxy.server = address;
    proxy.server.sin_port = htons((uint16_t)strtol(port, NULL, 10));
    proxy.listener = process_socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(proxy.listener, (void *)&address, sizeof address), 0);
    assert_int_equal(listen(proxy.listener, 64), 0);
    assert_int_equal(getsockname(proxy.listener, (void *)&address, &(socklen_t){sizeof address}),
                     0);
    proxy.address = address;
    proxy.stopping = false;
    proxy.thread = host_system.start(&host_system, serve, NULL);
    return text("%s&port=%d&sslmode=disable&gssencmode=disable", url, ntohs(address.sin_port));
}

void proxy_stop(void)
{
    proxy.stopping = true;
    int waker = process_socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(waker, (void *)&proxy.address, sizeof proxy.address), 0);
    host_system.join(&host_system, proxy.thread);
    close(waker);
    close(proxy.listener);
    for (struct link *link; (link = proxy.links) != NULL; free(link)) {
        host_system.join(&host_system, link->thread);
        buffer_free(&link->received[CLIENT]);
        buffer_free(&link->received[SERVER]);
        proxy.links = link->next;
    }
}
