/* The life of a handle. handle.c has its invariants. */
#ifndef TALLY_PYTHON_HANDLE_H
#define TALLY_PYTHON_HANDLE_H

#include "cpython.h"

#include <stdatomic.h>
#include <sys/queue.h>

enum kind { STORE, CURSOR, TRANSACTION, SUBSCRIPTION };

/* A store, or something opened from one. Closing only marks it: the library's handle is freed once
 * no call is using it. The GIL guards every field that is not atomic. */
struct handle {
    PyObject base;
    enum kind kind;
    void *pointer;
    struct handle *store; /* a store's is itself; any other handle holds a reference */
    unsigned long forks;  /* how many lay behind the process that opened it */
    atomic_bool closed;
    size_t users; /* calls in progress; a store counts those of its dependants too */

    /* A ring through a store and its dependants that are not yet freed. */
    struct handle *previous;
    struct handle *next;

    const tally_event *undelivered; /* lent by the library, for the next call to give */
    uint64_t position; /* a cursor's head or a subscription's position, as of its last call */
    bool caught_up;    /* a subscription's, likewise */

    tally_cost cost; /* a store counts that of its dependants too */

    /* Of a subscription that an event loop waits for, and of its store. */
    bool has_pipe;
    int pipe;
    atomic_bool woken;

    /* Of a store. */
    bool closed_by_exit;
    LIST_ENTRY(handle) among_stores;
};

bool handle_init(PyObject *module);

/* Makes a handle without a pointer, which depends on `store` unless that is NULL. */
struct handle *handle_new(enum kind kind, struct handle *store);

/* Returns `object` if it is a handle of this kind that can be used now; otherwise raises. */
struct handle *handle_check(PyObject *object, enum kind kind);

/* Raises if the handle is closed or inherited. */
bool handle_check_open(const struct handle *handle);

bool handle_is_closed(const struct handle *handle);
bool handle_is_inherited(const struct handle *handle);

/* Marks a handle that has a pipe as woken, and writes to the pipe. For any thread. */
void handle_wake(void *context);

/* Adds to the cost of the handle and of its store. */
void handle_charge(struct handle *handle, const tally_cost *cost);

/* These bracket a use of the pointer. */
void handle_hold(struct handle *handle);
void handle_release(struct handle *handle);

#endif
