/* Opening a store, and the calls that take it as a whole. */
#include "native.h"

static PyObject *new_store(PyObject *module, PyObject *unused)
{
    return (PyObject *)handle_new(STORE, NULL);
}

static PyObject *open_store(PyObject *module, PyObject *arguments)
{
    struct call call;
    const char *url;
    tally_open_options options = TALLY_OPEN_OPTIONS();
    if (!call_begin(&call, arguments, STORE, "yO&O&", &url, convert_flag, &options.initialize,
                    convert_flag, &options.must_exist)) {
        return NULL;
    }
    options.timeout_ms = call.tally.timeout_ms;
    tally_store *store = NULL;
    CALL_RUN(&call, tally_open(url, &options, &store, &call.tally));
    call.handle->pointer = store;
    return call_end_with(&call, Py_NewRef(Py_None));
}

static PyObject *build_numbers(unsigned long long a, unsigned long long b, unsigned long long c,
                               unsigned long long d)
{
    return Py_BuildValue("KKKK", a, b, c, d);
}

static tally_status write_bytes(void *context, const void *bytes, size_t size)
{
    struct call *call = context;
    call_enter_python(call);
    return call_leave_python(call,
                             PyObject_CallFunction(call->callback, "y#", bytes, (Py_ssize_t)size));
}

static tally_status read_bytes(void *context, void *bytes, size_t capacity, size_t *size)
{
    struct call *call = context;
    call_enter_python(call);
    PyObject *piece = PyObject_CallFunction(call->callback, "n", (Py_ssize_t)capacity);
    if (piece != NULL && (!PyBytes_Check(piece) || (size_t)PyBytes_Size(piece) > capacity)) {
        Py_CLEAR(piece);
        PyErr_SetString(PyExc_TypeError,
                        "read(n) must return at most n bytes; is the file in binary mode?");
    }
    if (piece != NULL) {
        *size = (size_t)PyBytes_Size(piece);
        memcpy(bytes, PyBytes_AsString(piece), *size);
    }
    return call_leave_python(call, piece);
}

static PyObject *transfer(PyObject *arguments, bool importing)
{
    struct call call;
    if (!call_begin(&call, arguments, STORE, "O", &call.callback)) {
        return NULL;
    }
    tally_store *store = call.handle->pointer;
    tally_totals totals = {0};
    CALL_RUN(&call, importing ? tally_import(store, read_bytes, &call, &totals, &call.tally)
                              : tally_export(store, write_bytes, &call, &totals, &call.tally));
    return call_end(&call)
               ? build_numbers(totals.events, totals.counters, totals.checkpoints, totals.head)
               : NULL;
}

static PyObject *export_store(PyObject *module, PyObject *arguments)
{
    return transfer(arguments, false);
}

static PyObject *import_store(PyObject *module, PyObject *arguments)
{
    return transfer(arguments, true);
}

static void report_problem(void *context, const char *description)
{
    struct call *call = context;
    call_enter_python(call);
    call_leave_python(call, PyObject_CallFunction(call->callback, "N", build_message(description)));
}

static PyObject *check(PyObject *module, PyObject *arguments)
{
    struct call call;
    tally_check_options options = TALLY_CHECK_OPTIONS(.problem = report_problem, .context = &call);
    if (!call_begin(&call, arguments, STORE, "OO&", &call.callback, convert_flag,
                    &options.rebuild_index)) {
        return NULL;
    }
    tally_check_report report = {0};
    CALL_RUN(&call, tally_check(call.handle->pointer, &options, &report, &call.tally));
    return call_end(&call) ? Py_BuildValue("KK", (unsigned long long)report.events,
                                           (unsigned long long)report.head)
                           : NULL;
}

static PyObject *recover(PyObject *module, PyObject *arguments)
{
    struct call call;
    if (!call_begin(&call, arguments, STORE, "")) {
        return NULL;
    }
    tally_recovery done = {0};
    CALL_RUN(&call, tally_recover(call.handle->pointer, &done, &call.tally));
    return call_end(&call) ? build_numbers(done.appends_settled, done.transactions_cleaned,
                                           done.items_removed, done.locks_released)
                           : NULL;
}

PyMethodDef store_functions[] = {
    {"new_store", new_store, METH_NOARGS},
    {"open", open_store, METH_VARARGS},
    {"export_store", export_store, METH_VARARGS},
    {"import_store", import_store, METH_VARARGS},
    {"check", check, METH_VARARGS},
    {"recover", recover, METH_VARARGS},
    {0},
};
