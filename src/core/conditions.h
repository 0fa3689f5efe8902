/* The resolver: it decides appends' conditions, and gives positions to the appends that pass.
 *
 * A condition's `after` must be a position that has been given out. It then fails on an earlier
 * event of its own append, on a stored event, or on one of a neighbour ahead in the commit group.
 * Of several that fail, the first is reported. The engine answers for the stored events alone. */
#ifndef TALLY_CORE_CONDITIONS_H
#define TALLY_CORE_CONDITIONS_H

#include "core/commit.h"

/* A question for the engine: which is the first stored event in (after, through] that matches the
 * condition's query? The range is never empty. */
struct probe {
    struct write *write;
    const struct condition *condition;
    size_t index; /* of the condition in its batch */
    uint64_t after;
    uint64_t through;
};

/* Whether the answer can still change the write's result. */
static inline bool probe_is_needed(const struct probe *probe)
{
    return !probe->write->check.costly && probe->index < probe->write->check.failed;
}

/* `match` is a position, or 0 for none. */
void probe_answer(const struct probe *probe, uint64_t match);

/* The first member of an engine's own struct. */
struct finder {
    /* Answers the probes that are needed, or sets `costly` or `blocked` in their write's check. The
     * probes of one write are adjacent and in order, and there is at least one. */
    tally_status (*find)(struct finder *finder, const struct probe *probes, size_t count);

    /* Gives the log's head. Only conditions_presearch needs it. */
    tally_status (*read_head)(struct finder *finder, uint64_t *head);

    struct call *call; /* for all but the refusals of a group's members */
};

/* Decides all the members of a group, which follows `head` and has none of its events stored yet.
 * Each gets its status and outcome, or is deferred. Those that pass get consecutive positions from
 * `head` + 1. A failure is the group's. */
tally_status conditions_resolve(struct finder *finder, struct commit_group *group, uint64_t head);

/* Where one batch of an append goes. */
struct placement {
    uint64_t head;       /* the last position given out before the append */
    uint64_t first;      /* of the batch's first record */
    bool earlier_stored; /* the finder sees the append's earlier batches, between the two */
};

/* Decides one batch, all of whose neighbours the finder sees, and sets the write's outcome. Errors:
 * TALLY_CONFLICT; TALLY_INVALID for an `after`; TALLY_BUSY with `deferred` set; the finder's. */
tally_status conditions_check(struct finder *finder, struct write *write, const struct batch *batch,
                              struct placement placement);

/* conditions_check for all of an append, were it to follow `head`, but for what its batches do to
 * each other. What lies at or below a head never changes, so this needs no lock, and `cleared`
 * spares later checks the same search. */
tally_status conditions_clear(struct finder *finder, struct write *write, uint64_t head);

/* conditions_clear up to the log's head, and again while much is appended meanwhile. */
tally_status conditions_presearch(struct finder *finder, struct write *write);

#endif
