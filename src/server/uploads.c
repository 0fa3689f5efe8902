#include "server/uploads.h"

#include "server/budget.h"

/* An upload has stalled if this many bytes have taken it longer than this. */
#define PROGRESS_BYTES (64 * KIB)
#define STALLED_US SECOND_US

void uploads_init(struct uploads *uploads, size_t most_bytes)
{
    *uploads = (struct uploads){.mutex = PTHREAD_MUTEX_INITIALIZER, .most_bytes = most_bytes};
}

void uploads_destroy(struct uploads *uploads)
{
    assert(uploads->held_bytes == 0);
    pthread_mutex_destroy(&uploads->mutex);
}

/* These three run under the mutex. */

static void unlist(struct upload *upload)
{
    if (upload->is_listed) {
        LIST_REMOVE(upload, link);
        upload->is_listed = false;
    }
}

static void uncount(struct uploads *uploads, struct upload *upload)
{
    unlist(upload);
    uploads->held_bytes -= upload->counted_bytes;
    upload->counted_bytes = 0;
}

/* Uploads of like size that are all moving never evict each other, or none might finish. */
static bool evict_one(struct uploads *uploads, const struct upload *newcomer, uint64_t its_size,
                      int64_t now_us)
{
    struct upload *victim = NULL;
    for (struct upload *each = LIST_FIRST(&uploads->unfinished); each != NULL;
         each = LIST_NEXT(each, link)) {
        bool may_go = now_us - each->progress_us > STALLED_US || each->counted_bytes / 2 > its_size;
        if (each != newcomer && may_go &&
            (victim == NULL || each->progress_us < victim->progress_us)) {
            victim = each;
        }
    }
    if (victim != NULL) {
        uncount(uploads, victim);
        buffer_free(&victim->body);
        victim->is_evicted = true;
    }
    return victim != NULL;
}

static size_t limit_for(const struct uploads *uploads, uint64_t size)
{
    size_t reserves = (size_t)(size <= LARGE_APPEND_BYTES) + (size <= MEDIUM_APPEND_BYTES);
    return uploads->most_bytes + reserves * UPLOADS_RESERVE_BYTES;
}

bool uploads_add(struct uploads *uploads, struct upload *upload, struct slice bytes,
                 uint64_t stated_size)
{
    if (!upload->is_large && upload->body.size + bytes.size <= SMALL_BODY_BYTES) {
        buffer_put(&upload->body, bytes.bytes, bytes.size);
        return !upload->body.failed;
    }

    int64_t now_us = host_system.now_us(&host_system);
    pthread_mutex_lock(&uploads->mutex);
    size_t size = upload->body.size + bytes.size;
    if (!upload->is_large || size - upload->progress_bytes >= PROGRESS_BYTES) {
        upload->progress_bytes = size;
        upload->progress_us = now_us;
    }
    if (!upload->is_large) {
        upload->is_large = upload->is_listed = true;
        LIST_INSERT_HEAD(&uploads->unfinished, upload, link);
    }
    bool added = !upload->is_evicted;
    uint64_t whole_size = GREATER(stated_size, size);
    size_t limit = limit_for(uploads, whole_size);
    while (added && uploads->held_bytes - upload->counted_bytes + size > limit) {
        added = evict_one(uploads, upload, whole_size, now_us);
    }
    if (added) {
        uploads->held_bytes += size - upload->counted_bytes;
        upload->counted_bytes = size;
        buffer_put(&upload->body, bytes.bytes, bytes.size);
        added = !upload->body.failed;
    }
    pthread_mutex_unlock(&uploads->mutex);
    return added;
}

bool uploads_finish(struct uploads *uploads, struct upload *upload)
{
    if (upload->is_large) {
        pthread_mutex_lock(&uploads->mutex);
        unlist(upload);
        pthread_mutex_unlock(&uploads->mutex);
    }
    return !upload->is_evicted;
}

void uploads_uncount(struct uploads *uploads, struct upload *upload)
{
    if (upload->is_large) {
        pthread_mutex_lock(&uploads->mutex);
        uncount(uploads, upload);
        pthread_mutex_unlock(&uploads->mutex);
    }
}

void uploads_drop(struct uploads *uploads, struct upload *upload)
{
    uploads_uncount(uploads, upload);
    buffer_free(&upload->body);
    *upload = (struct upload){0};
}
