#include "call.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#ifndef __APPLE__
#include <sys/syscall.h>
#endif

#include "errors.h"
#include "offload.h"
#include "thread.h"

static PyObject *get_handler;
static PyObject *default_handler;

bool call_init_module(void)
{
    /* The signal module wraps these in Python, at thirty times the cost. */
    PyObject *module = PyImport_ImportModule("_signal");
    if (module == NULL) {
        return false;
    }
    get_handler = PyObject_GetAttrString(module, "getsignal");
    default_handler = get_handler ? PyObject_GetAttrString(module, "default_int_handler") : NULL;
    Py_DECREF(module);
    return default_handler != NULL;
}

/* Puts a raised exception aside, since more Python may run before the call ends. */
static void keep_error(struct call *call)
{
    if (call->error_type == NULL) {
        PyErr_Fetch(&call->error_type, &call->error_value, &call->error_traceback);
        call->raised = call->error_type != NULL;
    } else if (PyErr_Occurred()) {
        PyErr_WriteUnraisable(NULL);
    }
}

static bool is_task_cancelled(const struct call *call)
{
    return call->cancellation != NULL && *call->cancellation;
}

/* ---- Callbacks ---- */

struct callback {
    struct call *call;
    python_fn *function;
    void *arguments;
    tally_status status;
};

static void run_callback(void *context)
{
    struct callback *callback = context;
    struct call *call = callback->call;
    PyEval_RestoreThread(call->thread);
    PyObject *result = callback->function(call, callback->arguments);
    tally_status failure = is_task_cancelled(call) ? TALLY_CANCELLED : TALLY_DECLINED;
    callback->status = result == NULL ? failure : TALLY_OK;
    Py_XDECREF(result);
    keep_error(call);
    call->thread = PyEval_SaveThread();
    if (handle_is_inherited(call->handle)) {
        /* The callback forked, and this is the child. Even to unwind, the library would use the
         * parent's connections, so the child never returns into it. */
        call->status = TALLY_CANCELLED;
        longjmp(call->escape, 1);
    }
}

tally_status call_python(struct call *call, python_fn *function, void *arguments)
{
    struct callback callback = {.call = call, .function = function, .arguments = arguments};
    if (call->offload != NULL) {
        offload_call_back(call->offload, run_callback, &callback);
    } else {
        run_callback(&callback);
    }
    return callback.status;
}

/* ---- Signals and cancellation ---- */

static bool is_main_thread(void)
{
#ifdef __APPLE__
    return pthread_main_np() != 0;
#else
    return syscall(SYS_gettid) == getpid(); /* glibc 2.28 has no gettid */
#endif
}

static PyObject *check_signals_and_stop(struct call *call, void *unused)
{
    if (PyErr_CheckSignals() != 0) {
        return NULL;
    }
    PyObject *answer = call->stop == NULL ? Py_NewRef(Py_False) : PyObject_CallNoArgs(call->stop);
    call->stopped = answer == Py_True;
    return answer;
}

/* On the thread that made the call. */
static void poll_python(struct call *call)
{
    if (!call->raised) {
        run_callback(&(struct callback){.call = call, .function = check_signals_and_stop});
    }
}

bool call_is_over(const struct call *call)
{
    return call->raised || is_task_cancelled(call) || handle_is_closed(call->handle);
}

static bool is_cancelled(void *context)
{
    struct call *call = context;

    /* Signal handlers run on the main thread alone. The others can wait without the GIL. */
    if (call->offload == NULL && (call->stop != NULL || is_main_thread())) {
        poll_python(call);
    }
    return call->stopped || call_is_over(call);
}

/* ---- Writes ---- */

static bool has_signal_handlers(void)
{
    bool found = false;
    for (long number = 1; number < NSIG && !found; number++) {
        PyObject *argument = PyLong_FromLong(number);
        PyObject *handler = PyObject_CallFunctionObjArgs(get_handler, argument, NULL);
        found = handler == NULL || (handler != default_handler && PyCallable_Check(handler));
        Py_XDECREF(handler);
        Py_XDECREF(argument);
    }
    PyErr_Clear();
    return found;
}

struct write {
    struct call *call;
    write_fn *function;
    void *arguments;
    tally_status status;
};

static void run_write(void *context)
{
    struct write *write = context;
    write->status = write->function(write->call, write->arguments);
}

static void poll_for_write(void *context)
{
    const struct write *write = context;
    poll_python(write->call);
}

static tally_status offload_write(struct write *write)
{
    struct call *call = write->call;
    struct offload offload = {.work = run_write, .poll = poll_for_write, .context = write};
    call->offload = &offload;
    if (!offload_run(&offload)) {
        snprintf(call->tally.message, sizeof call->tally.message, "cannot start a thread");
        write->status = TALLY_NO_MEMORY;
    }
    call->offload = NULL;
    return write->status;
}

void call_write(struct call *call, write_fn *write, void *arguments)
{
    if (is_main_thread() && has_signal_handlers()) {
        CALL_RUN(call, offload_write(&(struct write){
                           .call = call, .function = write, .arguments = arguments}));
    } else {
        CALL_RUN(call, write(call, arguments));
    }
}

/* ---- Beginning and ending ---- */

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
    *call = (struct call){.tally = TALLY_CALL(.cancelled = is_cancelled, .context = call),
                          .cancellation = thread_cancellation()};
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
    scratch_free(&call->scratch);
    handle_charge(call->handle, &call->tally.cost);
    if (call->handle->kind == STORE) {
        thread_charge(&call->tally);
    }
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
