/* Appends and streamed transactions. */
#include "functions.h"

struct append {
    const tally_command *commands;
    size_t count;
    tally_append_options options;
};

static tally_status write_append(struct call *call, void *arguments)
{
    const struct append *append = arguments;
    return tally_append(call->handle->pointer, append->commands, append->count, &append->options,
                        &call->receipt, &call->tally);
}

static PyObject *append(PyObject *module, PyObject *arguments)
{
    struct call call;
    PyObject *given_commands;
    PyObject *given_options;
    if (!call_begin(&call, arguments, STORE, "OO", &given_commands, &given_options)) {
        return NULL;
    }
    struct append converted;
    if (convert_commands(&call.scratch, given_commands, &converted.commands, &converted.count) &&
        convert_append_options(&call.scratch, given_options, &converted.options)) {
        call_write(&call, write_append, &converted);
    }
    return call_end(&call) ? build_receipt(&call.receipt) : NULL;
}

static PyObject *begin(PyObject *module, PyObject *arguments)
{
    struct call call;
    PyObject *given_options;
    if (!call_begin(&call, arguments, STORE, "O", &given_options)) {
        return NULL;
    }
    tally_append_options options;
    tally_txn *txn = NULL;
    struct handle *handle = handle_new(TRANSACTION, call.handle);
    if (handle != NULL && convert_append_options(&call.scratch, given_options, &options)) {
        CALL_RUN(&call, tally_txn_begin(call.handle->pointer, &options, &txn, &call.tally));
        handle->pointer = txn;
    }
    return call_end_with(&call, (PyObject *)handle);
}

/* Only the commit of a dead transaction tells which condition failed. */
static PyObject *end_step(struct call *call)
{
    if (call->status == TALLY_CONFLICT) {
        CALL_RUN(call, tally_txn_commit(call->handle->pointer, &call->receipt, &call->tally));
    }
    return call_end_with(call, Py_NewRef(Py_None));
}

static PyObject *stage(PyObject *module, PyObject *arguments)
{
    struct call call;
    PyObject *given;
    if (!call_begin(&call, arguments, TRANSACTION, "O", &given)) {
        return NULL;
    }
    const tally_command *commands;
    size_t count;
    if (convert_commands(&call.scratch, given, &commands, &count)) {
        CALL_RUN(&call, tally_txn_stage(call.handle->pointer, commands, count, &call.tally));
    }
    return end_step(&call);
}

static PyObject *extend(PyObject *module, PyObject *arguments)
{
    struct call call;
    PyObject *given;
    if (!call_begin(&call, arguments, TRANSACTION, "O", &given)) {
        return NULL;
    }
    const tally_event *events;
    size_t count;
    if (convert_events(&call.scratch, given, &events, &count)) {
        CALL_RUN(&call, tally_txn_extend(call.handle->pointer, events, count, &call.tally));
    }
    return end_step(&call);
}

static PyObject *flush(PyObject *module, PyObject *arguments)
{
    struct call call;
    if (!call_begin(&call, arguments, TRANSACTION, "")) {
        return NULL;
    }
    CALL_RUN(&call, tally_txn_flush(call.handle->pointer, &call.tally));
    return end_step(&call);
}

static tally_status write_commit(struct call *call, void *unused)
{
    return tally_txn_commit(call->handle->pointer, &call->receipt, &call->tally);
}

static PyObject *commit(PyObject *module, PyObject *arguments)
{
    struct call call;
    if (!call_begin(&call, arguments, TRANSACTION, "")) {
        return NULL;
    }
    call_write(&call, write_commit, NULL);
    return call_end(&call) ? build_receipt(&call.receipt) : NULL;
}

PyMethodDef append_functions[] = {
    {"append", append, METH_VARARGS},
    {"txn_begin", begin, METH_VARARGS},
    {"txn_stage", stage, METH_VARARGS},
    {"txn_extend", extend, METH_VARARGS},
    {"txn_flush", flush, METH_VARARGS},
    {"txn_commit", commit, METH_VARARGS},
    {0},
};
