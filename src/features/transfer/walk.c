#include "features/transfer/walk.h"

#define RECORDS_BETWEEN_POLLS 1024

tally_status walk_records(struct engine *engine, const struct scan_request *request,
                          walk_take_fn *take, void *context, uint64_t *head, struct call *call)
{
    struct scan *scan = NULL;
    tally_status status = engine->ops->scan_open(engine, request, &scan, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (head != NULL) {
        *head = scan->head;
    }
    for (uint64_t taken = 0; taken < request->limit && status == TALLY_OK; taken++) {
        struct record record;
        uint64_t position = 0;
        status = engine->ops->scan_next(scan, &record, &position, call);
        if (status != TALLY_OK || position == 0) {
            break;
        }
        status = take(context, &record, position, call);
        if (status == TALLY_OK && (taken + 1) % RECORDS_BETWEEN_POLLS == 0) {
            status = call_check_cancelled(call);
        }
    }
    engine->ops->scan_close(scan);
    return status;
}

tally_status walk_find_head(struct engine *engine, uint64_t *head, struct call *call)
{
    struct scan_request nothing = {.through = TALLY_MAX_POSITION, .limit = 0};
    struct scan *scan = NULL;
    tally_status status = engine->ops->scan_open(engine, &nothing, &scan, call);
    if (status == TALLY_OK) {
        *head = scan->head;
        engine->ops->scan_close(scan);
    }
    return status;
}
