/* The invariants, for any delay, loss or repetition of requests:
 *
 * 1. Every write adds a receipt, so the epoch and the number of its receipts name one state of the
 *    item for ever.
 * 2. A write is either exact, and applies only to the state that its sender saw, or relative. A
 *    relative one applies only to a register that is there, in the incarnation that was seen.
 * 3. A key is written in one transaction with an exact write of its counter, and an entry with one
 *    of its checkpoint.
 * 4. No result is reported while a copy could still be applied. If the result needs no write, and a
 *    relative copy is in doubt, a receipt is written all the same. */
#include "engines/dynamodb/registers/change.h"

#include <stdio.h>

#include "base/backoff.h"
#include "base/hash.h"
#include "engines/dynamodb/admin/table.h"
#include "engines/dynamodb/client/grace.h"
#include "engines/dynamodb/format/entry_item.h"
#include "engines/dynamodb/registers/keys.h"
#include "engines/dynamodb/sequencer/sequence.h"
#include "format/version.h"

/* An older hint could name an epoch that has left the archive. */
#define HINT_LIFE_US (10 * SECOND_US)

/* Attempts before the first pause. */
#define PROMPT_ATTEMPTS 3

static uint64_t name_hash_of(const struct register_change *change)
{
    return hash64(slice_of_text(change->name), change->kind);
}

static void keep_hint(const struct changing *changing, const struct call *call)
{
    struct register_hint hint = {.name_hash = name_hash_of(&changing->change),
                                 .seen_us = call_now_us(call),
                                 .state = changing->reg};
    pthread_mutex_lock(&changing->db->mutex);
    changing->db->register_hints[hint.name_hash % REGISTER_HINTS] = hint;
    pthread_mutex_unlock(&changing->db->mutex);
}

/* Whether the change, applied to `reg`, is refused or leaves the register as it is. A deletion
 * always writes, so that no request sent before it can be applied after it. */
static bool needs_no_write(const struct changing *changing, const struct register_state *reg)
{
    const struct register_change *change = &changing->change;
    bool present = reg->exists && !reg->deleted;
    return change->verb == REGISTER_RAISE ? present && reg->value >= change->operand
                                          : !register_accepts(change, reg->value);
}

/* A hint may be wrong, so it serves only where a write will put it to the test. */
static tally_status find_state(struct changing *changing, struct call *call)
{
    struct dynamodb *db = changing->db;
    const struct register_change *change = &changing->change;
    uint64_t name_hash = name_hash_of(change);
    pthread_mutex_lock(&db->mutex);
    struct register_hint hint = db->register_hints[name_hash % REGISTER_HINTS];
    pthread_mutex_unlock(&db->mutex);
    if (hint.name_hash == name_hash && call_now_us(call) - hint.seen_us < HINT_LIFE_US &&
        atomic_load(&db->in_use) && !needs_no_write(changing, &hint.state)) {
        changing->reg = hint.state;
        return sequence_refuse_import(db, call);
    }
    tally_status status = dynamodb_register_fetch(db, change->kind, change->name, &changing->reg,
                                                  &changing->generation, call);
    changing->may_meet_import = !atomic_load(&db->in_use);
    return status;
}

static bool is_full(const struct register_state *reg)
{
    return reg->receipt_count == RECEIPTS_PER_EPOCH;
}

/* The state that an exact write leaves. */
static struct register_state state_after(const struct changing *changing, struct call *call)
{
    struct register_state next = changing->reg;
    if (!needs_no_write(changing, &changing->reg)) {
        tally_status status = register_apply(&changing->change, &next.value, call);
        assert(status == TALLY_OK);
        next.deleted = changing->change.verb == REGISTER_DELETE;
        next.incarnation += next.deleted;
    }
    if (is_full(&next)) {
        next.epoch++;
        next.receipt_count = 0;
    }
    next.exists = true;
    store_u64(next.receipts[next.receipt_count][0], changing->id);
    store_u64(next.receipts[next.receipt_count++][1], (uint64_t)changing->reg.value);
    return next;
}

#define NO_RECEIPT " AND attribute_not_exists(r.#id) AND attribute_not_exists(p.#id)"
#define SAME_STATE "e = :epoch AND size(r) = :count" NO_RECEIPT

/* What an exact write's action borrows. */
struct exact_write {
    struct action action;
    char update[128];
    struct id_text id;
    struct value receipt;
};

static void describe_exact_write(struct exact_write *write, const struct changing *changing,
                                 const struct register_state *next)
{
    const struct register_state *reg = &changing->reg;
    snprintf(write->update, sizeof write->update, "SET %s%s",
             !reg->exists   ? "e = :next, p = :none, r = :receipts"
             : is_full(reg) ? "e = :next, p = r, r = :receipts"
                            : "r.#id = :value",
             next->deleted ? ", n = :incarnation REMOVE v" : ", v = :result");
    write->id = address_id_text(changing->id);
    write->receipt = value_i64(write->id.text, reg->value);
    write->action = (struct action){
        .operation = UPDATE_ITEM,
        .key = dynamodb_register_address(changing->change.kind, changing->change.name),
        .update = write->update,
        .condition = !reg->exists   ? IF_ABSENT
                     : reg->deleted ? SAME_STATE " AND attribute_not_exists(v)"
                                    : SAME_STATE " AND v = :value",
        .values = {value_id("#id", changing->id), value_u64(":epoch", reg->epoch),
                   value_u64(":count", reg->receipt_count), value_i64(":value", reg->value),
                   value_u64(":next", next->epoch), value_i64(":result", next->value),
                   value_u64(":incarnation", next->incarnation), value_map(":none", NULL, 0),
                   value_map(":receipts", &write->receipt, 1)},
    };
}

static struct action relative_write(const struct changing *changing)
{
    const struct register_change *change = &changing->change;
    struct value_range accepted = register_accepted_values(change);
    if (change->verb == REGISTER_RAISE) {
        accepted.most = change->operand;
    }
    assert(accepted.least <= accepted.most);
    return (struct action){
        .operation = UPDATE_ITEM,
        .key = dynamodb_register_address(change->kind, change->name),
        .update = change->verb == REGISTER_ADD ? "SET v = v + :operand, r.#id = v"
                                               : "SET v = :operand, r.#id = v",
        .condition = "e BETWEEN :epoch AND :next AND size(r) < :full" NO_RECEIPT
                     " AND (attribute_not_exists(n) OR n = :incarnation)"
                     " AND v BETWEEN :least AND :most",
        .values = {value_id("#id", changing->id), value_i64(":operand", change->operand),
                   value_u64(":epoch", changing->reg.epoch),
                   value_u64(":next", changing->reg.epoch + 1),
                   value_u64(":full", RECEIPTS_PER_EPOCH),
                   value_u64(":incarnation", changing->reg.incarnation),
                   value_i64(":least", accepted.least), value_i64(":most", accepted.most)},
    };
}

/* Every copy so far was for the epoch `named` or the next, and the item shows only its last two. A
 * checkpoint needs no archive, since changing it again within one call does no harm. */
static tally_status find_receipt(struct changing *changing, const struct node *item, uint64_t named,
                                 struct call *call)
{
    struct id_text id = address_id_text(changing->id);
    changing->done = attribute_i64(attribute_map(item, "r"), id.text, &changing->result) ||
                     attribute_i64(attribute_map(item, "p"), id.text, &changing->result);
    tally_status status = TALLY_OK;
    for (uint64_t epoch = named; epoch <= named + 1 && status == TALLY_OK; epoch++) {
        if (!changing->done && changing->change.kind == REGISTER_COUNTER &&
            epoch + 1 < changing->reg.epoch) {
            status =
                dynamodb_register_recall(&changing->db->client, changing->change.name, epoch,
                                         changing->id, &changing->done, &changing->result, call);
        }
    }
    return status;
}

/* Ends the change, with what it makes of the value that it found. */
static tally_status finish(struct changing *changing, int64_t found, struct call *call)
{
    changing->done = true;
    changing->result = found;
    tally_status status = register_apply(&changing->change, &changing->result, call);
    changing->in_doubt &= status == TALLY_OK;
    return status;
}

static tally_status take_item(struct changing *changing, const struct node *item, struct call *call)
{
    const struct register_state named = changing->reg;
    tally_status status = dynamodb_register_parse(item, &changing->reg, call);
    if (status == TALLY_OK) {
        keep_hint(changing, call);
        status = find_receipt(changing, item, named.epoch, call);
    }
    if (status != TALLY_OK) {
        changing->reg = named;
        return status;
    }
    return changing->done ? finish(changing, changing->result, call) : TALLY_OK;
}

static tally_status archive_if_full(const struct changing *changing, struct call *call)
{
    return is_full(&changing->reg) && changing->change.kind == REGISTER_COUNTER
               ? dynamodb_register_archive(&changing->db->client, changing->change.name,
                                           &changing->reg, call)
               : TALLY_OK;
}

static tally_status attempt(struct changing *changing, struct call *call)
{
    const struct register_state *reg = &changing->reg;
    bool changes_nothing = needs_no_write(changing, reg);
    if (changes_nothing && !changing->in_doubt) {
        return finish(changing, reg->value, call);
    }
    tally_status status = archive_if_full(changing, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct exact_write write;
    if (changes_nothing || !reg->exists || reg->deleted || is_full(reg) ||
        changing->change.verb == REGISTER_DELETE) {
        struct register_state next = state_after(changing, call);
        describe_exact_write(&write, changing, &next);
    } else {
        write.action = relative_write(changing);
    }
    struct request request;
    ddb_build(&request, &changing->db->client, &write.action);
    status = grace_send_write(&changing->db->client, &request, call);
    changing->in_doubt |= request.in_doubt;
    if (status == TALLY_OK) {
        status = take_item(changing, ddb_item(&request), call);
    }
    ddb_free(&request, 1);
    return status;
}

/* ---- With a key or an entry ---- */

/* An exact write that leaves `next`, in one transaction with `other`. A transaction returns no
 * values, so the result must be known before it is sent. */
static tally_status write_together(struct changing *changing, const struct register_state *next,
                                   const struct action *other, struct call *call)
{
    tally_status status = archive_if_full(changing, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct exact_write write;
    describe_exact_write(&write, changing, next);
    struct request request;
    ddb_begin(&request, &changing->db->client, TRANSACT_WRITE_ITEMS);
    ddb_add(&request, &write.action);
    ddb_add(&request, other);
    status = grace_send_write(&changing->db->client, &request, call);
    changing->in_doubt |= request.in_doubt;
    if (status == TALLY_OK && !ddb_refused(&request)) {
        status = finish(changing, changing->reg.value, call);
        changing->reg = *next;
        keep_hint(changing, call);
    }
    ddb_free(&request, 1);
    return status;
}

static tally_status write_with_key(struct changing *changing, const char *key_name,
                                   struct call *call)
{
    struct register_state next = state_after(changing, call);
    struct action put = key_item_put(&(struct key_state){
        .named = {.name = key_name, .value = next.value, .delta = changing->change.operand},
        .incarnation = next.incarnation});
    put.condition = IF_ABSENT " OR n < :incarnation";
    put.values[0] = value_u64(":incarnation", next.incarnation);
    return write_together(changing, &next, &put, call);
}

/* A plain read can see a transaction half applied, and so a counter without its latest key. Each
 * earlier write has been refused, so by invariant 1 its copies are applied by now, or never. */
static tally_status read_with_key(struct changing *changing, const char *key_name,
                                  struct call *call)
{
    const struct register_change *change = &changing->change;
    struct action gets[] = {dynamodb_register_get_action(REGISTER_COUNTER, change->name),
                            dynamodb_register_get_action(REGISTER_KEY, key_name)};
    struct request request;
    const struct node *items[2];
    tally_status status = ddb_get_pair(&changing->db->client, gets, &request, items, call);
    if (status == TALLY_OK) {
        status = take_item(changing, items[0], call);
    }
    if (status == TALLY_OK && !changing->done) {
        changing->in_doubt = false;
        const struct node *item = items[1];
        struct key_state key = {0};
        status = item == NULL ? TALLY_OK : key_item_parse(item, &key, call);
        if (status == TALLY_OK && item != NULL && key.incarnation >= changing->reg.incarnation) {
            changing->done = true;
            status = register_repeat(change, key.named, &changing->result, call);
        } else if (status == TALLY_OK && needs_no_write(changing, &changing->reg)) {
            status = finish(changing, changing->reg.value, call);
        }
    }
    ddb_free(&request, 1);
    return status;
}

/* The first attempt trusts the state at hand. Later ones follow a pause, and read it again. */
static tally_status attempt_with_key(struct changing *changing, bool first, struct call *call)
{
    struct register_name name = register_key_name(changing->change.name, changing->change.key);
    tally_status status = TALLY_OK;
    if (!first || changing->in_doubt || needs_no_write(changing, &changing->reg)) {
        status = read_with_key(changing, name.text, call);
    }
    return status != TALLY_OK || changing->done ? status
                                                : write_with_key(changing, name.text, call);
}

/* Finds out which of the two items refused the transaction. The entry never returns to the version
 * that was expected, so of all copies at most one is applied. */
static tally_status read_with_entry(struct changing *changing, struct call *call)
{
    const struct entry_write *entry = changing->entry;
    struct action gets[] = {
        dynamodb_register_get_action(REGISTER_CHECKPOINT, changing->change.name),
        dynamodb_register_get_action(entry->kind, entry->name)};
    struct request request;
    const struct node *items[2];
    struct entry_version version = {0};
    tally_status status = ddb_get_pair(&changing->db->client, gets, &request, items, call);
    if (status == TALLY_OK) {
        status = take_item(changing, items[0], call);
    }
    if (status == TALLY_OK && !changing->done) {
        status = entry_item_parse(items[1], &version, call);
    }
    if (status == TALLY_OK && !changing->done && !entry_version_equals(version, *entry->expected)) {
        status = entry_fail_changed(entry, call);
    }
    ddb_free(&request, 1);
    return status;
}

static tally_status attempt_with_entry(struct changing *changing, bool first, struct call *call)
{
    assert(changing->entry->expected != NULL && changing->entry->guard == NULL);
    tally_status status = first ? TALLY_OK : read_with_entry(changing, call);
    if (status != TALLY_OK || changing->done) {
        return status;
    }
    struct register_state next = state_after(changing, call);
    struct action put = entry_item_write(changing->entry);
    return write_together(changing, &next, &put, call);
}

/* ---- The whole ---- */

/* An import fences the store and then looks for registers, and the first change in a store writes
 * its register and then looks for a fence. So at least one of them sees the other. */
static tally_status rule_out_import(struct changing *changing, struct call *call)
{
    struct sequencer_state sequencer;
    changing->in_doubt = true;
    tally_status status = sequence_read(changing->db, &sequencer, call);
    if (status == TALLY_OK && sequencer.generation != changing->generation) {
        return call_fail(call, TALLY_OUTCOME_UNKNOWN, "an import into the store began meanwhile");
    }
    if (status == TALLY_OK) {
        atomic_store(&changing->db->in_use, true);
    }
    return status;
}

struct changing dynamodb_change_start(struct dynamodb *db, const struct register_change *change)
{
    return (struct changing){.db = db, .change = *change, .id = ddb_new_id(&db->client)};
}

tally_status dynamodb_change_continue(struct changing *changing, struct call *call)
{
    struct backoff backoff = backoff_start(call, 2 * MILLISECOND_US, 100 * MILLISECOND_US);

    const struct register_change *change = &changing->change;
    uint64_t format = FORMAT_NEWEST;
    tally_status status = register_change_needs_upgrade(change)
                              ? dynamodb_current_format(changing->db, &format, call)
                              : TALLY_OK;
    if (status == TALLY_OK) {
        status = register_change_check_format(change, format, call);
    }

    /* A copy in doubt can only be found from the epoch that it named. */
    if (status == TALLY_OK && !changing->in_doubt) {
        status = find_state(changing, call);
    }
    for (unsigned attempts = 0; status == TALLY_OK && !changing->done; attempts++) {
        if (attempts >= PROMPT_ATTEMPTS) {
            call_fail(call, TALLY_BUSY, "other writers keep changing it");
            status = backoff_pause(&backoff, call);
        }
        if (status == TALLY_OK) {
            status = change->key != NULL       ? attempt_with_key(changing, attempts == 0, call)
                     : changing->entry != NULL ? attempt_with_entry(changing, attempts == 0, call)
                                               : attempt(changing, call);
        }
    }
    if (status != TALLY_OK || !changing->reg.exists) {
        return status;
    }
    status = changing->may_meet_import ? rule_out_import(changing, call) : TALLY_OK;
    if (status == TALLY_OK && change->verb == REGISTER_DELETE && change->kind == REGISTER_COUNTER) {
        changing->in_doubt = true; /* a failure must not pass for one that changed nothing */
        status = keys_sweep(&changing->db->client, change->name, changing->reg.incarnation, call);
    }
    return status;
}

tally_status dynamodb_change_status(const struct changing *changing, tally_status status,
                                    struct call *call)
{
    return status == TALLY_OK || (!changing->in_doubt && status != TALLY_OUTCOME_UNKNOWN)
               ? status
               : call_wrap(call, TALLY_OUTCOME_UNKNOWN, "\"%s\" may have been changed",
                           changing->change.name);
}

tally_status dynamodb_change_once(struct dynamodb *db, const struct register_change *change,
                                  int64_t *value, struct call *call)
{
    struct changing changing = dynamodb_change_start(db, change);
    tally_status status = dynamodb_change_continue(&changing, call);
    if (status == TALLY_OK) {
        *value = changing.result;
    }
    return dynamodb_change_status(&changing, status, call);
}
