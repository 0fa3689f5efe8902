/* Counters and checkpoints. */
#include "native.h"

static PyObject *counter_next(PyObject *module, PyObject *arguments)
{
    struct call call;
    const char *name;
    int64_t delta;
    if (!call_begin(&call, arguments, STORE, "O&O&", convert_name, &name, convert_signed, &delta)) {
        return NULL;
    }
    int64_t value = 0;
    CALL_RUN(&call, tally_counter_next(call.handle->pointer, name, delta, &value, &call.tally));
    return call_end(&call) ? PyLong_FromLongLong(value) : NULL;
}

static PyObject *counter_current(PyObject *module, PyObject *arguments)
{
    struct call call;
    const char *name;
    if (!call_begin(&call, arguments, STORE, "O&", convert_name, &name)) {
        return NULL;
    }
    int64_t value = 0;
    CALL_RUN(&call, tally_counter_current(call.handle->pointer, name, &value, &call.tally));
    return call_end(&call) ? PyLong_FromLongLong(value) : NULL;
}

static PyObject *counter_reset(PyObject *module, PyObject *arguments)
{
    struct call call;
    const char *name;
    int64_t value;
    if (!call_begin(&call, arguments, STORE, "O&O&", convert_name, &name, convert_signed, &value)) {
        return NULL;
    }
    CALL_RUN(&call, tally_counter_reset(call.handle->pointer, name, value, &call.tally));
    return call_end_with(&call, Py_NewRef(Py_None));
}

static PyObject *checkpoint_get(PyObject *module, PyObject *arguments)
{
    struct call call;
    const char *name;
    if (!call_begin(&call, arguments, STORE, "O&", convert_name, &name)) {
        return NULL;
    }
    uint64_t position = 0;
    CALL_RUN(&call, tally_checkpoint_get(call.handle->pointer, name, &position, &call.tally));
    return call_end(&call) ? PyLong_FromUnsignedLongLong(position) : NULL;
}

static bool begin_with_position(struct call *call, PyObject *arguments, const char **name,
                                uint64_t *position)
{
    return call_begin(call, arguments, STORE, "O&O&", convert_name, name, convert_unsigned,
                      position);
}

static PyObject *checkpoint_advance(PyObject *module, PyObject *arguments)
{
    struct call call;
    const char *name;
    uint64_t position;
    if (!begin_with_position(&call, arguments, &name, &position)) {
        return NULL;
    }
    uint64_t current = 0;
    CALL_RUN(&call,
             tally_checkpoint_advance(call.handle->pointer, name, position, &current, &call.tally));
    return call_end(&call) ? PyLong_FromUnsignedLongLong(current) : NULL;
}

typedef tally_status position_fn(tally_store *, const char *, uint64_t, tally_call *);

static PyObject *call_with_position(position_fn *function, PyObject *arguments)
{
    struct call call;
    const char *name;
    uint64_t position;
    if (!begin_with_position(&call, arguments, &name, &position)) {
        return NULL;
    }
    CALL_RUN(&call, function(call.handle->pointer, name, position, &call.tally));
    return call_end_with(&call, Py_NewRef(Py_None));
}

static PyObject *checkpoint_reset(PyObject *module, PyObject *arguments)
{
    return call_with_position(tally_checkpoint_reset, arguments);
}

static PyObject *checkpoint_wait(PyObject *module, PyObject *arguments)
{
    return call_with_position(tally_checkpoint_wait, arguments);
}

static tally_status visit(void *context, const char *name, int64_t value)
{
    struct call *call = context;
    call_enter_python(call);
    return call_leave_python(call,
                             PyObject_CallFunction(call->callback, "sL", name, (long long)value));
}

typedef tally_status list_fn(tally_store *, tally_visit_fn, void *, tally_call *);

static PyObject *list(list_fn *function, PyObject *arguments)
{
    struct call call;
    if (!call_begin(&call, arguments, STORE, "O", &call.callback)) {
        return NULL;
    }
    CALL_RUN(&call, function(call.handle->pointer, visit, &call, &call.tally));
    return call_end_with(&call, Py_NewRef(Py_None));
}

static PyObject *counter_list(PyObject *module, PyObject *arguments)
{
    return list(tally_counter_list, arguments);
}

static PyObject *checkpoint_list(PyObject *module, PyObject *arguments)
{
    return list(tally_checkpoint_list, arguments);
}

PyMethodDef cell_functions[] = {
    {"counter_next", counter_next, METH_VARARGS},
    {"counter_current", counter_current, METH_VARARGS},
    {"counter_reset", counter_reset, METH_VARARGS},
    {"counter_list", counter_list, METH_VARARGS},
    {"checkpoint_get", checkpoint_get, METH_VARARGS},
    {"checkpoint_advance", checkpoint_advance, METH_VARARGS},
    {"checkpoint_reset", checkpoint_reset, METH_VARARGS},
    {"checkpoint_wait", checkpoint_wait, METH_VARARGS},
    {"checkpoint_list", checkpoint_list, METH_VARARGS},
    {0},
};
