/* Looks into the model's table, by the layout that src/engines/dynamodb/client/keys.h describes. */
#include <inttypes.h>
#include <stdlib.h>

#include "engines/dynamodb/client/keys.h"
#include "sim/run/run.h"

static struct slot *slot_named(struct run *run, const char *partition, const char *sort)
{
    struct value parts[] = {{VALUE_S, .bytes = slice_of_text(partition)},
                            {VALUE_S, .bytes = slice_of_text(sort)}};
    return table_find(&run->service.table, (struct key){&parts[0], &parts[1]});
}

static struct slot *sequence_slot(struct run *run)
{
    return slot_named(run, "_SEQ", "_SEQ");
}

void layout_skip_to(struct run *run, uint64_t position)
{
    struct value *sequence = value_copy(&run->world.arena, sequence_slot(run)->item);
    value_member(sequence, "v")->number = position - 1;
    if (value_member(sequence, "w") != NULL) {
        value_member(sequence, "w")->number = 0; /* as it was before any crowd */
    }
    table_store(&run->service.table, sequence_slot(run), sequence, run->world.now_us);
    run->newest_position = position - 1;
}

void layout_lose_overflow_bound(struct run *run)
{
    layout_skip_to(run, (uint64_t)value_member(sequence_slot(run)->item, "v")->number + 1);
}

bool layout_is_open(struct run *run, uint64_t first)
{
    const struct value *open = value_member(sequence_slot(run)->item, "o")->first;
    while (open != NULL && open->number != first - 1) {
        open = open->next;
    }
    return open != NULL;
}

void layout_lose_sequence_item(struct run *run)
{
    table_store(&run->service.table, sequence_slot(run), NULL, run->world.now_us);
}

void layout_lose_sequence_item_of(struct run *run, const char *namespace_name)
{
    char partition[MAX_NAMESPACE_BYTES + sizeof "/_SEQ"];
    snprintf(partition, sizeof partition, "%s/_SEQ", namespace_name);
    table_store(&run->service.table, slot_named(run, partition, "_SEQ"), NULL, run->world.now_us);
}

/* The status item of the transaction that the attribute names, or NULL if there is no such
 * attribute. */
static const struct slot *status_named_by(struct run *run, const struct slot *slot,
                                          const char *name)
{
    const struct value *id = value_member(slot->item, name);
    if (id == NULL) {
        return NULL;
    }
    char partition[32];
    snprintf(partition, sizeof partition, "T0#%" PRIu64, address_id_parse(value_text(id)));
    return slot_named(run, partition, "00000000000000000000");
}

static bool is_in_state(const struct slot *status, const char *state)
{
    const struct value *stored = value_member(status->item, "s"); /* a note of doubt has none */
    return stored != NULL && strcmp(value_text(stored), state) == 0;
}

void layout_lose_active_status_items(struct run *run)
{
    struct table *table = &run->service.table;
    for (size_t i = 0; i < table_slot_count(table); i++) {
        struct slot *slot = table_slot_at(table, i);
        if (value_text(slot->key.partition)[0] == ITEM_TXN_STATUS && is_in_state(slot, "ACTIVE")) {
            table_store(table, slot, NULL, run->world.now_us);
        }
    }
}

/* Whether it landed only after its transaction had ended. */
static bool is_late(const struct slot *slot, const struct slot *status)
{
    return !is_in_state(status, "ACTIVE") && slot->written_us > status->written_us;
}

static bool holds_no_reservations(const struct value *sequence)
{
    const struct value *attribute = sequence->first;
    while (attribute != NULL && attribute->first == NULL) {
        attribute = attribute->next;
    }
    return attribute == NULL;
}

static bool may_remain(struct run *run, const struct slot *slot)
{
    const struct slot *status = NULL;
    switch (value_text(slot->key.partition)[0]) {
    case ITEM_SEQUENCE:
        return holds_no_reservations(slot->item);
    case ITEM_MANIFEST:
        return false;
    case ITEM_ANNOUNCEMENT:
        return is_late(slot, status_named_by(run, slot, "x"));
    case ITEM_LOCK:
        status = status_named_by(run, slot, "h");
        return status == NULL || is_late(slot, status);
    default:
        status = status_named_by(run, slot, "x");
        return status == NULL || is_in_state(status, "COMMITTED") || is_late(slot, status);
    }
}

bool layout_verify_remnants(struct run *run)
{
    const struct table *table = &run->service.table;
    for (size_t i = 0; i < table_slot_count(table); i++) {
        const struct slot *slot = table_slot_at(table, i);
        if (slot->item != NULL && !may_remain(run, slot)) {
            return run_fail(run, "recovery left work undone at %s / %s",
                            value_text(slot->key.partition), value_text(slot->key.sort));
        }
    }
    return true;
}
