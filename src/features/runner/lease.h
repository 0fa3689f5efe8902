/* A checkpoint's lease: the entry that says who may move it, and why its handler last failed.
 *
 * The invariants, for any delay, loss or repetition of writes and whatever any clock shows:
 *
 * 1. Every write expects the revision that it was made from, and leaves the next one. So the
 *    states of a lease form one sequence, and a write that comes late changes nothing.
 * 2. The token rises whenever the lease is taken, and at each reset, skip and deletion.
 * 3. A holder moves the checkpoint only in one atomic step with such a write, made from a state
 *    that has its token. Resets, skips and deletions move it in the step that raises the token.
 * 4. The checkpoint is read in one atomic step with the lease. So whoever takes the lease starts
 *    from where the last such step left it.
 *
 * Clocks decide only when a lease may be taken from its holder. No promise rests on them. */
#ifndef TALLY_FEATURES_RUNNER_LEASE_H
#define TALLY_FEATURES_RUNNER_LEASE_H

#include "core/store.h"

/* The entry's value is the token. Its bytes are the other fields, in order: numbers as varints, and
 * texts with their NULs. */
struct lease_state {
    uint64_t token;
    uint64_t holder;     /* a random id, or 0 while the lease is free */
    int64_t until_us;    /* when it ends, by the store's clock */
    int64_t duration_us; /* what the holder asks for at each renewal */
    bool deleted;        /* the checkpoint was, and nobody has taken the lease since */

    /* The event that a handler failed on, or 0 if the failure had none; and the run's `after`. */
    bool failed;
    uint64_t failed_position;
    uint64_t failed_after;

    /* The same two of the failure that was last skipped. A read model that keeps its own position
     * does not know of the skip, and stands between them. */
    uint64_t skipped_position;
    uint64_t skipped_after;

    char owner[TALLY_MAX_OWNER_BYTES + 1];
    char error[TALLY_MAX_ERROR_BYTES + 1];
};

/* A time on both of this machine's clocks. The monotonic one may stand still while it sleeps. */
struct moment {
    int64_t now_us;
    int64_t wall_us;
};

struct moment moment_now(const struct host *host);

/* By whichever clock has gone further. */
int64_t moment_age_us(struct moment then, const struct host *host);

/* A lease as it was last read or written. It starts zeroed but for the first two fields. */
struct lease {
    struct engine *engine;
    const char *name;

    bool in_format_1; /* which has no leases: only `checkpoint` is set */
    struct entry_version version;
    struct lease_state state;
    uint64_t checkpoint;

    /* When the last read was answered, and the bounds of the store's clock that it gave. */
    struct moment read_at;
    int64_t earliest_us;
    int64_t latest_us;
    bool answered_late; /* so they may be older than that */
};

tally_status lease_read(struct lease *lease, struct call *call);

/* Whether the stored lease still has `token`. It costs less than lease_read. */
tally_status lease_has_token(const struct lease *lease, uint64_t token, bool *has,
                             struct call *call);

/* Whether it had a holder whose time was not up, as of the last read. */
bool lease_is_held(const struct lease *lease);

/* Whether a failure is recorded that the checkpoint has not moved past. */
bool lease_has_failure(const struct lease *lease);

/* Whether a listing of entries shows that this one has a holder or a failure. */
bool lease_is_noteworthy(const struct named_value *listed);

/* What a would-be holder asks for. */
struct lease_terms {
    char owner[TALLY_MAX_OWNER_BYTES + 1];
    int64_t duration_us;
    int64_t deadline_us; /* monotonic; the lease never lasts beyond it */
};

/* Validates a caller's options, for which NULL and 0 mean the defaults. There is no deadline. */
tally_status lease_terms_of(const char *owner, uint64_t lease_ms, struct lease_terms *terms,
                            struct call *call);

/* What a holder reports. */
struct progress {
    uint64_t position; /* raises the checkpoint... */
    bool lowers;       /* ...or sets it */
    bool releases;

    bool failing;      /* a failure that is recorded still stands */
    const char *error; /* records one, unless it is NULL */
    uint64_t failed_position;
    uint64_t failed_after;
};

/* Each of these starts from `lease` as it is, which must have been read. It reads it again when it
 * has to, and leaves it as it was last seen.
 * Errors: TALLY_NOT_READY        the store has format 1.
 *         TALLY_OUTCOME_UNKNOWN  it may have been done. */

/* `stalled` is NULL, or a version that the caller has seen for the whole of its duration.
 * Errors: TALLY_CONFLICT  another has it. */
tally_status lease_take(struct lease *lease, const struct lease_terms *terms,
                        const struct entry_version *stalled, struct call *call);

/* Renews the lease, or frees it.
 * Errors: TALLY_CONFLICT  `token` is fenced off. */
tally_status lease_report(struct lease *lease, uint64_t token, int64_t deadline_us,
                          const struct progress *progress, struct call *call);

/* Sets or deletes the checkpoint, fences off its holder, and forgets its failure and its skip. */
tally_status lease_revoke(struct lease *lease, const struct register_change *change,
                          struct call *call);

/* Errors: TALLY_INVALID  there is no event to skip. */
tally_status lease_skip(struct lease *lease, uint64_t *position, struct call *call);

/* Blanks the text of the failure. */
tally_status lease_forget_error(struct lease *lease, struct call *call);

/* The same for every checkpoint of the store, since a text may quote an event that is erased. */
tally_status lease_forget_errors(tally_store *store, struct call *call);

/* The TALLY_CONFLICT of a holder that is fenced off. */
tally_status lease_fail_fenced(const char *name, struct call *call);

#endif
