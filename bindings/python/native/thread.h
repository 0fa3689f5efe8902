/* What the calls of one thread have in common: a flag that cancels them, and what they have used.
 */
#ifndef TALLY_PYTHON_THREAD_H
#define TALLY_PYTHON_THREAD_H

#include "cpython.h"

#include <stdatomic.h>

bool thread_init(PyObject *module);

/* The flag of the Cancellation that this thread runs under, or NULL. It outlasts the call. */
const atomic_bool *thread_cancellation(void);

/* Adds a call's cost and attempts to the thread's usage. */
void thread_charge(const tally_call *call);

#endif
