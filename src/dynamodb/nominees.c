#include "dynamodb/nominees.h"

#include <stdlib.h>

/* The chunks decide about any further tags. */
#define MAX_CLAUSE_TERMS 8

/* Shared out among the trails, to bound memory. */
#define POINTERS_PER_STEP 2048

/* A pointer costs about this much less to read than a chunk. So a tag that is up to this many times
 * as common as an item's rarest is still worth following, for the chunks that it rules out. */
#define WORTHWHILE_DENSITY 16

/* An event must be on all these trails, and be of one of the item's types. */
struct clause {
    const tally_query_item *item;
    uint64_t terms[MAX_CLAUSE_TERMS];
    struct trail *trails[MAX_CLAUSE_TERMS];
    size_t count;
};

static void add_clauses(struct buffer *clauses, const tally_query_item *item)
{
    struct clause clause = {item, .count = LESSER(item->tag_count, MAX_CLAUSE_TERMS)};
    for (size_t i = 0; i < clause.count; i++) {
        clause.terms[i] = term_of_tag(item->tags[i]);
    }
    if (clause.count > 0) {
        buffer_put(clauses, &clause, sizeof clause);
        return;
    }
    for (size_t i = 0; i < item->type_count; i++) {
        clause = (struct clause){NULL, {term_of_type(item->types[i])}, .count = 1};
        buffer_put(clauses, &clause, sizeof clause);
    }
}

/* A trail starts with its term, so this orders trails too. */
static int compare_terms(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool add_trails(struct nominees *nominees, const struct stretch *stretch, uint64_t *terms,
                       size_t count)
{
    qsort(terms, count, sizeof *terms, compare_terms);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || terms[i] != terms[i - 1]) {
            struct trail trail;
            trail_init(&trail, stretch, terms[i], POINTERS_PER_STEP / count);
            buffer_put(&nominees->trails, &trail, sizeof trail);
        }
    }
    return !nominees->trails.failed;
}

tally_status nominees_open(struct nominees *nominees, const struct stretch *stretch,
                           const tally_query *query, struct call *call)
{
    for (size_t i = 0; i < query->item_count; i++) {
        add_clauses(&nominees->clauses, &query->items[i]);
    }
    struct clause *clauses = ARRAY_OF(nominees->clauses, struct clause);
    size_t count = LENGTH_OF(nominees->clauses, struct clause);
    struct buffer terms = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_put(&terms, clauses[i].terms, clauses[i].count * sizeof(uint64_t));
    }
    bool fine =
        !nominees->clauses.failed && !terms.failed && terms.size > 0 &&
        add_trails(nominees, stretch, ARRAY_OF(terms, uint64_t), LENGTH_OF(terms, uint64_t));
    for (size_t i = 0; i < count && fine; i++) {
        for (size_t t = 0; t < clauses[i].count; t++) {
            clauses[i].trails[t] = bsearch(&clauses[i].terms[t], nominees->trails.bytes,
                                           LENGTH_OF(nominees->trails, struct trail),
                                           sizeof(struct trail), compare_terms);
        }
    }
    buffer_free(&terms);
    return fine ? TALLY_OK : call_no_memory(call);
}

static size_t trail_count(const struct nominees *nominees)
{
    return LENGTH_OF(nominees->trails, struct trail);
}

static struct trail *trail_at(const struct nominees *nominees, size_t index)
{
    return &ARRAY_OF(nominees->trails, struct trail)[index];
}

void nominees_list_due(struct nominees *nominees, struct buffer *pagers)
{
    for (size_t i = 0; i < trail_count(nominees); i++) {
        struct pager *pager = trail_due(trail_at(nominees, i));
        if (pager != NULL) {
            buffer_put(pagers, &pager, sizeof(struct pager *));
        }
    }
}

static tally_status fetch(struct nominees *nominees, const struct stretch *stretch,
                          struct call *call)
{
    struct buffer pagers = {0};
    nominees_list_due(nominees, &pagers);
    tally_status status = pager_turn_listed(&stretch->db->client, &pagers, call);
    for (size_t i = 0; i < trail_count(nominees) && status == TALLY_OK; i++) {
        status = trail_absorb(trail_at(nominees, i), stretch, call);
    }
    return status;
}

/* The rank up to which every wanted trail is known. */
static uint64_t horizon_of(const struct nominees *nominees)
{
    uint64_t horizon = UINT64_MAX;
    for (size_t i = 0; i < trail_count(nominees); i++) {
        const struct trail *trail = trail_at(nominees, i);
        horizon = trail->wanted ? LESSER(horizon, trail->reach) : horizon;
    }
    return horizon;
}

static double density_of(const struct trail *trail)
{
    return (double)trail->seen / (double)trail->reach;
}

static void prune_clause(struct clause *clause, uint64_t length)
{
    double least = 1;
    for (size_t i = 0; i < clause->count; i++) {
        least = LESSER(least, density_of(clause->trails[i]));
    }
    size_t kept = 0;
    for (size_t i = 0; i < clause->count; i++) {
        struct trail *trail = clause->trails[i];
        if (trail->reach == length || density_of(trail) <= WORTHWHILE_DENSITY * least) {
            trail->wanted = true;
            clause->trails[kept++] = trail;
        }
    }
    clause->count = kept;
}

/* Once the first pages show how common each tag is, gives up those not worth following. */
static void prune(struct nominees *nominees, const struct stretch *stretch)
{
    for (size_t i = 0; i < trail_count(nominees); i++) {
        trail_at(nominees, i)->wanted = false;
    }
    for (size_t i = 0; i < LENGTH_OF(nominees->clauses, struct clause); i++) {
        prune_clause(&ARRAY_OF(nominees->clauses, struct clause)[i], stretch_length(stretch));
    }
    nominees->pruned = true;
}

static bool is_on_all_trails(const struct clause *clause, const struct stretch *stretch,
                             uint64_t position)
{
    for (size_t i = 1; i < clause->count; i++) {
        const struct trail *trail = clause->trails[i];
        size_t count = trail_count_through(trail, stretch, stretch_rank(stretch, position));
        if (count == 0 ||
            ARRAY_OF(trail->postings, struct posting)[count - 1].position != position) {
            return false;
        }
    }
    return true;
}

static void choose(const struct clause *clause, const struct stretch *stretch, uint64_t horizon)
{
    struct scope types = {.any = clause->item == NULL || clause->item->type_count == 0};
    for (size_t i = 0; !types.any && i < clause->item->type_count; i++) {
        scope_add(&types, term_of_type(clause->item->types[i]));
    }
    struct posting *postings = ARRAY_OF(clause->trails[0]->postings, struct posting);
    size_t count = trail_count_through(clause->trails[0], stretch, horizon);
    for (size_t i = 0; i < count; i++) {
        postings[i].chosen |= scope_allows(&types, postings[i].type) &&
                              is_on_all_trails(clause, stretch, postings[i].position);
    }
}

static int compare_rising(const void *left, const void *right)
{
    return compare_terms(&((const struct posting *)left)->position,
                         &((const struct posting *)right)->position);
}

static int compare_falling(const void *left, const void *right)
{
    return compare_rising(right, left);
}

static void merge(struct buffer *postings, bool backwards)
{
    struct posting *list = ARRAY_OF(*postings, struct posting);
    size_t count = LENGTH_OF(*postings, struct posting);
    if (count > 1) {
        qsort(list, count, sizeof *list, backwards ? compare_falling : compare_rising);
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || list[kept - 1].position != list[i].position) {
            list[kept++] = list[i];
        }
    }
    postings->size = kept * sizeof *list;
}

static bool gather(struct nominees *nominees, const struct stretch *stretch, uint64_t horizon,
                   struct buffer *chosen)
{
    for (size_t i = 0; i < LENGTH_OF(nominees->clauses, struct clause); i++) {
        choose(&ARRAY_OF(nominees->clauses, struct clause)[i], stretch, horizon);
    }
    for (size_t i = 0; i < trail_count(nominees); i++) {
        const struct trail *trail = trail_at(nominees, i);
        const struct posting *postings = ARRAY_OF(trail->postings, struct posting);
        for (size_t p = trail_count_through(trail, stretch, horizon); p-- > 0;) {
            if (postings[p].chosen) {
                buffer_put(chosen, &postings[p], sizeof *postings);
            }
        }
    }
    merge(chosen, stretch->backwards);
    return !chosen->failed;
}

tally_status nominees_step(struct nominees *nominees, const struct stretch *stretch,
                           struct buffer *postings, struct call *call)
{
    tally_status status = fetch(nominees, stretch, call);
    if (status != TALLY_OK || horizon_of(nominees) == nominees->frontier) {
        return status;
    }
    if (!nominees->pruned) {
        prune(nominees, stretch);
    }
    uint64_t horizon = horizon_of(nominees);
    if (!gather(nominees, stretch, horizon, postings)) {
        return call_no_memory(call);
    }
    for (size_t i = 0; i < trail_count(nominees); i++) {
        struct trail *trail = trail_at(nominees, i);
        trail_pass(trail, trail_count_through(trail, stretch, horizon));
    }
    nominees->frontier = horizon;
    return TALLY_OK;
}

void nominees_free(struct nominees *nominees)
{
    for (size_t i = 0; i < trail_count(nominees); i++) {
        trail_free(trail_at(nominees, i));
    }
    buffer_free(&nominees->trails);
    buffer_free(&nominees->clauses);
}
