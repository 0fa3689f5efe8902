/* Checks counters and checkpoints.
 *
 * Sorted by the values that they were given, the operations on a counter fall into runs: one from
 * zero, and one from each reset. Within a run the order is then known, and must agree with the
 * deltas and with real time. Runs may come in any order, but must not interleave. */
#include <inttypes.h>
#include <stdlib.h>

#include "sim/history/operation.h"

/* The operations on one register, by value. Counts that gave no value come last. */
struct uses {
    const struct operation **items;
    size_t count;
};

struct run {
    const struct operation *reset; /* NULL for the run from zero */
    int64_t value;
    const struct operation *last_begun;
    uint64_t first_end;
    int64_t unexplained; /* counted by nobody who was told so */
};

static int64_t rank(const struct operation *use)
{
    if (use->reg.verb == HISTORY_RESET) {
        return use->reg.operand;
    }
    return use->status == TALLY_OK ? use->reg.value : INT64_MAX;
}

static int compare_registers(const struct operation *a, const struct operation *b)
{
    int order = (a->reg.verb == HISTORY_ADVANCE) - (b->reg.verb == HISTORY_ADVANCE);
    return order != 0 ? order : strcmp(a->reg.name, b->reg.name);
}

/* Among equal values, the write comes before those that only looked. */
static int compare_uses(const void *left, const void *right)
{
    const struct operation *a = *(const struct operation *const *)left;
    const struct operation *b = *(const struct operation *const *)right;
    if (compare_registers(a, b) != 0) {
        return compare_registers(a, b);
    }
    if (rank(a) != rank(b)) {
        return rank(a) < rank(b) ? -1 : 1;
    }
    if (a->reg.operand != b->reg.operand) {
        return a->reg.operand > b->reg.operand ? -1 : 1;
    }
    return a->number < b->number ? -1 : 1;
}

static int64_t unknown_deltas_before(struct uses uses, uint64_t moment)
{
    int64_t sum = 0;
    for (size_t i = uses.count; i-- > 0 && rank(uses.items[i]) == INT64_MAX;) {
        if (uses.items[i]->status == TALLY_OUTCOME_UNKNOWN && uses.items[i]->began < moment) {
            sum += uses.items[i]->reg.operand;
        }
    }
    return sum;
}

static bool verify_count(struct uses uses, struct run *run, const struct operation *count)
{
    int64_t value = count->reg.value;
    int64_t gap = value - count->reg.operand - run->value;
    if (run->reset != NULL && !operation_may_have_written(run->reset)) {
        return history_blame(run->reset, "was refused, but reset the counter");
    }
    if (gap < 0) {
        return history_blame(count, "repeats a number: it counted to %" PRId64, value);
    }
    run->unexplained += gap;
    if (gap > 0 && run->unexplained > unknown_deltas_before(uses, count->ended)) {
        return history_blame(count, "gave %" PRId64 ", which is more than was counted", value);
    }
    if (run->last_begun != NULL && count->ended < run->last_begun->began) {
        return history_blame(run->last_begun, "came after #%zu, yet gave less", count->number);
    }
    if (run->last_begun == NULL || count->began > run->last_begun->began) {
        run->last_begun = count;
    }
    run->value = value;
    run->first_end = LESSER(run->first_end, count->ended);
    return true;
}

static bool precedes_some_of(const struct run *a, const struct run *b)
{
    return b->last_begun != NULL && a->first_end < b->last_begun->began;
}

static bool verify_runs(const struct run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = i + 1; j < count; j++) {
            if (precedes_some_of(&runs[i], &runs[j]) && precedes_some_of(&runs[j], &runs[i])) {
                return history_blame(runs[j].reset, "reset the counter more or less than once");
            }
        }
    }
    return true;
}

static bool verify_counter(struct history *history, struct uses uses)
{
    struct run *runs = history_array(history, uses.count + 1, sizeof *runs);
    size_t count = 1;
    for (size_t i = 0; i < uses.count; i++) {
        const struct operation *use = uses.items[i];
        if (use->reg.verb == HISTORY_RESET) {
            runs[count++] = (struct run){use, use->reg.operand, use,
                                         use->status == TALLY_OK ? use->ended : MOMENT_NEVER};
        } else if (use->status == TALLY_OK && !verify_count(uses, &runs[count - 1], use)) {
            return false;
        }
    }
    return verify_runs(runs, count);
}

static bool verify_advance(struct uses uses, const struct operation *advance)
{
    int64_t value = advance->reg.value;
    bool asked_for = value == 0;
    for (size_t i = 0; i < uses.count; i++) {
        const struct operation *other = uses.items[i];
        if (other->status == TALLY_OK && other->ended < advance->began &&
            other->reg.value > value) {
            return history_blame(advance, "found the checkpoint lower than #%zu did",
                                 other->number);
        }
        asked_for |= other->reg.operand == value && other->began < advance->ended;
    }
    return (asked_for && value >= advance->reg.operand) ||
           history_blame(advance, "found the checkpoint at %" PRId64 " for no reason", value);
}

static bool verify_checkpoint(struct uses uses)
{
    for (size_t i = 0; i < uses.count; i++) {
        if (uses.items[i]->status == TALLY_OK && !verify_advance(uses, uses.items[i])) {
            return false;
        }
    }
    return true;
}

bool verify_registers(struct history *history)
{
    const struct operation **all = history_array(history, history->count, sizeof(void *));
    size_t count = 0;
    for (const struct operation *each = history->first; each != NULL; each = each->next) {
        if (each->kind == OPERATION_REGISTER) {
            all[count++] = each;
        }
    }
    qsort(all, count, sizeof(void *), compare_uses);

    bool sound = true;
    for (size_t at = 0; sound && at < count;) {
        struct uses uses = {all + at, 0};
        for (; at < count && compare_registers(uses.items[0], all[at]) == 0; at++) {
            uses.count++;
        }
        sound = uses.items[0]->reg.verb == HISTORY_ADVANCE ? verify_checkpoint(uses)
                                                           : verify_counter(history, uses);
    }
    return sound;
}
