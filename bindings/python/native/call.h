/* One call into the library: its GIL, its callbacks, its signals and its outcome. */
#ifndef TALLY_PYTHON_CALL_H
#define TALLY_PYTHON_CALL_H

#include "convert.h"
#include "handle.h"

#include <setjmp.h>

bool call_init_module(void);

/* One call into the library. Between call_begin and call_end, the handle is held. */
struct call {
    tally_call tally;
    tally_status status;
    tally_receipt receipt;
    struct handle *handle;
    PyObject *callback; /* for calls that have just one */
    PyObject *stop;     /* optional: a function that says whether to give up */

    PyThreadState *thread; /* while the GIL is released */
    jmp_buf escape;        /* see run_callback in call.c */

    /* The first exception of a callback or a signal handler. It becomes the call's result. */
    PyObject *error_type;
    PyObject *error_value;
    PyObject *error_traceback;

    atomic_bool raised;  /* there is such an exception */
    atomic_bool stopped; /* `stop` has said so */

    const atomic_bool *cancellation; /* the thread's, or NULL */

    struct offload *offload; /* while the library runs on another thread */
    struct scratch scratch;
};

/* `arguments` are a handle of this kind, a timeout, and what `format` describes, as for
 * PyArg_ParseTuple. On failure it raises, and there is nothing to end. */
bool call_begin(struct call *call, PyObject *arguments, enum kind kind, const char *format, ...);

/* Evaluates `expression`, which calls the library, without the GIL. */
#define CALL_RUN(call, expression)                                                                 \
    do {                                                                                           \
        (call)->thread = PyEval_SaveThread();                                                      \
        if (setjmp((call)->escape) == 0) {                                                         \
            (call)->status = (expression);                                                         \
        }                                                                                          \
        PyEval_RestoreThread((call)->thread);                                                      \
    } while (0)

/* As CALL_RUN, for whatever writes. Python runs signal handlers on the main thread, in the middle
 * of a wait. One that wrote to the store would queue behind the write that it had suspended. So if
 * the program has handlers of its own, the main thread's writes run on another. */
typedef tally_status write_fn(struct call *call, void *arguments);
void call_write(struct call *call, write_fn *write, void *arguments);

/* Whether all has gone well so far. */
bool call_ok(const struct call *call);

/* Ends the call. Returns false, having raised, unless call_ok. */
bool call_end(struct call *call);

/* The same, for a result made while the handle was held. Returns it, or drops it and raises. */
PyObject *call_end_with(struct call *call, PyObject *result);

/* Whether a callback or a signal handler has raised, the call's task was cancelled, or the handle
 * is closed. For any thread. */
bool call_is_over(const struct call *call);

/* Runs the Python part of a callback, with the GIL and on the thread that made the call. `function`
 * returns a new reference, or NULL if it raised. Gives the status for the library. */
typedef PyObject *python_fn(struct call *call, void *arguments);
tally_status call_python(struct call *call, python_fn *function, void *arguments);

#endif
