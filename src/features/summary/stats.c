/* tally_stats */
#include "features/summary/summary.h"

/* The caller has its first member. */
struct lent_stats {
    tally_summary shown;
    struct arena arena;
};

static int compare_types(const void *left, const void *right)
{
    return strcmp(((const tally_type_count *)left)->type, ((const tally_type_count *)right)->type);
}

static const tally_type_count *copy_types(const struct type_counts *types, struct arena *arena)
{
    tally_type_count *copy = arena_array(arena, types->all.count + 1, sizeof *copy);
    for (size_t i = 0; copy != NULL && i < types->all.count; i++) {
        const tally_type_count *one = &types->all.items[i];
        copy[i] = (tally_type_count){arena_text(arena, one->type, strlen(one->type)), one->events};
        if (copy[i].type == NULL) {
            return NULL;
        }
    }
    if (copy != NULL) {
        qsort(copy, types->all.count, sizeof *copy, compare_types);
    }
    return copy;
}

static tally_status lend(const struct summary *summary, tally_summary **shown, struct call *call)
{
    struct lent_stats *lent = calloc(1, sizeof *lent);
    if (lent == NULL) {
        return call_no_memory(call);
    }
    const struct activity *activity = &summary->activity;
    struct span whole = spans_whole(&summary->spans);
    lent->shown = (tally_summary){
        .events = whole.events,
        .head = summary->head,
        .bytes = summary->bytes,
        .earliest_us = whole.earliest_us,
        .latest_us = whole.latest_us,
        .types = copy_types(&summary->types, &lent->arena),
        .type_count = summary->types.all.count,
        .period_us = activity_period_us(activity),
        .periods = arena_copy(&lent->arena, activity->periods, sizeof activity->periods),
        .period_count = activity->count,
    };
    if (lent->shown.types == NULL || lent->shown.periods == NULL) {
        tally_summary_free(&lent->shown);
        return call_no_memory(call);
    }
    *shown = &lent->shown;
    return TALLY_OK;
}

tally_status tally_stats(tally_store *store, const tally_stats_options *options,
                         tally_summary **shown, tally_call *caller)
{
    struct call call;
    tally_stats_options whole;
    struct summary *summary = NULL;
    tally_status status = store_enter(store, &call, caller);
    if (shown != NULL) {
        *shown = NULL;
    }
    if (status == TALLY_OK) {
        status = store_require(shown != NULL, "summary", &call);
    }
    if (status == TALLY_OK) {
        status = store_take_sized("tally_stats_options", options, &whole, sizeof whole, &call);
    }
    if (status == TALLY_OK) {
        status = summary_open(store, &summary, &call);
    }
    if (status == TALLY_OK) {
        tally_read_options bounds = {.limit = whole.limit, .no_wait = whole.no_wait};
        status = summary_extend(summary, bounds, INT64_MAX, &call);
    }
    if (status == TALLY_OK) {
        status = lend(summary, shown, &call);
    }
    summary_close(summary);
    return store_leave(&call, status, caller);
}

void tally_summary_free(tally_summary *summary)
{
    if (summary != NULL) {
        struct lent_stats *lent = CONTAINER_OF(summary, struct lent_stats, shown);
        arena_free(&lent->arena);
        free(lent);
    }
}
