/* Lets the Python tests call src/aws. Each line of input is a command and its arguments, and gets a
 * line of output: a status, then its message or results. Fields are in base64, between tabs.
 *
 * Its transport passes on only what is bound for 127.0.0.1 or localhost, so a test that gets a
 * setting wrong still cannot reach a real endpoint. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "aws/aws.h"

#include "aws/endpoint.h"
#include "base/base64.h"
#include "base/text.h"
#include "support/test.h"

#define MAX_FIELDS 256

static struct {
    struct host host;
    struct aws *aws;
    struct aws *plain; /* the owner of the real transport */
    int64_t wall_us;
    int64_t timeout_us;
    const char *cancel_path; /* calls are cancelled once this file exists */
    struct arena arena;      /* for one command */
    struct buffer results;
} probe = {.timeout_us = 60 * SECOND_US};

static int64_t fixed_wall_us(const struct host *host)
{
    return probe.wall_us;
}

static tally_status run_on_loopback(struct http *http, struct http_exchange *exchanges,
                                    size_t count, struct call *call)
{
    for (size_t i = 0; i < count; i++) {
        const char *authority = strstr(exchanges[i].request.url, "://") + strlen("://");
        if (strncmp(authority, "127.0.0.1:", 10) != 0 &&
            strncmp(authority, "localhost:", 10) != 0) {
            fprintf(stderr, "probe: refusing to contact %s\n", exchanges[i].request.url);
            abort();
        }
    }
    struct http *real = aws_http(probe.plain);
    return real->run(real, exchanges, count, call);
}

static bool is_cancelled(void *context)
{
    return probe.cancel_path != NULL && access(probe.cancel_path, F_OK) == 0;
}

static void start_call(struct call *call)
{
    call_init(call, &probe.host, probe.timeout_us);
    call->cancelled = is_cancelled;
}

static void put_field(struct slice bytes)
{
    buffer_put_byte(&probe.results, '\t');
    base64_encode(&probe.results, bytes);
}

static void put_text(const char *text)
{
    put_field(slice_of_text(text == NULL ? "" : text));
}

static void put_number(int64_t number)
{
    put_text(arena_printf(&probe.arena, "%" PRId64, number));
}

static int64_t number(const char *text)
{
    int64_t value = 0;
    return text_to_i64(text, &value) ? value : (abort(), 0);
}

static const char *or_null(const char *text)
{
    return text == NULL || text[0] == '\0' ? NULL : text;
}

/* SERVICE REGION ENDPOINT PROFILE */
static tally_status do_open(char **fields, struct call *call)
{
    struct aws_options options = {fields[0], or_null(fields[1]), or_null(fields[2]),
                                  or_null(fields[3])};
    aws_close(probe.aws);
    aws_close(probe.plain);
    probe.plain = NULL;
    struct call plain_call;
    call_init(&plain_call, &host_system, probe.timeout_us);
    tally_status status = aws_open(&options, &probe.aws, call);
    if (status == TALLY_OK) {
        put_text(aws_region(probe.aws));
        put_text(aws_endpoint(probe.aws));
        put_text(aws_ca_bundle(probe.aws));
        status = aws_open(&options, &probe.plain, &plain_call);
    }
    return status;
}

/* WALL_US TIMEOUT_US */
static tally_status do_set(char **fields, struct call *call)
{
    probe.wall_us = number(fields[0]);
    probe.timeout_us = number(fields[1]);
    return TALLY_OK;
}

/* METHOD URL BODY [NAME VALUE]... */
static struct http_request request_of(char **fields)
{
    struct http_request request = {.method = fields[0],
                                   .url = fields[1],
                                   .body = slice_of_text(fields[2]),
                                   .timeout_us = probe.timeout_us,
                                   .max_reply_bytes = 4 * MIB};
    for (fields += 3; *fields != NULL; fields += 2) {
        http_set_header(&request, fields[0], fields[1]);
    }
    return request;
}

/* A request. Gives the generation and the headers. */
static tally_status do_sign(char **fields, struct call *call)
{
    struct http_request request = request_of(fields);
    uint64_t generation = 0;
    tally_status status =
        aws_sign(probe.aws, &request, probe.wall_us, &probe.arena, &generation, call);
    put_number((int64_t)generation);
    for (size_t i = 0; i < http_header_count(&request); i++) {
        put_text(request.headers[i].name);
        put_text(request.headers[i].value);
    }
    return status;
}

/* HOST ROLE */
static tally_status do_token(char **fields, struct call *call)
{
    const char *token = NULL;
    tally_status status =
        aws_dsql_token(probe.aws, fields[0], fields[1], &probe.arena, &token, NULL, call);
    put_text(token);
    return status;
}

/* GENERATION */
static tally_status do_reload(char **fields, struct call *call)
{
    aws_reload_credentials(probe.aws, (uint64_t)number(fields[0]));
    return TALLY_OK;
}

/* Gives the URLs of the container endpoint and the instance metadata service, and contacts none. */
static tally_status do_urls(char **fields, struct call *call)
{
    const char *container = NULL;
    const char *instance = NULL;
    struct profile profile = {.name = "default"};
    tally_status status = endpoint_of_container(&probe.arena, &container, call);
    if (status == TALLY_OK) {
        status = endpoint_of_instance(&profile, &probe.arena, &instance, call);
    }
    put_text(container);
    put_text(instance);
    return status;
}

/* [PROFILE PARENT KEY]... Gives the values. PARENT is "", "sso-session" or a service. */
static tally_status do_get(char **fields, struct call *call)
{
    struct profile profile;
    tally_status status = profile_load(NULL, &probe.arena, &profile, call);
    for (; status == TALLY_OK && *fields != NULL; fields += 3) {
        profile.name = fields[0];
        if (fields[1][0] == '\0') {
            put_text(profile_get(&profile, fields[2]));
        } else if (strcmp(fields[1], "sso-session") == 0) {
            put_text(profile_get_sso(&profile, fields[2]));
        } else {
            put_text(profile_get_for(&profile, fields[1], fields[2]));
        }
    }
    return status;
}

struct sending {
    struct http_exchange *exchanges;
    size_t count; /* for each thread */
    tally_status *statuses;
};

static void send_share(void *context, size_t thread)
{
    struct sending *sending = context;
    struct call call;
    start_call(&call);
    sending->statuses[thread] = http_run(
        aws_http(probe.aws), sending->exchanges + thread * sending->count, sending->count, &call);
}

static void put_reply(tally_status status, const struct http_reply *reply)
{
    static const char *const outcomes[] = {"not_sent", "unanswered", "answered"};
    put_text(tally_status_name(status));
    put_text(outcomes[reply->outcome]);
    put_number(reply->status);
    put_field(buffer_slice(&reply->body));
    put_number(reply->has_crc32 ? (int64_t)reply->crc32 : -1);
    put_number(reply->date_us);
    put_text(reply->request_id);
    put_text(reply->failure);
    put_number(reply->lasting);
}

/* THREADS COUNT and a request, which each thread sends COUNT times at once, with a number of its
 * own in the header X-Index. Gives the replies. */
static tally_status do_send(char **fields, struct call *call)
{
    size_t threads = (size_t)number(fields[0]);
    struct sending sending = {.count = (size_t)number(fields[1])};
    size_t total = threads * sending.count;
    sending.exchanges = arena_array(&probe.arena, total, sizeof *sending.exchanges);
    sending.statuses = arena_array(&probe.arena, threads, sizeof *sending.statuses);
    for (size_t i = 0; i < total; i++) {
        struct http_request *request = &sending.exchanges[i].request;
        *request = request_of(fields + 2);
        http_set_header(request, "X-Index", arena_printf(&probe.arena, "%zu", i));
    }
    test_run_threads(threads, send_share, &sending);
    for (size_t i = 0; i < total; i++) {
        put_reply(sending.statuses[i / sending.count], &sending.exchanges[i].reply);
        buffer_free(&sending.exchanges[i].reply.body);
    }
    return TALLY_OK;
}

static tally_status perform(char **fields, struct call *call)
{
    static const struct {
        const char *name;
        tally_status (*run)(char **fields, struct call *call);
    } commands[] = {{"open", do_open},   {"set", do_set},       {"sign", do_sign},
                    {"token", do_token}, {"reload", do_reload}, {"urls", do_urls},
                    {"send", do_send},   {"get", do_get}};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(fields[0], commands[i].name) == 0) {
            return commands[i].run(fields + 1, call);
        }
    }
    abort();
}

static void split(char *line, char *fields[MAX_FIELDS])
{
    line[strcspn(line, "\n")] = '\0';
    struct buffer bytes = {0};
    for (size_t i = 0; line != NULL; i++) {
        buffer_clear(&bytes);
        if (i + 1 == MAX_FIELDS || !base64_decode(&bytes, slice_of_text(strsep(&line, "\t")))) {
            abort();
        }
        fields[i] = arena_text(&probe.arena, bytes.bytes, bytes.size);
    }
    buffer_free(&bytes);
}

static void answer(char *line)
{
    char *fields[MAX_FIELDS] = {0};
    split(line, fields);
    struct call call;
    start_call(&call);
    tally_status status = perform(fields, &call);
    if (status != TALLY_OK) {
        buffer_clear(&probe.results);
        put_text(call.message);
    }
    printf("%s%s\n", tally_status_name(status), buffer_text(&probe.results));
    fflush(stdout);
    buffer_free(&probe.results);
    arena_free(&probe.arena);
}

int main(int argc, char **argv)
{
    static struct http transport = {run_on_loopback};
    probe.host = host_system;
    probe.host.wall_us = fixed_wall_us;
    probe.host.http = &transport;
    probe.cancel_path = argv[1];

    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        answer(line);
    }
    free(line);
    aws_close(probe.aws);
    aws_close(probe.plain);
    return 0;
}
