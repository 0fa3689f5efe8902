/* Requests' bodies. A small one always has room. Larger ones share one limit, and when that is
 * reached an unfinished one is evicted if it has stalled, or is much larger than the newcomer. */
#ifndef TALLY_SERVER_UPLOADS_H
#define TALLY_SERVER_UPLOADS_H

#include <pthread.h>
#include <sys/queue.h>

#include "base/buffer.h"
#include "base/call.h"

/* Starts zeroed. `body` may be read once uploads_finish has given true. */
struct upload {
    struct buffer body;

    /* Private. From the time that it is large until it is finished, the mutex guards the rest. */
    bool is_large;
    bool is_listed;
    bool is_evicted;
    size_t counted_bytes;
    size_t progress_bytes; /* its size at `progress_us` */
    int64_t progress_us;
    LIST_ENTRY(upload) link;
};

struct uploads {
    pthread_mutex_t mutex;
    LIST_HEAD(, upload) unfinished;
    size_t most_bytes;
    size_t held_bytes;
};

void uploads_init(struct uploads *uploads, size_t most_bytes);
void uploads_destroy(struct uploads *uploads);

/* Adds to a body that is to have `stated_size` bytes, or 0 if that is not known. These two give
 * false if there is no room for it, or it has been evicted. */
bool uploads_add(struct uploads *uploads, struct upload *upload, struct slice bytes,
                 uint64_t stated_size);
bool uploads_finish(struct uploads *uploads, struct upload *upload);

/* Stops counting a finished body, which the caller now counts under another limit. */
void uploads_uncount(struct uploads *uploads, struct upload *upload);

/* Frees the body, in any state, and leaves it empty. */
void uploads_drop(struct uploads *uploads, struct upload *upload);

#endif
