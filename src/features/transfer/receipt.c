#include "features/transfer/receipt.h"

#include "base/hash.h"

uint64_t receipt_hash_of(enum register_kind kind, const struct named_value *reg)
{
    uint8_t numbers[2 * sizeof(uint64_t)];
    store_u64(numbers, (uint64_t)reg->value);
    store_u64(numbers + sizeof(uint64_t), kind == REGISTER_KEY ? (uint64_t)reg->delta : 0);
    return hash64((struct slice){numbers, sizeof numbers}, hash64(slice_of_text(reg->name), kind));
}

struct receipt receipt_of_page(const struct register_page *page)
{
    struct receipt receipt = {0};
    for (const struct named_value *entry = page->registers; entry < page->registers + page->count;
         entry++) {
        if (strcmp(entry->name, "export") == 0) {
            receipt.time_us = entry->value;
            receipt.imported_us = entry->delta;
        } else if (strcmp(entry->name, "registers") == 0) {
            receipt.exists = true;
            receipt.head = (uint64_t)entry->value;
            receipt.digest = (uint64_t)entry->delta;
        }
    }
    return receipt;
}

tally_status receipt_write(struct restore *restore, const struct receipt *receipt,
                           struct call *call)
{
    struct register_page page = {
        .registers = {{.name = "export", .value = receipt->time_us, .delta = receipt->imported_us},
                      {.name = "registers",
                       .value = (int64_t)receipt->head,
                       .delta = (int64_t)receipt->digest}},
        .count = 2,
    };
    return restore->engine->ops->restore_registers(restore, REGISTER_RECEIPT, &page, call);
}
