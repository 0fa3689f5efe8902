/* The JSON of a query or condition. A store accepts what the parser does, and finds exactly the
 * events that match. */
#include "fuzz.h"
#include "json/drafts.h"

/* Types A and B, with every choice of the tags x, y and z. */
static tally_store *make_store(void)
{
    static const char *const names[] = {"x", "y", "z"};
    tally_store *store = fuzz_store();
    for (unsigned i = 0; i < 16; i++) {
        const char *tags[COUNT_OF(names)];
        tally_event event = {.type = i < 8 ? "A" : "B", .tags = tags};
        for (size_t bit = 0; bit < COUNT_OF(names); bit++) {
            tags[event.tag_count] = names[bit];
            event.tag_count += i >> bit & 1;
        }
        assert(tally_append(store, &(tally_command){&event, 1}, 1, NULL, NULL, NULL) == TALLY_OK);
    }
    return store;
}

static void try_query(const tally_query *query, bool backwards)
{
    static tally_store *store;
    store = store != NULL ? store : make_store();
    struct buffer found = {0};
    struct buffer expected = {0};
    tally_call call = TALLY_CALL();
    fuzz_succeeded(fuzz_read(store, query, NULL, backwards, &found, &call), 0, call.message);
    fuzz_succeeded(fuzz_read(store, NULL, query, false, &expected, &call), 0, call.message);
    assert(fuzz_same(buffer_slice(&found), buffer_slice(&expected)));
    buffer_free(&expected);
    buffer_free(&found);
}

void fuzz_one(struct slice input)
{
    struct call call;
    call_init(&call, &host_system, 0);
    struct condition_draft draft = {0};
    if (fuzz_succeeded(json_parse(input, &json_query, &draft.query, &call), ALLOW(TALLY_INVALID),
                       call.message)) {
        try_query(&draft.query.query, input.size % 2 == 0);
    }
    if (fuzz_succeeded(json_parse(input, &json_condition, &draft, &call), ALLOW(TALLY_INVALID),
                       call.message)) {
        try_query(&draft.condition.query, false);
    }
    query_draft_free(&draft.query);
}
