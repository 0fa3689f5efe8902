/* The note is the entry "precedence". Its value is when it lapses, in microseconds since 1970 by
 * its writer's clock, its detail is random, and its bytes are the footprint of the query. */
#include "features/decisions/precedence.h"

#include "features/decisions/hints.h"

#define NOTE "precedence"
#define LONGEST_CLAIM_US (10 * SECOND_US)

/* A decision heeds notes if it began this soon after its handle last stored one or held one back.
 * The others save the read, since they leave gaps for a slow decider. */
#define BUSY_US SECOND_US

struct pace {
    int64_t look_us;   /* how often a busy handle looks for a note */
    uint64_t losses;   /* a decider claims once it has lost this often... */
    int64_t losing_us; /* ...and for this long */
};

static struct pace pace_of(const tally_store *store)
{
    return store->engine->local ? (struct pace){2 * MILLISECOND_US, 2, 100 * MILLISECOND_US}
                                : (struct pace){250 * MILLISECOND_US, 4, 2 * SECOND_US};
}

/* A note that lasts longer than any can is from a clock that is far ahead. */
static bool is_in_force(const struct entry_read *note, const struct call *call)
{
    int64_t now_us = call->host->wall_us(call->host);
    return note->found && note->value > now_us && note->value <= now_us + LONGEST_CLAIM_US;
}

static bool has_precedence(const struct decider *decider, const struct call *call)
{
    return call->host->wall_us(call->host) < decider->precedence_until_us;
}

static tally_status write_note(tally_store *store, struct decider *decider,
                               struct entry_version replaced, int64_t length_us, struct call *call)
{
    struct buffer query = {0};
    footprint_encode(&query, &decider->query);
    struct entry_write write = {
        .name = NOTE,
        .value = call->host->wall_us(call->host) + LESSER(length_us, LONGEST_CLAIM_US),
        .detail = (int64_t)(call->host->random(call->host) >> 1),
        .bytes = buffer_slice(&query),
        .expected = &replaced,
    };
    tally_status status = query.failed ? call_no_memory(call) : hint_write(store, write, call);
    decider->precedence_until_us = status == TALLY_OK ? write.value : 0;
    buffer_free(&query);
    return status;
}

bool precedence_is_due(const tally_store *store, uint64_t losses, int64_t losing_us)
{
    struct pace pace = pace_of(store);
    return losses >= pace.losses && losing_us >= pace.losing_us;
}

tally_status precedence_claim(tally_store *store, struct decider *decider, struct call *call)
{
    struct pace pace = pace_of(store);
    struct call aside;
    struct entry_read note = {0};
    hint_call_begin(&aside, call);
    tally_status status = hint_read(store, NOTE, &note, &aside);
    if (status == TALLY_OK && !is_in_force(&note, call)) {
        int64_t began_us = call_now_us(call);
        int64_t length_us = SECOND_US + pace.look_us + 3 * decider->attempt_us;
        status = write_note(store, decider, entry_version_of(&note), length_us, &aside);

        /* Until all have seen it, and commits that began before have ended. */
        int64_t write_us = LESSER(call_now_us(call) - began_us, 100 * MILLISECOND_US);
        if (status == TALLY_OK) {
            status = call_sleep(&aside, 2 * pace.look_us + 3 * write_us);
        }
    }
    buffer_free(&note.bytes);
    return hint_call_end(&aside, status, call);
}

void precedence_release(tally_store *store, struct decider *decider, struct call *call)
{
    /* Once it has lapsed, the note may be another's. */
    if (has_precedence(decider, call)) {
        struct call aside;
        hint_call_begin(&aside, call);
        hint_write(store, (struct entry_write){.name = NOTE, .remove = true}, &aside);
        hint_call_end(&aside, TALLY_OK, call);
    }
    decider->precedence_until_us = 0;
}

tally_status precedence_yield(tally_store *store, const struct decider *decider, struct call *call)
{
    struct turns *turns = &store->turns;
    int64_t look_us = pace_of(store).look_us;
    int64_t now_us = call_now_us(call);
    if (has_precedence(decider, call) || now_us < turns->no_note_until_us || turns->busy_us == 0 ||
        decider->began_us > turns->busy_us + BUSY_US) {
        return TALLY_OK;
    }
    int64_t until_us = LESSER(decider->deadline_us, now_us + LONGEST_CLAIM_US);
    struct call aside;
    struct entry_read note = {0};
    struct footprint query;
    hint_call_begin(&aside, call);
    tally_status status = TALLY_OK;
    for (; status == TALLY_OK && now_us < until_us; now_us = call_now_us(call)) {
        status = hint_read(store, NOTE, &note, &aside);
        if (status != TALLY_OK || !is_in_force(&note, call)) {
            turns->no_note_until_us = now_us + look_us;
            break;
        }
        if (!footprint_decode(buffer_slice(&note.bytes), &query) ||
            !footprint_may_match(&query, &decider->events)) {
            break;
        }
        turns->busy_us = now_us;
        status = call_sleep(&aside, LESSER(look_us, until_us - now_us));
    }
    buffer_free(&note.bytes);
    return hint_call_end(&aside, status, call);
}
