/* An intersection costs about as much as the list that drives it, so the cost of a plan is bounded
 * by letting no term drive more than MOST_USES of them. An item that shares a term more widely is
 * driven by its least used tag. If even that is shared too widely, the tag alone stands for all the
 * items that chose it. */
#include "query/plan.h"

#include "format/term.h"
#include "query/match.h"

#define MOST_USES QUERY_FEW_ITEMS
#define MOST_TAG_CLAUSES (PLAN_MOST_CLAUSES - 1)
#define MOST_CLAUSE_TYPES 64

/* Looking up a term costs at least as much as reading this many events in order. */
#define EVENTS_PER_LOOKUP 4

struct builder {
    struct plan *plan;
    bool filter_by_types;
    uint32_t *slots; /* a hash table of indexes into the plan's terms, plus one */
    size_t mask;
    struct clause *clauses; /* the next that is free */
};

bool plan_prefers_scan(const tally_query *query, uint64_t length)
{
    return query->item_count == 0 ||
           (query_is_large(query) && length <= EVENTS_PER_LOOKUP * (uint64_t)query->item_count);
}

static size_t types_used(const struct builder *builder, const tally_query_item *item)
{
    bool filters = builder->filter_by_types && item->type_count <= MOST_CLAUSE_TYPES;
    return item->tag_count == 0 || filters ? item->type_count : 0;
}

static uint32_t use_term(struct builder *builder, uint64_t term)
{
    struct plan *plan = builder->plan;
    size_t at = term & builder->mask;
    while (builder->slots[at] != 0 && plan->terms[builder->slots[at] - 1].term != term) {
        at = (at + 1) & builder->mask;
    }
    if (builder->slots[at] == 0) {
        plan->terms[plan->term_count++].term = term;
        builder->slots[at] = (uint32_t)plan->term_count;
    }
    plan->terms[builder->slots[at] - 1].uses++;
    return builder->slots[at] - 1;
}

static void add_alone(struct builder *builder, const uint32_t *term)
{
    struct plan *plan = builder->plan;
    if (!plan->terms[*term].alone) {
        plan->terms[*term].alone = true;
        *builder->clauses = (struct clause){.terms = term, .count = 1};
        plan->conjunctions[plan->count++] =
            (struct conjunction){.clauses = builder->clauses++, .count = 1};
    }
}

/* `terms` has the item's tags, and then the types that are used. */
static void add_item(struct builder *builder, const tally_query_item *item, uint32_t *terms)
{
    struct plan *plan = builder->plan;
    size_t type_count = types_used(builder, item);
    if (item->tag_count == 0) {
        for (size_t i = 0; i < type_count; i++) {
            add_alone(builder, &terms[i]);
        }
        return;
    }
    bool shared = false;
    for (size_t i = 0; i < item->tag_count + type_count; i++) {
        uint32_t term = terms[i];
        shared = shared || plan->terms[term].uses > MOST_USES;
        if (i < item->tag_count && plan->terms[term].uses < plan->terms[terms[0]].uses) {
            terms[i] = terms[0];
            terms[0] = term;
        }
    }
    if (plan->terms[terms[0]].uses > MOST_USES) {
        add_alone(builder, &terms[0]);
        return;
    }
    struct clause *clauses = builder->clauses;
    for (size_t i = 0; i < LESSER(item->tag_count, MOST_TAG_CLAUSES); i++) {
        *builder->clauses++ = (struct clause){.terms = &terms[i], .count = 1};
    }
    if (type_count > 0) {
        *builder->clauses++ = (struct clause){
            .terms = &terms[item->tag_count], .count = (uint32_t)type_count, .of_types = true};
    }
    plan->conjunctions[plan->count++] = (struct conjunction){
        .clauses = clauses,
        .count = (uint32_t)(builder->clauses - clauses),
        .anchored = shared,
        .item = item,
    };
}

bool plan_build(struct plan *plan, const tally_query *query, bool filter_by_types,
                struct arena *arena)
{
    struct builder builder = {.plan = plan, .filter_by_types = filter_by_types};
    size_t name_count = 0;
    size_t most_clauses = 0;
    size_t most_conjunctions = 0;
    for (size_t i = 0; i < query->item_count; i++) {
        const tally_query_item *item = &query->items[i];
        name_count += item->tag_count + types_used(&builder, item);
        most_clauses += item->tag_count == 0 ? item->type_count : item->tag_count + 1;
        most_conjunctions += item->tag_count == 0 ? item->type_count : 1;
    }
    if (name_count > UINT32_MAX / 4) {
        return false;
    }
    size_t slot_count = 2;
    while (slot_count <= name_count + name_count / 2) {
        slot_count *= 2;
    }
    uint32_t *terms = arena_array(arena, name_count + slot_count, sizeof *terms);
    builder.clauses = arena_array(arena, most_clauses, sizeof *builder.clauses);
    *plan = (struct plan){
        .terms = arena_array(arena, name_count, sizeof *plan->terms),
        .conjunctions = arena_array(arena, most_conjunctions, sizeof *plan->conjunctions),
    };
    if (terms == NULL || builder.clauses == NULL || plan->terms == NULL ||
        plan->conjunctions == NULL) {
        return false;
    }
    builder.slots = terms + name_count;
    builder.mask = slot_count - 1;

    uint32_t *next = terms;
    for (size_t i = 0; i < query->item_count; i++) {
        const tally_query_item *item = &query->items[i];
        for (size_t j = 0; j < item->tag_count; j++) {
            *next++ = use_term(&builder, term_of_tag(item->tags[j]));
        }
        for (size_t j = 0; j < types_used(&builder, item); j++) {
            *next++ = use_term(&builder, term_of_type(item->types[j]));
        }
    }
    for (size_t i = 0; i < query->item_count; i++) {
        add_item(&builder, &query->items[i], terms);
        terms += query->items[i].tag_count + types_used(&builder, &query->items[i]);
    }
    return true;
}
