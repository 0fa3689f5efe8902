/* Erasures under faults. Each site is a person, with a secret field and a tag, who erases both. The
 * persons share events, so their erasures meet in chunks and posting blocks. From the moment that
 * an erasure returns, no item of the table may hold the secret or the tag's term. */
#include <inttypes.h>

#include "engines/dynamodb/client/keys.h"
#include "format/term.h"
#include "sim/run/run.h"

#define PERSONS 3
#define SHARED_EVENTS 3
#define READS 12

struct person {
    char secret[16];
    char tag[16];
    char field[16];
    bool erased;
    bool append_failed; /* so what it sent may land even after a recovery or an erasure */
};

/* Two races need one fault to strike often and the others to keep away. */
enum focus { ANY_FAULTS, LATE_BATCHES, LOST_COMMITS };

struct erasures {
    enum focus focus;
    struct person persons[PERSONS];

    /* A batch that the network doubles by itself leaves no doubt with its sender, and Tally's
     * transport doubles nothing. So secrets go into batches only where that fault is off. */
    bool doubles;
    size_t shared_events;
};

static bool holds(struct slice bytes, struct slice part)
{
    return bytes.size > 0 && memmem(bytes.bytes, bytes.size, part.bytes, part.size) != NULL;
}

static bool betrays(const struct value *item, const struct person *person)
{
    uint8_t varint[VARINT_MAX_BYTES];
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, term_of_tag(person->tag));
    const struct slice forms[] = {slice_of_text(person->secret),
                                  slice_of_text(person->tag),
                                  slice_of_text(digits),
                                  {varint, store_varint(varint, term_of_tag(person->tag))}};
    for (const struct value *one = item == NULL ? NULL : item->first; one != NULL;
         one = one->next) {
        for (size_t i = 0; i < COUNT_OF(forms); i++) {
            if (holds(one->bytes, forms[i])) {
                return true;
            }
        }
    }
    return false;
}

static void inspect_slot(struct run *run, const struct slot *slot, const char *what)
{
    for (size_t i = 0; i < PERSONS; i++) {
        const struct person *person = &run->erasures->persons[i];
        if (person->erased && betrays(slot->item, person)) {
            run_fail(run, "what person %zu erased %s %s / %s", i, what,
                     value_text(slot->key.partition), value_text(slot->key.sort));
        }
    }
}

static void inspect_change(void *context, struct key key)
{
    struct run *run = context;
    inspect_slot(run, table_find(&run->service.table, key), "came back to");
}

static void note_erased(struct run *run, struct person *person)
{
    person->erased = !person->append_failed;
    for (size_t i = 0; i < table_slot_count(&run->service.table); i++) {
        inspect_slot(run, table_slot_at(&run->service.table, i), "is left in");
    }
}

/* An event of the persons from `first` to `last`, who each have a field and a tag in it. */
static tally_event event_of(struct run *run, size_t first, size_t last, size_t padding)
{
    const char **tags = world_allocate(&run->world, (PERSONS + 1) * sizeof *tags);
    struct buffer data = {0};
    buffer_printf(&data, "{\"kept\":\"%*s\"", (int)padding, ""); /* so a part has the secrets */
    for (size_t i = first; i <= last; i++) {
        tags[i - first] = run->erasures->persons[i].tag;
        buffer_printf(&data, ",\"f%zu\":\"%s\"", i, run->erasures->persons[i].secret);
    }
    tags[last - first + 1] = first == last ? "own" : "shared";
    buffer_put_byte(&data, '}');
    tally_event event = {.type = "Registered",
                         .tags = tags,
                         .tag_count = last - first + 2,
                         .data = arena_copy(&run->world.arena, data.bytes, data.size),
                         .data_size = data.size};
    buffer_free(&data);
    return event;
}

enum path { PLAIN, STREAM, STREAM_AND_DIE /* before it has cleaned up */, PATHS };

static tally_status append_events(struct site *site, const tally_event *events, size_t count,
                                  enum path path, tally_call *call)
{
    tally_store *store = site->store;
    tally_command command = {.events = events, .event_count = count};
    if (path == PLAIN) {
        return tally_append(store, &command, 1, NULL, NULL, call);
    }
    if (world_one_in(&site->run->world, 2)) {
        const tally_event *last = &events[count - 1];
        command.condition = input_locking(site->run, last->tags, last->tag_count);
    }
    tally_txn *txn = NULL;
    tally_status status = tally_txn_begin(store, NULL, &txn, call);
    status = status == TALLY_OK ? tally_txn_stage(txn, &command, 1, call) : status;
    status = status == TALLY_OK ? tally_txn_flush(txn, call) : status;
    site->process->sends_left = path == STREAM_AND_DIE;
    status = status == TALLY_OK ? tally_txn_commit(txn, NULL, call) : status;
    tally_txn_close(txn, NULL);
    return status;
}

/* Faults excuse every failure but damage. */
static bool succeeded(struct site *site, tally_status status, const char *what,
                      const tally_call *call)
{
    world_trace(&site->run->world, "p%zu %s: %s %s", site->process->number, what,
                tally_status_name(status), call->message);
    if (status == TALLY_DAMAGED) {
        run_require(site->run, status, what, call);
    }
    return status == TALLY_OK;
}

static tally_status erase_person(tally_store *store, const struct person *person, tally_call *call)
{
    const char *tag = person->tag;
    const char *field = person->field;
    tally_query_item item = {.tags = &tag, .tag_count = 1};
    return tally_erase(store,
                       &TALLY_ERASURE(.query = {&item, 1}, .fields = &field, .field_count = 1,
                                      .untag = &tag, .untag_count = 1, .yes = true),
                       NULL, call);
}

static void live_and_erase(struct site *site, size_t index)
{
    struct run *run = site->run;
    struct person *person = &run->erasures->persons[index];
    tally_call call = TALLY_CALL();
    tally_event own = event_of(run, index, index, 0);
    if (!run->erasures->doubles &&
        (run->erasures->focus == LATE_BATCHES || world_one_in(&run->world, 2)) &&
        !succeeded(
            site,
            append_events(site, &own, 1, world_one_in(&run->world, 4) ? PLAIN : STREAM, &call),
            "an append", &call)) {
        person->append_failed = true;
        return;
    }
    fiber_sleep(world_between(&run->world, 0, run->plan.longest_rest_us));
    site->process->sends_left = world_one_in(&run->world, 3) ? 1 + world_below(&run->world, 30) : 0;
    if (succeeded(site, erase_person(site->store, person, &call), "an erasure", &call)) {
        note_erased(run, person);
    }
}

/* Counts the shared events, and of those, the ones that each person is still in. */
static tally_status read_shared(struct site *site, size_t *count, size_t left[PERSONS],
                                tally_call *call)
{
    tally_query_item item = {.tags = (const char *[]){"shared"}, .tag_count = 1};
    tally_read_options options =
        TALLY_READ_OPTIONS(.backwards = world_one_in(&site->run->world, 2));
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    tally_status status =
        tally_read(site->store, &(tally_query){&item, 1}, &options, &cursor, call);
    while (status == TALLY_OK && (status = tally_cursor_next(cursor, &event, call)) == TALLY_OK &&
           event != NULL) {
        ++*count;
        for (size_t i = 0; i < PERSONS; i++) {
            left[i] += holds((struct slice){event->data, event->data_size},
                             slice_of_text(site->run->erasures->persons[i].secret));
        }
    }
    tally_cursor_close(cursor);
    return status;
}

static void read_beside(struct site *site)
{
    struct run *run = site->run;
    for (int i = 0; i < READS && !site->process->dead; i++) {
        tally_call call = TALLY_CALL(.timeout_ms = (uint64_t)(run->plan.lease_us / MILLISECOND_US));
        size_t count = 0;
        if (i % 6 == 5) {
            succeeded(site, tally_check(site->store, NULL, NULL, &call), "a check", &call);
        } else if (succeeded(site, read_shared(site, &count, (size_t[PERSONS]){0}, &call), "a read",
                             &call) &&
                   count != run->erasures->shared_events) {
            run_fail(run, "a read beside an erasure gave %zu events", count);
        }
    }
}

/* A slow writer, which takes a lease over each request. The reply to its second, the commit, is
 * lost. Before it can ask again, another has resolved the append and erased it. */
static void append_or_erase_note(struct site *site, bool appends)
{
    struct world *world = &site->run->world;
    int64_t lease_us = site->run->plan.lease_us;
    tally_event note = {.type = "Note", .data = "1", .data_size = 1};
    tally_query_item item = {.types = &note.type, .type_count = 1};
    tally_call call = TALLY_CALL();
    if (appends) {
        site->process->slowness_us = lease_us;
        succeeded(site, append_events(site, &note, 1, PLAIN, &call), "an append", &call);
        return;
    }
    fiber_sleep(2 * lease_us - lease_us / 8);
    world->per_mille[FAULT_LOST_REPLY] = 1000;
    fiber_sleep(lease_us / 4);
    world->per_mille[FAULT_LOST_REPLY] = 0;
    tally_erasure erasure = TALLY_ERASURE(.query = {&item, 1}, .yes = true);
    succeeded(site, tally_erase(site->store, &erasure, NULL, &call), "an erasure", &call);
}

static void work_in_storm(struct site *site)
{
    struct run *run = site->run;
    size_t index = (size_t)(site - run->sites);
    if (!run->erasures->doubles) {
        run->world.per_mille[FAULT_DOUBLED_REQUEST] = 0;
    }
    if (run->erasures->focus != ANY_FAULTS) {
        memset(run->world.per_mille, 0, sizeof run->world.per_mille);
    }
    if (run->erasures->focus == LATE_BATCHES) {
        run->world.per_mille[FAULT_LATE_REQUEST] = 80;
    }
    if (run->erasures->focus == LOST_COMMITS) {
        append_or_erase_note(site, index == 1);
    } else if (index < PERSONS) {
        live_and_erase(site, index);
    } else {
        read_beside(site);
    }
}

/* The first event is nobody's, so that the fence may lie in a chunk that has nothing to lose. */
static bool fill(struct run *run)
{
    struct world *world = &run->world;
    static const char filler[3000] = {0};
    tally_event events[1 + SHARED_EVENTS] = {{.type = "Other",
                                              .data = filler,
                                              .data_size = sizeof filler,
                                              .data_encoding = TALLY_BYTES}};
    run->erasures->shared_events = 1 + world_below(world, SHARED_EVENTS);
    for (size_t i = 0; i < run->erasures->shared_events; i++) {
        size_t padding = world_one_in(world, 2) ? 2500 : 0; /* two of those need two chunks */
        events[1 + i] =
            event_of(run, 0, PERSONS - 1, i == 2 ? 4 * padding : padding); /* or a part */
    }
    if (world_one_in(world, 48)) {
        events[1] = event_of(run, 0, PERSONS - 1, 360000); /* it has a part */
    }
    tally_call call = TALLY_CALL();
    struct site site = {run, process_new(&run->network)};
    enum path path = world_one_in(world, 2) ? PLAIN : (enum path)world_below(world, PATHS);
    tally_status status = site_open(&site, NULL, &call);
    if (status == TALLY_OK) {
        status = append_events(&site, events, 1 + run->erasures->shared_events, path, &call);
    }
    tally_close(site.store);
    return run_require(run, status, "filling a store to erase from", &call);
}

/* Every request has landed, so the notes of doubt may be as old as they would have to grow. */
static void age_doubts(struct run *run)
{
    struct table *table = &run->service.table;
    for (size_t i = 0; i < table_slot_count(table); i++) {
        struct slot *slot = table_slot_at(table, i);
        if (value_text(slot->key.partition)[0] == ITEM_TXN_STATUS && slot->item != NULL &&
            value_member(slot->item, "s") == NULL) {
            struct value *note = value_copy(&run->world.arena, slot->item);
            value_member(note, "w")->number = 0;
            table_store(table, slot, note, run->world.now_us);
        }
    }
}

/* After a recovery each erasure is done or was never begun. Then the rest are made. */
static void verify_calm(struct site *site)
{
    struct run *run = site->run;
    tally_call call = TALLY_CALL();
    size_t count = 0;
    size_t left[PERSONS] = {0};
    age_doubts(run);
    bool sound = run_require(run, tally_recover(site->store, NULL, &call), "a recovery", &call) &&
                 run_require(run, tally_check(site->store, NULL, NULL, &call), "a check", &call) &&
                 run_require(run, read_shared(site, &count, left, &call), "a read", &call);
    for (size_t i = 0; i < PERSONS && sound; i++) {
        struct person *person = &run->erasures->persons[i];
        if (count != run->erasures->shared_events || (left[i] != 0 && left[i] != count)) {
            sound = run_fail(run, "person %zu is in %zu of %zu events", i, left[i], count);
        } else if (left[i] == 0 || run_require(run, erase_person(site->store, person, &call),
                                               "an erasure in the calm", &call)) {
            note_erased(run, person);
        }
    }
}

void erasures_under_faults(struct run *run)
{
    enum focus focus =
        world_one_in(&run->world, 2) ? ANY_FAULTS : LATE_BATCHES + world_one_in(&run->world, 3);
    struct erasures erasures = {.focus = focus,
                                .doubles = focus == ANY_FAULTS && world_one_in(&run->world, 2)};
    for (size_t i = 0; i < PERSONS; i++) {
        struct person *person = &erasures.persons[i];
        snprintf(person->secret, sizeof person->secret, "secret-of-%zu", i);
        snprintf(person->tag, sizeof person->tag, "mail-of-%zu", i);
        snprintf(person->field, sizeof person->field, "/data/f%zu", i);
    }
    run->erasures = &erasures;
    run->plan.sure_faults = 1U << FAULT_LATE_REQUEST;
    struct site site = {run, process_new(&run->network)};
    tally_call call = TALLY_CALL();
    service_drop_table(&run->service);
    if (run_require(run, site_open(&site, &TALLY_OPEN_OPTIONS(.initialize = true), &call),
                    "initialising", &call) &&
        fill(run)) {
        run->service.table.on_change = inspect_change;
        run->service.table.context = run;
        run_storm(run, focus == LOST_COMMITS ? 2 : PERSONS + 1, work_in_storm);
        verify_calm(&site);
        run->service.table.on_change = NULL;
    }
    tally_close(site.store);
    run->erasures = NULL;
}
