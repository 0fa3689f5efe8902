/* tally._native: the public C interface, one Python function for each of its calls.
 *
 * The package above it gives these their Python shape. What must be in C is here: running without
 * the GIL, and handles that stay safe whatever threads, signals and forks do to them. Arguments are
 * tuples, strings and bytes, which cannot change while the GIL is released. _native.pyi lists their
 * layouts. */
#ifndef TALLY_PYTHON_NATIVE_H
#define TALLY_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <tally/tally.h>

/* ---- errors.c ---- */

bool errors_init(void);

/* Raises the exception of tally._errors that has this name, and returns false. */
bool errors_raise(const char *name, const char *format, ...);

void errors_raise_status(tally_status status, const char *message, const tally_receipt *receipt);

/* ---- handle.c ---- */

enum kind { STORE, CURSOR, TRANSACTION, SUBSCRIPTION };

/* A store, or something opened from one. Closing only marks it: the library's handle is freed once
 * no call is using it. The GIL guards every field but `closed`. */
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
    tally_cost cost;   /* of a store */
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

/* Adds to the cost of the handle's store. */
void handle_charge(struct handle *handle, const tally_cost *cost);

/* These bracket a use of the pointer. */
void handle_hold(struct handle *handle);
void handle_release(struct handle *handle);

/* ---- call.c ---- */

/* One call into the library. Between call_begin and call_end, the handle is held. */
struct call {
    tally_call tally;
    tally_status status;
    tally_receipt receipt;
    struct handle *handle;
    PyObject *callback; /* for calls that have just one */
    PyObject *stop;     /* optional: a function that says whether to give up */

    PyThreadState *thread; /* while the GIL is released */
    jmp_buf escape;        /* see call_leave_python */

    /* The first exception of a callback or a signal handler. It becomes the call's result. */
    PyObject *error_type;
    PyObject *error_value;
    PyObject *error_traceback;

    struct block *blocks;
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

/* Whether all has gone well so far. */
bool call_ok(const struct call *call);

/* Ends the call. Returns false, having raised, unless call_ok. */
bool call_end(struct call *call);

/* The same, for a result made while the handle was held. Returns it, or drops it and raises. */
PyObject *call_end_with(struct call *call, PyObject *result);

/* Zeroed memory that lasts until the end of the call. Raises on failure. */
void *call_allocate(struct call *call, size_t count, size_t size);

/* These bracket the Python part of a callback. The second takes what that part returned, NULL if it
 * raised, and gives the status for the library. */
void call_enter_python(struct call *call);
tally_status call_leave_python(struct call *call, PyObject *result);

/* ---- convert.c: what a conversion gives lasts as long as its object and its call ---- */

/* Converters for the O& of PyArg_ParseTuple. */
int convert_name(PyObject *object, void *name);          /* const char * */
int convert_optional_name(PyObject *object, void *name); /* the same, NULL for None */
int convert_unsigned(PyObject *object, void *number);    /* uint64_t */
int convert_signed(PyObject *object, void *number);      /* int64_t */
int convert_flag(PyObject *object, void *flag);          /* bool */

/* Converts each item of a tuple into zeroed memory. Returns the array, or raises. */
typedef bool convert_fn(struct call *call, PyObject *object, void *item);
void *convert_array(struct call *call, PyObject *tuple, convert_fn *convert, size_t item_size,
                    size_t *count);

bool convert_query(struct call *call, PyObject *object, tally_query *query);
bool convert_events(struct call *call, PyObject *object, const tally_event **events, size_t *count);
bool convert_commands(struct call *call, PyObject *object, const tally_command **commands,
                      size_t *count);
bool convert_append_options(struct call *call, PyObject *object, tally_append_options *options);

/* The event as a tuple, or None for NULL. */
PyObject *build_event(const tally_event *event);
PyObject *build_message(const char *message);
PyObject *build_receipt(const tally_receipt *receipt);

/* ---- The module's functions, by file ---- */

extern PyMethodDef store_functions[];
extern PyMethodDef append_functions[];
extern PyMethodDef read_functions[];
extern PyMethodDef cell_functions[];
extern PyMethodDef projection_functions[];

#endif
