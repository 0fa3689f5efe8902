/* Opening a store, and the calls that take it as a whole. */
#include "functions.h"

#include "errors.h"

static PyObject *new_store(PyObject *module, PyObject *unused)
{
    return (PyObject *)handle_new(STORE, NULL);
}

static PyObject *open_store(PyObject *module, PyObject *arguments)
{
    struct call call;
    const char *url;
    tally_open_options options = TALLY_OPEN_OPTIONS();
    if (!call_begin(&call, arguments, STORE, "yO&O&O&", &url, convert_flag, &options.initialize,
                    convert_flag, &options.must_exist, convert_flag, &options.accept_loss)) {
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

struct piece {
    void *bytes;
    size_t size;
};

static PyObject *call_write_method(struct call *call, void *arguments)
{
    const struct piece *piece = arguments;
    return PyObject_CallFunction(call->callback, "y#", piece->bytes, (Py_ssize_t)piece->size);
}

static tally_status write_bytes(void *call, const void *bytes, size_t size)
{
    return call_python(call, call_write_method,
                       &(struct piece){.bytes = (void *)bytes, .size = size});
}

/* Fills the piece, and lowers its size to what was read. */
static PyObject *call_read_method(struct call *call, void *arguments)
{
    struct piece *piece = arguments;
    PyObject *read = PyObject_CallFunction(call->callback, "n", (Py_ssize_t)piece->size);
    if (read != NULL && (!PyBytes_Check(read) || (size_t)PyBytes_Size(read) > piece->size)) {
        Py_CLEAR(read);
        PyErr_SetString(PyExc_TypeError,
                        "read(n) must return at most n bytes; is the file in binary mode?");
    }
    piece->size = read == NULL ? 0 : (size_t)PyBytes_Size(read);
    if (read != NULL) {
        memcpy(piece->bytes, PyBytes_AsString(read), piece->size);
    }
    return read;
}

static tally_status read_bytes(void *call, void *bytes, size_t capacity, size_t *size)
{
    struct piece piece = {.bytes = bytes, .size = capacity};
    tally_status status = call_python(call, call_read_method, &piece);
    *size = piece.size;
    return status;
}

static PyObject *end_transfer(struct call *call, const tally_totals *totals)
{
    return call_end(call)
               ? build_numbers(totals->events, totals->counters, totals->checkpoints, totals->head)
               : NULL;
}

static PyObject *export_store(PyObject *module, PyObject *arguments)
{
    struct call call;
    tally_export_options options = TALLY_EXPORT_OPTIONS();
    if (!call_begin(&call, arguments, STORE, "OO&O&O&", &call.callback, convert_flag,
                    &options.has_after, convert_unsigned, &options.after, convert_unsigned,
                    &options.before)) {
        return NULL;
    }
    tally_totals totals = {0};
    CALL_RUN(&call, tally_export_part(call.handle->pointer, &options, write_bytes, &call, &totals,
                                      &call.tally));
    return end_transfer(&call, &totals);
}

static PyObject *import_store(PyObject *module, PyObject *arguments)
{
    struct call call;
    bool is_history = false;
    if (!call_begin(&call, arguments, STORE, "OO&", &call.callback, convert_flag, &is_history)) {
        return NULL;
    }
    tally_totals totals = {0};
    CALL_RUN(&call, (is_history ? tally_import_events : tally_import)(
                        call.handle->pointer, read_bytes, &call, &totals, &call.tally));
    return end_transfer(&call, &totals);
}

static PyObject *call_with_problem(struct call *call, void *description)
{
    return PyObject_CallFunction(call->callback, "N", errors_message(description));
}

static void report_problem(void *call, const char *description)
{
    call_python(call, call_with_problem, (void *)description);
}

struct check {
    tally_check_options options;
    tally_check_report report;
};

/* Rebuilding the index is a write. */
static tally_status write_check(struct call *call, void *arguments)
{
    struct check *check = arguments;
    return tally_check(call->handle->pointer, &check->options, &check->report, &call->tally);
}

static PyObject *check_store(PyObject *module, PyObject *arguments)
{
    struct call call;
    struct check check = {.options =
                              TALLY_CHECK_OPTIONS(.problem = report_problem, .context = &call)};
    if (!call_begin(&call, arguments, STORE, "OO&", &call.callback, convert_flag,
                    &check.options.rebuild_index)) {
        return NULL;
    }
    call_write(&call, write_check, &check);
    return call_end(&call) ? Py_BuildValue("KK", (unsigned long long)check.report.events,
                                           (unsigned long long)check.report.head)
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

static PyObject *clear_snapshots(PyObject *module, PyObject *arguments)
{
    struct call call;
    if (!call_begin(&call, arguments, STORE, "")) {
        return NULL;
    }
    uint64_t removed = 0;
    CALL_RUN(&call, tally_snapshot_clear(call.handle->pointer, &removed, &call.tally));
    return call_end(&call) ? PyLong_FromUnsignedLongLong(removed) : NULL;
}

struct erasing {
    tally_erasure erasure;
    tally_erasure_report report;
};

static tally_status write_erasure(struct call *call, void *arguments)
{
    struct erasing *erasing = arguments;
    return tally_erase(call->handle->pointer, &erasing->erasure, &erasing->report, &call->tally);
}

static PyObject *erase(PyObject *module, PyObject *arguments)
{
    struct call call;
    PyObject *query;
    PyObject *fields;
    PyObject *untag;
    struct erasing erasing = {.erasure = {.size = sizeof erasing.erasure}};
    tally_erasure *erasure = &erasing.erasure;
    if (!call_begin(&call, arguments, STORE, "OOOO&", &query, &fields, &untag, convert_flag,
                    &erasure->yes)) {
        return NULL;
    }
    if (convert_query(&call.scratch, query, &erasure->query) &&
        convert_names(&call.scratch, fields, &erasure->fields, &erasure->field_count) &&
        convert_names(&call.scratch, untag, &erasure->untag, &erasure->untag_count)) {
        call_write(&call, write_erasure, &erasing);
    }
    return call_end(&call) ? Py_BuildValue("KK", (unsigned long long)erasing.report.matched,
                                           (unsigned long long)erasing.report.erased)
                           : NULL;
}

PyMethodDef store_functions[] = {
    {"new_store", new_store, METH_NOARGS},
    {"open", open_store, METH_VARARGS},
    {"export_store", export_store, METH_VARARGS},
    {"import_store", import_store, METH_VARARGS},
    {"check", check_store, METH_VARARGS},
    {"recover", recover, METH_VARARGS},
    {"clear_snapshots", clear_snapshots, METH_VARARGS},
    {"erase", erase, METH_VARARGS},
    {0},
};
