/* Appends and streamed transactions. */
#include "native.h"

static PyObject *append(PyObject *module, PyObject *arguments)
{
    struct call call;
    PyObject *given_commands;
    PyObject *given_options;
    if (!call_begin(&call, arguments, STORE, "OO", &given_commands, &given_options)) {
        return NULL;
    }
    const tally_command *commands;
    size_t count;
    tally_append_options options;
    if (convert_commands(&call, given_commands, &commands, &count) &&
        convert_append_options(&call, given_options, &options)) {
        CALL_RUN(&call, tally_append(call.handle->pointer, commands, count, &options, &call.receipt,
                                     &call.tally));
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
    if (handle != NULL && convert_append_options(&call, given_options, &options)) {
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
    if (convert_commands(&call, given, &commands, &count)) {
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
    if (convert_events(&call, given, &events, &count)) {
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

static PyObject *commit(PyObject *module, PyObject *arguments)
{
    struct call call;
    if (!call_begin(&call, arguments, TRANSACTION, "")) {
        return NULL;
    }
    CALL_RUN(&call, tally_txn_commit(call.handle->pointer, &call.receipt, &call.tally));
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
