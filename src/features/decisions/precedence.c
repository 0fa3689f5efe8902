/* The note is the entry "precedence". Its value is when it lapses, in microseconds since 1970 by
 * its writer's clock, its detail is random, and its bytes are the footprint of the query. */
#include "features/decisions/precedence.h"

#include "features/decisions/hints.h"

#define NOTE "precedence"
#define LONGEST_CLAIM_US (10 * SECOND_US)

/* A handle is busy if it has stored a decision this lately. Others cannot starve anybody. */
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

static tally_status write_note(tally_store *store, const struct decider *decider,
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
        decider->has_precedence = status == TALLY_OK;

        /* Until all have seen it, and commits that began before have ended. */
        int64_t write_us = LESSER(call_now_us(call) - began_us, 100 * MILLISECOND_US);
        if (decider->has_precedence) {
            status = call_sleep(&aside, 2 * pace.look_us + 3 * write_us);
        }
    }
    buffer_free(&note.bytes);
    return hint_call_end(&aside, status, call);
}

void precedence_release(tally_store *store, struct decider *decider, struct call *call)
{
    if (decider->has_precedence) {
        struct call aside;
        hint_call_begin(&aside, call);
        hint_write(store, (struct entry_write){.name = NOTE, .remove = true}, &aside);
        hint_call_end(&aside, TALLY_OK, call);
        decider->has_precedence = false;
    }
}

tally_status precedence_yield(tally_store *store, const struct decider *decider, struct call *call)
{
    struct turns *turns = &store->turns;
    int64_t look_us = pace_of(store).look_us;
    int64_t now_us = call_now_us(call);
    if (decider->has_precedence || now_us < turns->no_note_until_us || turns->stored_us == 0 ||
        now_us > turns->stored_us + BUSY_US) {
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
        status = call_sleep(&aside, LESSER(look_us, until_us - now_us));
    }
    buffer_free(&note.bytes);
    return hint_call_end(&aside, status, call);
}
