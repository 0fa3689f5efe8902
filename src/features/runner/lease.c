#include "features/runner/lease.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/backoff.h"
#include "base/text.h"
#include "core/listing.h"
#include "format/event.h"
#include "format/version.h"

/* How long a reading of the store's clock is carried forward by this machine's. */
#define CLOCK_TRUSTED_US (60 * SECOND_US)

/* A read that takes longer may have had a freeze in it. */
#define PROMPT_READ_US (250 * MILLISECOND_US)

/* More than two readings of the store's clock can differ by, unless it was set. */
#define CLOCK_SLACK_US (5 * SECOND_US)

/* The entry's detail is its revision times two, plus this if it has a holder or a failure. */
#define NOTEWORTHY 1

struct moment moment_now(const struct host *host)
{
    return (struct moment){host->now_us(host), host->wall_us(host)};
}

int64_t moment_age_us(struct moment then, const struct host *host)
{
    struct moment now = moment_now(host);
    return GREATER(now.now_us - then.now_us, now.wall_us - then.wall_us);
}

/* ---- The entry ---- */

static void encode(struct buffer *out, const struct lease_state *state)
{
    const uint64_t numbers[] = {state->holder,
                                (uint64_t)state->until_us,
                                (uint64_t)state->duration_us,
                                state->deleted,
                                state->failed,
                                state->failed_position,
                                state->failed_after,
                                state->skipped_position,
                                state->skipped_after};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        buffer_put_varint(out, numbers[i]);
    }
    buffer_put_string(out, state->owner);
    buffer_put_string(out, state->error);
}

static uint64_t take_number(struct decoder *input, uint64_t most)
{
    uint64_t number = decode_varint(input);
    if (number > most) {
        decoder_fail(input);
    }
    return number;
}

/* Cuts between characters. */
static void copy_printable(char *to, size_t capacity, const char *text)
{
    size_t size = strnlen(text, capacity - 1);
    while (size > 0 && ((uint8_t)text[size] & 0xc0) == 0x80) {
        size--;
    }
    memcpy(to, text, size);
    to[size] = '\0';
    text_make_printable(to);
}

static bool decode(const struct entry_read *read, struct lease_state *state)
{
    struct decoder input = decoder_of(buffer_slice(&read->bytes));
    state->token = (uint64_t)read->value;
    state->holder = decode_varint(&input);
    state->until_us = (int64_t)take_number(&input, INT64_MAX / 2);
    state->duration_us = (int64_t)take_number(&input, TALLY_MAX_LEASE_MS * MILLISECOND_US);
    state->deleted = take_number(&input, 1);
    state->failed = take_number(&input, 1);
    state->failed_position = take_number(&input, TALLY_MAX_POSITION);
    state->failed_after = take_number(&input, TALLY_MAX_POSITION);
    state->skipped_position = take_number(&input, TALLY_MAX_POSITION);
    state->skipped_after = take_number(&input, TALLY_MAX_POSITION);
    copy_printable(state->owner, sizeof state->owner, decode_string(&input));
    copy_printable(state->error, sizeof state->error, decode_string(&input));
    return decoder_done(&input) && state->token < TALLY_MAX_POSITION && read->detail >= 0 &&
           read->detail < INT64_MAX / 2;
}

tally_status lease_read(struct lease *lease, struct call *call)
{
    struct entry_read read = {.kind = REGISTER_LEASE, .name = lease->name, .with_checkpoint = true};
    struct lease_state state = {0};
    struct moment asked_at = moment_now(call->host);
    tally_status status = lease->engine->ops->entry_read(lease->engine, &read, call);
    if (status == TALLY_OK && read.found && !decode(&read, &state)) {
        status = call_fail(call, TALLY_DAMAGED,
                           "the lease of checkpoint \"%s\" is malformed; reset the checkpoint",
                           lease->name);
    }
    buffer_free(&read.bytes);
    if (status == TALLY_OK) {
        *lease = (struct lease){.engine = lease->engine,
                                .name = lease->name,
                                .in_format_1 = read.in_format_1,
                                .version = entry_version_of(&read),
                                .state = state,
                                .checkpoint = (uint64_t)read.checkpoint,
                                .read_at = moment_now(call->host),
                                .earliest_us = read.earliest_us,
                                .latest_us = read.latest_us};
        lease->answered_late = moment_age_us(asked_at, call->host) > PROMPT_READ_US;
    }
    return status;
}

tally_status lease_has_token(const struct lease *lease, uint64_t token, bool *has,
                             struct call *call)
{
    struct entry_read read = {.kind = REGISTER_LEASE, .name = lease->name};
    tally_status status = lease->engine->ops->entry_read(lease->engine, &read, call);
    buffer_free(&read.bytes);
    *has = read.found && (uint64_t)read.value == token;
    return status;
}

/* An end that lies further off than any renewal reaches shows that the store's clock was set back.
 */
bool lease_is_held(const struct lease *lease)
{
    const struct lease_state *state = &lease->state;
    return state->holder != 0 && lease->earliest_us < state->until_us &&
           state->until_us <= lease->latest_us + state->duration_us + CLOCK_SLACK_US;
}

bool lease_has_failure(const struct lease *lease)
{
    const struct lease_state *state = &lease->state;
    return state->failed &&
           (state->failed_position == 0 || state->failed_position > lease->checkpoint);
}

bool lease_is_noteworthy(const struct named_value *listed)
{
    return (listed->delta & NOTEWORTHY) != 0;
}

tally_status lease_fail_fenced(const char *name, struct call *call)
{
    return call_fail(call, TALLY_CONFLICT,
                     "the lease of checkpoint \"%s\" is lost: another runner has taken over, or "
                     "the checkpoint was reset, skipped or deleted",
                     name);
}

tally_status lease_terms_of(const char *owner, uint64_t lease_ms, struct lease_terms *terms,
                            struct call *call)
{
    if (lease_ms != 0 && (lease_ms < TALLY_MIN_LEASE_MS || lease_ms > TALLY_MAX_LEASE_MS)) {
        return call_fail(call, TALLY_INVALID, "a lease lasts from %d to %d ms, not %" PRIu64,
                         TALLY_MIN_LEASE_MS, TALLY_MAX_LEASE_MS, lease_ms);
    }
    terms->duration_us =
        (int64_t)(lease_ms != 0 ? lease_ms : TALLY_DEFAULT_LEASE_MS) * MILLISECOND_US;
    terms->deadline_us = NEVER_US;
    if (owner == NULL) {
        char machine[256] = "";
        gethostname(machine, sizeof machine - 1);
        snprintf(terms->owner, sizeof terms->owner, "%.100s:%ld", machine, (long)getpid());
        return TALLY_OK;
    }
    if (strlen(owner) > TALLY_MAX_OWNER_BYTES) {
        return call_fail(call, TALLY_INVALID, "an owner has at most %d bytes",
                         TALLY_MAX_OWNER_BYTES);
    }
    memcpy(terms->owner, owner, strlen(owner) + 1);
    return name_check("owner", owner, call);
}

/* ---- Changing it ---- */

struct edit {
    struct lease_state next;           /* starts as the present state */
    struct register_change checkpoint; /* without a name, it stays where it is */
    bool needless;
};

/* Decides on a write, from the lease as it is. It is asked again whenever that may have changed, so
 * it must know its own work. */
typedef tally_status edit_fn(void *context, const struct lease *lease, struct edit *edit,
                             struct call *call);

/* Invariants 1 and 3. */
static tally_status write_edit(struct lease *lease, const struct edit *edit, struct call *call)
{
    const struct lease_state *next = &edit->next;
    int64_t revision = lease->version.detail / 2 + 1;
    struct buffer bytes = {0};
    encode(&bytes, next);
    struct entry_write write = {
        .kind = REGISTER_LEASE,
        .name = lease->name,
        .value = (int64_t)next->token,
        .detail = 2 * revision + (next->holder != 0 || next->failed ? NOTEWORTHY : 0),
        .bytes = buffer_slice(&bytes),
        .expected = &lease->version,
        .checkpoint = edit->checkpoint.name != NULL ? &edit->checkpoint : NULL};
    tally_status status = bytes.failed
                              ? call_no_memory(call)
                              : lease->engine->ops->entry_write(lease->engine, &write, call);
    buffer_free(&bytes);
    if (status != TALLY_OK) {
        return status;
    }
    lease->version = (struct entry_version){true, write.value, write.detail};
    lease->state = *next;
    int64_t checkpoint = (int64_t)lease->checkpoint;
    status =
        write.checkpoint == NULL ? TALLY_OK : register_apply(write.checkpoint, &checkpoint, call);
    lease->checkpoint = (uint64_t)checkpoint;
    return status;
}

static bool clock_is_trusted(const struct lease *lease, const struct call *call)
{
    int64_t elapsed_us = call_now_us(call) - lease->read_at.now_us;
    return !lease->answered_late && elapsed_us < CLOCK_TRUSTED_US &&
           moment_age_us(lease->read_at, call->host) < elapsed_us + CALL_POLL_US;
}

/* A write in doubt is settled by the next read, or else by the next write. But where the store is
 * a file, doubt means that a sync has failed, and a read cannot tell what is durable. */
static tally_status update(struct lease *lease, edit_fn *decide, void *context, struct call *call)
{
    struct backoff backoff = backoff_start(call, MILLISECOND_US, 100 * MILLISECOND_US);
    bool in_doubt = false;
    tally_status status = clock_is_trusted(lease, call) ? TALLY_OK : lease_read(lease, call);
    while (status == TALLY_OK) {
        struct edit edit = {.next = lease->state};
        status = format_require_newest(lease->in_format_1 ? 1 : FORMAT_NEWEST, "a lease", call);
        status = status == TALLY_OK ? decide(context, lease, &edit, call) : status;
        if (status != TALLY_OK || edit.needless) {
            break;
        }
        status = write_edit(lease, &edit, call);
        in_doubt |= status == TALLY_OUTCOME_UNKNOWN;
        if (status != TALLY_CONFLICT && (status != TALLY_OUTCOME_UNKNOWN || lease->engine->local)) {
            break;
        }
        status = backoff_pause(&backoff, call);
        status = status == TALLY_OK ? lease_read(lease, call) : status;
    }

    /* To have lost the lease is true whatever became of an earlier write. */
    return status == TALLY_OK || status == TALLY_CONFLICT || !in_doubt
               ? status
               : call_wrap(call, TALLY_OUTCOME_UNKNOWN, "checkpoint \"%s\" may have been changed",
                           lease->name);
}

/* Invariant 2. By starting from the clock, tokens also rise across an export and an import. */
static uint64_t next_token(const struct lease *lease)
{
    return GREATER(lease->state.token + 1,
                   (uint64_t)GREATER(lease->earliest_us, 0) / MILLISECOND_US);
}

static void extend(const struct lease *lease, struct lease_state *next, int64_t deadline_us,
                   const struct call *call)
{
    int64_t now_us = call_now_us(call);
    next->until_us = lease->latest_us + (now_us - lease->read_at.now_us) +
                     LESSER(next->duration_us, GREATER(deadline_us - now_us, 0));
}

static void set_free(struct lease_state *next)
{
    next->holder = 0;
    next->until_us = next->duration_us = 0;
    next->owner[0] = '\0';
}

static void clear_failure(struct lease_state *next)
{
    next->failed = false;
    next->failed_position = next->failed_after = 0;
    next->error[0] = '\0';
}

static struct register_change move_of(const struct lease *lease, enum register_verb verb,
                                      uint64_t position)
{
    return (struct register_change){.kind = REGISTER_CHECKPOINT,
                                    .name = lease->name,
                                    .verb = verb,
                                    .operand = (int64_t)position};
}

struct taking {
    const struct lease_terms *terms;
    const struct entry_version *stalled;
    uint64_t holder;
};

static tally_status edit_take(void *context, const struct lease *lease, struct edit *edit,
                              struct call *call)
{
    const struct taking *taking = context;
    struct lease_state *next = &edit->next;
    edit->needless = next->holder == taking->holder;
    bool stalled =
        taking->stalled != NULL && entry_version_equals(*taking->stalled, lease->version);
    if (!edit->needless && !stalled && lease_is_held(lease)) {
        return call_fail(call, TALLY_CONFLICT, "checkpoint \"%s\" is leased to %s", lease->name,
                         next->owner);
    }
    next->token = next_token(lease);
    next->holder = taking->holder;
    next->duration_us = taking->terms->duration_us;
    next->deleted = false;
    memcpy(next->owner, taking->terms->owner, sizeof next->owner);
    extend(lease, next, taking->terms->deadline_us, call);
    return TALLY_OK;
}

tally_status lease_take(struct lease *lease, const struct lease_terms *terms,
                        const struct entry_version *stalled, struct call *call)
{
    struct taking taking = {terms, stalled, .holder = call->host->random(call->host) | 1};
    return update(lease, edit_take, &taking, call);
}

struct report {
    uint64_t token;
    int64_t deadline_us;
    const struct progress *progress;
};

static void note_failure(struct lease_state *next, const struct progress *progress)
{
    if (progress->error != NULL) {
        next->failed = true;
        next->failed_position = progress->failed_position;
        next->failed_after = progress->failed_after;
        copy_printable(next->error, sizeof next->error, progress->error);
    } else if (progress->lowers ||
               (next->failed_position == 0 ? !progress->failing
                                           : progress->position >= next->failed_position)) {
        clear_failure(next);
    }
}

/* A holder whose time is up goes on, unless another has taken the lease meanwhile. */
static tally_status edit_report(void *context, const struct lease *lease, struct edit *edit,
                                struct call *call)
{
    const struct report *report = context;
    const struct progress *progress = report->progress;
    struct lease_state *next = &edit->next;
    bool moves = progress->lowers || progress->position > lease->checkpoint;
    edit->needless = next->holder == 0 && progress->releases && !moves;
    if (!lease->version.found || next->token != report->token ||
        (next->holder == 0 && !edit->needless)) {
        return lease_fail_fenced(lease->name, call);
    }
    if (moves) {
        edit->checkpoint =
            move_of(lease, progress->lowers ? REGISTER_SET : REGISTER_RAISE, progress->position);
    }
    note_failure(next, progress);
    if (progress->releases) {
        set_free(next);
    } else {
        extend(lease, next, report->deadline_us, call);
    }
    return TALLY_OK;
}

tally_status lease_report(struct lease *lease, uint64_t token, int64_t deadline_us,
                          const struct progress *progress, struct call *call)
{
    return update(lease, edit_report, &(struct report){token, deadline_us, progress}, call);
}

static tally_status edit_revoke(void *context, const struct lease *lease, struct edit *edit,
                                struct call *call)
{
    edit->checkpoint = *(const struct register_change *)context;
    edit->next = (struct lease_state){.token = next_token(lease),
                                      .deleted = edit->checkpoint.verb == REGISTER_DELETE};
    return TALLY_OK;
}

tally_status lease_revoke(struct lease *lease, const struct register_change *change,
                          struct call *call)
{
    struct register_change own = *change;
    return update(lease, edit_revoke, &own, call);
}

/* It keeps to the event that it first found, so that a second try cannot skip a second one. */
static tally_status edit_skip(void *context, const struct lease *lease, struct edit *edit,
                              struct call *call)
{
    uint64_t *position = context;
    struct lease_state *next = &edit->next;
    edit->needless = *position != 0 && lease->checkpoint >= *position;
    if (edit->needless) {
        return TALLY_OK;
    }
    if (!lease_has_failure(lease) || next->failed_position == 0 ||
        (*position != 0 && next->failed_position != *position)) {
        return call_fail(call, TALLY_INVALID,
                         "checkpoint \"%s\" has not failed on an event, so there is none to skip",
                         lease->name);
    }
    *position = next->failed_position;
    edit->checkpoint = move_of(lease, REGISTER_RAISE, *position);
    *next = (struct lease_state){.token = next_token(lease),
                                 .skipped_position = *position,
                                 .skipped_after = next->failed_after};
    return TALLY_OK;
}

tally_status lease_skip(struct lease *lease, uint64_t *position, struct call *call)
{
    *position = 0;
    return update(lease, edit_skip, position, call);
}

/* ---- Erasure ---- */

/* A holder may have a text on its way, which the new revision refuses. */
static tally_status edit_forget(void *context, const struct lease *lease, struct edit *edit,
                                struct call *call)
{
    edit->needless = edit->next.error[0] == '\0' && edit->next.holder == 0;
    edit->next.error[0] = '\0';
    return TALLY_OK;
}

tally_status lease_forget_error(struct lease *lease, struct call *call)
{
    return update(lease, edit_forget, NULL, call);
}

static tally_status forget_listed(void *engine, const struct named_value *listed, struct call *call)
{
    if (!lease_is_noteworthy(listed)) {
        return TALLY_OK;
    }
    struct lease lease = {.engine = engine, .name = listed->name};
    tally_status status = lease_read(&lease, call);
    return status == TALLY_OK ? lease_forget_error(&lease, call) : status;
}

tally_status lease_forget_errors(tally_store *store, struct call *call)
{
    return listing_walk(store->engine, (struct register_range){.kind = REGISTER_LEASE},
                        forget_listed, store->engine, call);
}
