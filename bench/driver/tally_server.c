/* `tally serve` over one kept-alive loopback connection for each thread. Like the peers' clients,
 * this takes positions and payloads out of a reply and leaves the payloads unparsed. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "driver/store.h"
#include "support/measure.h"

struct client {
    int socket;
    FILE *input;
    struct buffer request;
    struct buffer body; /* of the request, and then of the reply */
};

static void *open_port(const char *port)
{
    return strdup(port);
}

static void *connect_to(void *port)
{
    struct client *client = calloc(1, sizeof *client);
    REQUIRE(client != NULL);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)number_argument(port)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    client->socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(connect(client->socket, (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(setsockopt(client->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    client->input = fdopen(client->socket, "r");
    REQUIRE(client->input != NULL);
    return client;
}

static void disconnect(void *connection)
{
    struct client *client = connection;
    fclose(client->input);
    buffer_free(&client->request);
    buffer_free(&client->body);
    free(client);
}

static void receive(struct client *client, size_t size)
{
    void *room = buffer_extend(&client->body, size);
    REQUIRE(room != NULL && fread(room, 1, size, client->input) == size);
}

static void receive_chunks(struct client *client)
{
    char line[32];
    for (size_t size = 1; size > 0;) {
        REQUIRE(fgets(line, sizeof line, client->input) != NULL);
        size = strtoul(line, NULL, 16);
        receive(client, size);
        REQUIRE(fgets(line, sizeof line, client->input) != NULL);
    }
}

/* Sends the request, and gives the reply's status. */
static long exchange(struct client *client)
{
    static const char length[] = "Content-Length:";
    struct slice request = buffer_slice(&client->request);
    REQUIRE(write(client->socket, request.bytes, request.size) == (ssize_t)request.size);
    buffer_clear(&client->request);
    buffer_clear(&client->body);

    char line[256];
    REQUIRE(fgets(line, sizeof line, client->input) != NULL);
    long status = strtol(line + strlen("HTTP/1.1"), NULL, 10);
    size_t size = SIZE_MAX;
    while (line[0] != '\r') {
        REQUIRE(fgets(line, sizeof line, client->input) != NULL);
        if (strncmp(line, length, strlen(length)) == 0) {
            size = strtoul(line + strlen(length), NULL, 10);
        }
    }
    if (size == SIZE_MAX) {
        receive_chunks(client);
    } else {
        receive(client, size);
    }
    REQUIRE(buffer_text(&client->body) != NULL);
    return status;
}

/* Where the next member of that name has its value, or NULL. */
static const char *value_of(const char *text, const char *member)
{
    const char *found = strstr(text, member);
    return found == NULL ? NULL : found + strlen(member);
}

static uint64_t number_of(const char *text, const char *member)
{
    const char *value = value_of(text, member);
    REQUIRE(value != NULL);
    return strtoull(value, NULL, 10);
}

static uint64_t append(void *connection, const struct bench_event *events, size_t count,
                       const struct bench_query *guard)
{
    struct client *client = connection;
    struct buffer *body = &client->body;
    buffer_clear(body);
    for (size_t i = 0; i < count; i++) {
        buffer_printf(body, "%s{\"type\":\"%s\",\"tags\":[\"%s\",\"%s\"],\"data\":%.*s}",
                      i == 0 ? "{\"events\":[" : ",", events[i].type, events[i].tags[0],
                      events[i].tags[1], PAYLOAD_BYTES, events[i].payload);
    }
    buffer_put_text(body, "]");
    if (guard != NULL) {
        buffer_printf(body,
                      ",\"condition\":{\"failIfEventsMatch\":{\"items\":[{\"types\":[\"%s\"],"
                      "\"tags\":[\"%s\"]}]},\"after\":%" PRIu64 "}",
                      guard->type, guard->tag, guard->after);
    }
    buffer_put_text(body, "}");
    buffer_printf(&client->request,
                  "POST /v1/append HTTP/1.1\r\nHost: localhost\r\n"
                  "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
                  body->size);
    buffer_put(&client->request, body->bytes, body->size);
    long status = exchange(client);
    REQUIRE(status == 200 || status == 409);
    return status == 200 ? number_of((const char *)body->bytes, "\"last\":") : 0;
}

static uint64_t read_events(void *connection, const struct bench_query *query,
                            bench_visit_fn *visit, void *context)
{
    struct client *client = connection;
    buffer_printf(&client->request, "GET /v1/read?after=%" PRIu64, query->after);
    if (query->type != NULL) {
        buffer_printf(&client->request, "&type=%s&tag=%s", query->type, query->tag);
    }
    buffer_put_text(&client->request, " HTTP/1.1\r\nHost: localhost\r\n\r\n");
    REQUIRE(exchange(client) == 200);

    const char *rest = (const char *)client->body.bytes;
    for (const char *data; (data = value_of(rest, "\"data\":")) != NULL;) {
        REQUIRE(strnlen(data, PAYLOAD_BYTES) == PAYLOAD_BYTES);
        visit(context, number_of(rest, "\"position\":"), data, PAYLOAD_BYTES);
        rest = data + PAYLOAD_BYTES;
    }
    return number_of(rest, "\"head\":");
}

const struct bench_store tally_server = {open_port,  free,   connect_to,
                                         disconnect, append, read_events};
