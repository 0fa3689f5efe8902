/* Runs a function on a new thread, while the calling thread stays free to poll and to run that
 * function's callbacks. It knows nothing of Python. */
#ifndef TALLY_PYTHON_OFFLOAD_H
#define TALLY_PYTHON_OFFLOAD_H

#include <pthread.h>
#include <stdbool.h>

typedef void offload_fn(void *context);

struct offload {
    offload_fn *work; /* on the new thread */
    offload_fn *poll; /* on the calling thread: first, after each callback, and every 20 ms */
    void *context;

    /* Private. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    offload_fn *callback;
    void *callback_context;
    bool finished;
};

/* Returns when `work` has, or false at once if no thread can be started. */
bool offload_run(struct offload *offload);

/* For `work`: runs `callback` on the calling thread, and waits for it. */
void offload_call_back(struct offload *offload, offload_fn *callback, void *context);

#endif
