/* Reads a million events that all have one tag: by that tag, and with no query. Each round uses new
 * handles, so that no cache of Tally's holds them. */
#include "support/data.h"
#include "support/measure.h"

#define EVENTS 1000000
#define APPEND_EVENTS 500

static const char *const common_tag = "tenant=1";

static tally_store *open_store(const char *url)
{
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    require_ok(tally_open(url, &TALLY_OPEN_OPTIONS(.initialize = true), &store, &call), &call);
    return store;
}

static void fill(const char *url)
{
    static tally_event events[APPEND_EVENTS];
    static char entity_tags[APPEND_EVENTS][TAG_BYTES];
    static const char *tags[APPEND_EVENTS][2];
    tally_call call = TALLY_CALL();
    tally_store *store = open_store(url);
    for (uint64_t first = 0; first < EVENTS; first += APPEND_EVENTS) {
        for (size_t i = 0; i < APPEND_EVENTS; i++) {
            uint64_t entity = data_entity_at(first + i, EVENTS / ENTITY_EVENTS);
            struct bench_event event = data_event(entity, first + i, entity_tags[i]);
            tags[i][0] = event.tags[0];
            tags[i][1] = common_tag;
            events[i] = (tally_event){.type = event.type,
                                      .tags = tags[i],
                                      .tag_count = 2,
                                      .data = event.payload,
                                      .data_size = PAYLOAD_BYTES,
                                      .data_encoding = TALLY_JSON};
        }
        tally_command command = {events, APPEND_EVENTS};
        require_ok(tally_append(store, &command, 1, NULL, NULL, &call), &call);
    }
    tally_close(store);
}

static void time_read(const char *url, const char *name, const tally_query *query)
{
    tally_call call = TALLY_CALL();
    tally_store *store = open_store(url);
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    int64_t start_ns = now_ns();
    require_ok(tally_read(store, query, NULL, &cursor, &call), &call);
    for (uint64_t position = 1; position <= EVENTS; position++) {
        require_ok(tally_cursor_next(cursor, &event, &call), &call);
        REQUIRE(event != NULL && event->position == position);
        REQUIRE(memcmp(event->data, data_payload(position - 1), PAYLOAD_BYTES) == 0);
    }
    int64_t elapsed_ns = now_ns() - start_ns;
    struct latencies latencies = {0};
    latencies_add(&latencies, elapsed_ns);
    report(name, EVENTS, elapsed_ns, &latencies);
    tally_cursor_close(cursor);
    tally_close(store);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fail("usage: tag_read NEW_STORE ROUNDS");
    }
    data_init();
    fill(argv[1]);
    tally_query_item item = {.tags = &common_tag, .tag_count = 1};
    for (uint64_t left = number_argument(argv[2]); left > 0; left--) {
        time_read(argv[1], "by the tag", &(tally_query){&item, 1});
        time_read(argv[1], "no query", NULL);
    }
    return 0;
}
