/* One call into the library: its GIL, its callbacks, its scratch memory and its outcome. */
#include "native.h"

#include <unistd.h>

struct block {
    struct block *next;
    max_align_t bytes[];
};

void *call_allocate(struct call *call, size_t count, size_t size)
{
    /* No overflow: `count` is the length of a tuple that exists, and `size` a small struct's. */
    struct block *block = PyMem_Calloc(1, sizeof *block + count * size);
    if (block == NULL) {
        return PyErr_NoMemory();
    }
    block->next = call->blocks;
    call->blocks = block;
    return block->bytes;
}

/* Puts a raised exception aside, since more Python may run before the call ends. */
static void keep_error(struct call *call)
{
    if (call->error_type == NULL) {
        PyErr_Fetch(&call->error_type, &call->error_value, &call->error_traceback);
    } else if (PyErr_Occurred()) {
        PyErr_WriteUnraisable(NULL);
    }
}

void call_enter_python(struct call *call)
{
    PyEval_RestoreThread(call->thread);
}

tally_status call_leave_python(struct call *call, PyObject *result)
{
    tally_status status = result == NULL ? TALLY_DECLINED : TALLY_OK;
    Py_XDECREF(result);
    keep_error(call);
    call->thread = PyEval_SaveThread();
    if (handle_is_inherited(call->handle)) {
        /* The callback forked, and this is the child. Even to unwind, the library would use the
         * parent's connections, so the child never returns into it. */
        call->status = TALLY_CANCELLED;
        longjmp(call->escape, 1);
    }
    return status;
}

static bool is_cancelled(void *context)
{
    struct call *call = context;
    bool stopped = false;

    /* Signal handlers run on the main thread alone. The others can wait without the GIL. */
    if (call->error_type == NULL && (call->stop != NULL || gettid() == getpid())) {
        call_enter_python(call);
        PyObject *answer = NULL;
        if (PyErr_CheckSignals() == 0 && call->stop != NULL) {
            answer = PyObject_CallNoArgs(call->stop);
        }
        stopped = answer == Py_True;
        call_leave_python(call, answer);
    }
    return stopped || call->error_type != NULL || handle_is_closed(call->handle);
}

static bool parse(struct call *call, PyObject *arguments, const char *format, va_list results)
{
    PyObject *timeout = PyTuple_GetItem(arguments, 1);
    if (timeout == NULL || !convert_unsigned(timeout, &call->tally.timeout_ms)) {
        return false;
    }
    PyObject *rest = PyTuple_GetSlice(arguments, 2, PY_SSIZE_T_MAX);
    bool parsed = rest != NULL && PyArg_VaParse(rest, format, results);
    Py_XDECREF(rest);
    return parsed;
}

bool call_begin(struct call *call, PyObject *arguments, enum kind kind, const char *format, ...)
{
    *call = (struct call){.tally = TALLY_CALL(.cancelled = is_cancelled, .context = call)};
    va_list results;
    va_start(results, format);
    bool parsed = parse(call, arguments, format, results);
    va_end(results);

    /* Parsing can run Python code, and so close the handle. It is checked last. */
    call->handle = parsed ? handle_check(PyTuple_GetItem(arguments, 0), kind) : NULL;
    if (call->handle != NULL) {
        handle_hold(call->handle);
    }
    return call->handle != NULL;
}

bool call_ok(const struct call *call)
{
    return call->status == TALLY_OK && call->error_type == NULL && !PyErr_Occurred();
}

bool call_end(struct call *call)
{
    keep_error(call);
    while (call->blocks != NULL) {
        struct block *block = call->blocks;
        call->blocks = block->next;
        PyMem_Free(block);
    }
    handle_charge(call->handle, &call->tally.cost);
    handle_release(call->handle);

    if (call->error_type != NULL) {
        PyErr_Restore(call->error_type, call->error_value, call->error_traceback);
        return false;
    }
    if (call->status == TALLY_CANCELLED && !handle_check_open(call->handle)) {
        return false;
    }
    if (call->status != TALLY_OK) {
        errors_raise_status(call->status, call->tally.message, &call->receipt);
    }
    return call->status == TALLY_OK;
}

PyObject *call_end_with(struct call *call, PyObject *result)
{
    if (!call_end(call)) {
        Py_CLEAR(result);
    }
    return result;
}
