/* The stores of a test, and the handles that it has open. */
#include "contract/suite.h"

const struct subject *subject;
tally_store *store;
tally_call call;
tally_receipt receipt;

static char urls[2][SUBJECT_URL_BYTES];

enum kind { STORE, CURSOR, TXN, SUBSCRIPTION };

static struct held {
    enum kind kind;
    void *handle;
} held[256];
static size_t held_count;

static void *hold(enum kind kind, void *handle)
{
    assert_non_null(handle);
    assert(held_count < COUNT_OF(held));
    held[held_count++] = (struct held){kind, handle};
    return handle;
}

void release(void *handle)
{
    size_t at = 0;
    while (held[at].handle != handle) {
        at++;
        assert(at < held_count);
    }
    enum kind kind = held[at].kind;
    memmove(&held[at], &held[at + 1], (--held_count - at) * sizeof held[0]);
    switch (kind) {
    case STORE:
        tally_close(handle);
        break;
    case CURSOR:
        tally_cursor_close(handle);
        break;
    case TXN:
        tally_txn_close(handle, NULL);
        break;
    case SUBSCRIPTION:
        tally_subscription_close(handle);
        break;
    }
}

static void destroy(char url[SUBJECT_URL_BYTES])
{
    if (url[0] != '\0') {
        subject->destroy(url);
        url[0] = '\0';
    }
}

const char *store_url(void)
{
    return urls[0];
}

const char *other_url(void)
{
    destroy(urls[1]);
    subject->create(urls[1]);
    return urls[1];
}

static tally_store *open_with(const char *url, const tally_open_options *options)
{
    tally_store *opened = NULL;
    OK(tally_open(url, options, &opened, &call));
    return hold(STORE, opened);
}

tally_store *open_store(const char *url)
{
    return open_with(url, &TALLY_OPEN_OPTIONS(.initialize = true));
}

tally_store *open_as_it_is(const char *url)
{
    return open_with(url, &TALLY_OPEN_OPTIONS(.must_exist = true));
}

tally_store *another_handle(void)
{
    return subject->shared ? open_as_it_is(urls[0]) : store;
}

void reopen(void)
{
    if (subject->shared) {
        release(store);
        store = NULL;
        store = another_handle();
    }
}

tally_cursor *open_cursor(const char *query_words, const tally_read_options *options)
{
    tally_cursor *cursor = NULL;
    OK(tally_read(store, query(query_words), options, &cursor, &call));
    return hold(CURSOR, cursor);
}

tally_txn *begin(const tally_append_options *options)
{
    tally_txn *txn = NULL;
    OK(tally_txn_begin(store, options, &txn, &call));
    return hold(TXN, txn);
}

tally_subscription *subscribe(const char *query_words, const tally_subscribe_options *options)
{
    tally_subscription *subscription = NULL;
    OK(tally_subscribe(store, query(query_words), options, &subscription, &call));
    return hold(SUBSCRIPTION, subscription);
}

int suite_set_up(void **state)
{
    call = TALLY_CALL();
    receipt = (tally_receipt){0};
    subject->create(urls[0]);
    store = open_store(urls[0]);
    return 0;
}

/* Whatever a test did, it must leave the store sound. */
int suite_tear_down(void **state)
{
    for (size_t i = held_count; i-- > 0;) {
        if (held[i].kind != STORE) {
            release(held[i].handle);
        }
    }
    call = TALLY_CALL();
    tally_status checked = subject->slow ? TALLY_OK : tally_check(store, NULL, NULL, &call);
    while (held_count > 0) {
        release(held[held_count - 1].handle);
    }
    destroy(urls[0]);
    destroy(urls[1]);
    words_forget();
    OK(checked);
    return 0;
}
