#include "core/index_balance.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "format/term.h"

#define MOST_SUMS 65536

tally_status index_balance_init(struct index_balance *balance, uint64_t after, uint64_t through,
                                struct call *call)
{
    through = GREATER(through, after + 1);
    uint64_t span = (through - after) / MOST_SUMS + 1;
    size_t count = (size_t)((through - after - 1) / span + 1);
    *balance = (struct index_balance){.after = after,
                                      .through = through,
                                      .span = span,
                                      .sums = calloc(count, sizeof *balance->sums),
                                      .count = count};
    return balance->sums == NULL ? call_no_memory(call) : TALLY_OK;
}

void index_balance_free(struct index_balance *balance)
{
    free(balance->sums);
    *balance = (struct index_balance){0};
}

static uint64_t *sum_of(const struct index_balance *balance, uint64_t position)
{
    position = LESSER(GREATER(position, balance->after + 1), balance->through);
    return &balance->sums[(position - balance->after - 1) / balance->span];
}

static uint64_t hash_of(uint64_t term, uint64_t position, uint64_t detail)
{
    const uint64_t facts[] = {term, position, detail};
    return hash64((struct slice){.bytes = (const uint8_t *)facts, .size = sizeof facts}, 0);
}

void index_balance_add_record(struct index_balance *balance, const struct record *record,
                              uint64_t position, uint64_t detail)
{
    uint64_t *sum = sum_of(balance, position);
    uint64_t terms[RECORD_MAX_TERMS];
    size_t count = terms_of_record(record, terms);
    for (size_t i = 0; i < count; i++) {
        size_t first = 0; /* names that share a term are indexed once */
        while (terms[first] != terms[i]) {
            first++;
        }
        *sum += first == i ? hash_of(terms[i], position, detail) : 0;
    }
}

void index_balance_subtract(struct index_balance *balance, uint64_t term, uint64_t position,
                            uint64_t detail)
{
    *sum_of(balance, position) -= hash_of(term, position, detail);
}

void index_balance_count(struct index_balance *balance, uint64_t fact, uint64_t position,
                         int64_t count)
{
    *sum_of(balance, position) += (uint64_t)count * hash_of(fact, position, 0);
}

void index_balance_report(const struct index_balance *balance, struct audit *audit)
{
    for (size_t from = 0, to = 0; from < balance->count; from = ++to) {
        while (to < balance->count && balance->sums[to] != 0) {
            to++;
        }
        if (to > from) {
            uint64_t first = balance->after + from * balance->span + 1;
            uint64_t last = LESSER(balance->after + to * balance->span, balance->through);
            if (audit->defers) {
                vector_push(&audit->disagreements, first);
                vector_push(&audit->disagreements, last);
            } else {
                index_balance_report_range(first, last, audit);
            }
        }
    }
}

void index_balance_report_range(uint64_t first, uint64_t last, struct audit *audit)
{
    audit_problem(audit, "the index and the log disagree within positions %" PRIu64 " to %" PRIu64,
                  first, last);
}
