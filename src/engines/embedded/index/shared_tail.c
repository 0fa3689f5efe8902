#include "engines/embedded/index/shared_tail.h"

struct extension {
    struct shared_tail *tail;
    struct call *call;
};

static tally_status add(void *context, const struct record *record, uint64_t position, bool *enough)
{
    struct extension *extension = context;
    return postings_add_record(&extension->tail->postings, record, position)
               ? TALLY_OK
               : call_no_memory(extension->call);
}

static void restart(struct shared_tail *tail, const struct index *index)
{
    postings_clear(&tail->postings);
    tail->erasures = index->log->erasures;
    tail->after = tail->through = index->tail_after;
}

static bool can_serve(const struct shared_tail *tail, const struct index *index)
{
    return tail->erasures == index->log->erasures && tail->after <= index->tail_after;
}

tally_status shared_tail_catch_up(struct shared_tail *tail, struct index *index, uint64_t through)
{
    struct log *log = index->log;
    tally_status status = index_catch_up(index, 0, false);
    if (status != TALLY_OK) {
        return status;
    }
    pthread_mutex_lock(&tail->mutex);
    if (tail->erasures < log->erasures ||
        (tail->erasures == log->erasures && tail->after < index->tail_after)) {
        restart(tail, index);
    }
    if (can_serve(tail, index) && tail->through < through) {
        struct extension extension = {.tail = tail, .call = log->db->call};
        status = log_walk(log, (struct range){.after = tail->through, .through = through},
                          &(struct visitor){.visit = add, .context = &extension});
        tail->through = through;
    }
    if (status != TALLY_OK) {
        restart(tail, index);
    }
    pthread_mutex_unlock(&tail->mutex);
    return status;
}

bool shared_tail_lock(struct shared_tail *tail, const struct index *index, uint64_t through)
{
    pthread_mutex_lock(&tail->mutex);
    bool covers = can_serve(tail, index) && tail->through >= through;
    if (!covers) {
        pthread_mutex_unlock(&tail->mutex);
    }
    return covers;
}

void shared_tail_unlock(struct shared_tail *tail)
{
    pthread_mutex_unlock(&tail->mutex);
}

void shared_tail_free(struct shared_tail *tail)
{
    postings_free(&tail->postings);
    pthread_mutex_destroy(&tail->mutex);
}
