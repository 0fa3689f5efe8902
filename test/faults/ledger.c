#include "faults/ledger.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define LARGE_BYTES 20000
#define SMALL_BYTES 24

struct draft {
    char step_tag[24];
    const char *tags[2];
    uint8_t data[SMALL_BYTES];
};

/* Memory that the allocation tests do not count, and that a child process shares. */
static void *map(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert(memory != MAP_FAILED);
    return memory;
}

struct ledger *ledger_create(size_t bulk_events)
{
    struct ledger *ledger = map(sizeof *ledger);
    ledger->bulk_events = bulk_events;
    return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
    munmap(ledger, sizeof *ledger);
}

size_t ledger_step_events(const struct ledger *ledger, size_t step)
{
    const size_t events[STEP_KINDS] = {[STEP_GUARDED] = 1,
                                       [STEP_KEYED] = 3,
                                       [STEP_STREAMED] = 40,
                                       [STEP_LARGE] = 1,
                                       [STEP_BULK] = ledger->bulk_events};
    return events[step % STEP_KINDS];
}

/* `large` has room for the data of a large step. */
static tally_event draft_event(struct draft *draft, uint8_t *large, size_t writer, size_t step,
                               size_t index)
{
    static const char *const types[] = {"Even", "Odd"};
    static const char *const thirds[] = {"third=0", "third=1", "third=2"};
    snprintf(draft->step_tag, sizeof draft->step_tag, "%zu.%zu", writer, step);
    draft->tags[0] = draft->step_tag;
    draft->tags[1] = thirds[index % 3];

    bool is_large = step % STEP_KINDS == STEP_LARGE;
    uint8_t *data = is_large ? large : draft->data;
    size_t size = is_large ? LARGE_BYTES : SMALL_BYTES;
    uint64_t random = (writer * LEDGER_STEPS + step) << 32 | index;
    for (size_t at = 0; at < size; at += sizeof random) {
        memcpy(data + at, &(uint64_t){test_random(&random)}, sizeof random);
    }
    return (tally_event){types[index % 2], draft->tags, 2, data, size, TALLY_BYTES};
}

bool ledger_wrote(const tally_event *event, size_t writer, size_t step, size_t index)
{
    struct draft draft;
    uint8_t large[LARGE_BYTES];
    tally_event wanted = draft_event(&draft, large, writer, step, index);
    return strcmp(event->type, wanted.type) == 0 && event->tag_count == 2 &&
           strcmp(event->tags[0], wanted.tags[0]) == 0 &&
           strcmp(event->tags[1], wanted.tags[1]) == 0 && event->metadata == NULL &&
           event->data_size == wanted.data_size &&
           memcmp(event->data, wanted.data, wanted.data_size) == 0;
}

/* A dead transaction repeats its failure, so the commit speaks for all the calls. */
static tally_status stream(tally_store *store, tally_command whole, tally_receipt *receipt,
                           tally_call *call)
{
    tally_txn *txn = NULL;
    tally_status status = tally_txn_begin(store, NULL, &txn, call);
    if (status == TALLY_OK) {
        size_t half = whole.event_count / 2;
        tally_txn_stage(txn, &(tally_command){whole.events, half, whole.condition}, 1, call);
        tally_txn_flush(txn, call);
        tally_txn_extend(txn, whole.events + half, whole.event_count - half, call);
        status = tally_txn_commit(txn, receipt, call);
    }
    tally_txn_close(txn, call);
    return status;
}

static tally_status append(const struct ledger *ledger, tally_store *store, size_t writer,
                           size_t step, uint64_t *first, tally_call *call)
{
    size_t count = ledger_step_events(ledger, step);
    size_t size = count * (sizeof(tally_event) + sizeof(struct draft));
    tally_event *events = map(size);
    struct draft *drafts = (void *)(events + count);
    uint8_t large[LARGE_BYTES];
    for (size_t i = 0; i < count; i++) {
        events[i] = draft_event(&drafts[i], large, writer, step, i);
    }
    tally_query_item same_step = {.tags = drafts->tags, .tag_count = 1};
    tally_command command = {events, count, &(tally_condition){{&same_step, 1}, 0}};
    tally_append_options options =
        TALLY_APPEND_OPTIONS(.key = step % STEP_KINDS == STEP_KEYED ? drafts->step_tag : NULL);

    tally_receipt receipt = {0};
    tally_status status = step % STEP_KINDS == STEP_STREAMED
                              ? stream(store, command, &receipt, call)
                              : tally_append(store, &command, 1, &options, &receipt, call);
    *first = receipt.first;
    munmap(events, size);
    return status;
}

tally_status ledger_step(struct ledger *ledger, tally_store *store, size_t writer, size_t step,
                         tally_call *call)
{
    struct entry *entry = &ledger->entries[writer][step];
    enum fate before = atomic_exchange(&entry->fate, UNKNOWN_OUTCOME);
    uint64_t result = 0;
    tally_status status = TALLY_OK;
    if (step % STEP_KINDS == STEP_COUNTER) {
        status = tally_counter_next(store, "n", 1, (int64_t *)&result, call);
    } else if (step % STEP_KINDS == STEP_CHECKPOINT) {
        char name[24];
        snprintf(name, sizeof name, "%zu", writer);
        status = tally_checkpoint_advance(store, name, step, NULL, call);
    } else {
        status = append(ledger, store, writer, step, &result, call);
    }
    if (status == TALLY_OK) {
        entry->result = result;
        entry->fate = ACKNOWLEDGED;
        ledger->acknowledged++;
    } else if (status != TALLY_OUTCOME_UNKNOWN) {
        entry->fate = before == UNTRIED ? REFUSED : before;
    }
    return status;
}
