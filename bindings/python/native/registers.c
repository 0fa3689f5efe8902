/* Registers, which are numbers with names: counters and checkpoints. */
#include "functions.h"

/* The operand of a write, which its result replaces. */
struct change {
    const char *name;
    int64_t value;     /* of a counter */
    uint64_t position; /* of a checkpoint */
    tally_counter_options options;
};

static tally_status write_counter_next(struct call *call, void *arguments)
{
    struct change *change = arguments;
    return tally_counter_add(call->handle->pointer, change->name, change->value, &change->options,
                             &change->value, &call->tally);
}

static PyObject *counter_next(PyObject *module, PyObject *arguments)
{
    struct call call;
    struct change change = {0};
    if (!call_begin(&call, arguments, STORE, "O&O&O&", convert_name, &change.name, convert_signed,
                    &change.value, convert_counter_options, &change.options)) {
        return NULL;
    }
    call_write(&call, write_counter_next, &change);
    return call_end(&call) ? PyLong_FromLongLong(change.value) : NULL;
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

static tally_status write_counter_reset(struct call *call, void *arguments)
{
    const struct change *change = arguments;
    return tally_counter_reset(call->handle->pointer, change->name, change->value, &call->tally);
}

static PyObject *counter_reset(PyObject *module, PyObject *arguments)
{
    struct call call;
    struct change change = {0};
    if (!call_begin(&call, arguments, STORE, "O&O&", convert_name, &change.name, convert_signed,
                    &change.value)) {
        return NULL;
    }
    call_write(&call, write_counter_reset, &change);
    return call_end_with(&call, Py_NewRef(Py_None));
}

static PyObject *delete_register(PyObject *arguments, write_fn *write)
{
    struct call call;
    struct change change = {0};
    if (!call_begin(&call, arguments, STORE, "O&", convert_name, &change.name)) {
        return NULL;
    }
    call_write(&call, write, &change);
    return call_end_with(&call, Py_NewRef(Py_None));
}

static tally_status write_counter_delete(struct call *call, void *arguments)
{
    const struct change *change = arguments;
    return tally_counter_delete(call->handle->pointer, change->name, &call->tally);
}

static PyObject *counter_delete(PyObject *module, PyObject *arguments)
{
    return delete_register(arguments, write_counter_delete);
}

static tally_status write_checkpoint_delete(struct call *call, void *arguments)
{
    const struct change *change = arguments;
    return tally_checkpoint_delete(call->handle->pointer, change->name, &call->tally);
}

static PyObject *checkpoint_delete(PyObject *module, PyObject *arguments)
{
    return delete_register(arguments, write_checkpoint_delete);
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

static bool change_checkpoint(PyObject *arguments, write_fn *write, struct change *change)
{
    struct call call;
    if (!call_begin(&call, arguments, STORE, "O&O&", convert_name, &change->name, convert_unsigned,
                    &change->position)) {
        return false;
    }
    call_write(&call, write, change);
    return call_end(&call);
}

static tally_status write_checkpoint_advance(struct call *call, void *arguments)
{
    struct change *change = arguments;
    return tally_checkpoint_advance(call->handle->pointer, change->name, change->position,
                                    &change->position, &call->tally);
}

static PyObject *checkpoint_advance(PyObject *module, PyObject *arguments)
{
    struct change change = {0};
    return change_checkpoint(arguments, write_checkpoint_advance, &change)
               ? PyLong_FromUnsignedLongLong(change.position)
               : NULL;
}

static tally_status write_checkpoint_reset(struct call *call, void *arguments)
{
    const struct change *change = arguments;
    return tally_checkpoint_reset(call->handle->pointer, change->name, change->position,
                                  &call->tally);
}

static PyObject *checkpoint_reset(PyObject *module, PyObject *arguments)
{
    return change_checkpoint(arguments, write_checkpoint_reset, &(struct change){0})
               ? Py_NewRef(Py_None)
               : NULL;
}

static PyObject *checkpoint_wait(PyObject *module, PyObject *arguments)
{
    struct call call;
    const char *name;
    uint64_t position;
    if (!call_begin(&call, arguments, STORE, "O&O&", convert_name, &name, convert_unsigned,
                    &position)) {
        return NULL;
    }
    CALL_RUN(&call, tally_checkpoint_wait(call.handle->pointer, name, position, &call.tally));
    return call_end_with(&call, Py_NewRef(Py_None));
}

struct entry {
    const char *name;
    int64_t value;
};

static PyObject *call_visitor(struct call *call, void *arguments)
{
    const struct entry *entry = arguments;
    return PyObject_CallFunction(call->callback, "sL", entry->name, (long long)entry->value);
}

static tally_status visit(void *call, const char *name, int64_t value)
{
    return call_python(call, call_visitor, &(struct entry){.name = name, .value = value});
}

static PyObject *counter_list(PyObject *module, PyObject *arguments)
{
    struct call call;
    const char *prefix;
    if (!call_begin(&call, arguments, STORE, "O&O", convert_name, &prefix, &call.callback)) {
        return NULL;
    }
    CALL_RUN(&call,
             tally_counter_list_prefix(call.handle->pointer, prefix, visit, &call, &call.tally));
    return call_end_with(&call, Py_NewRef(Py_None));
}

static PyObject *checkpoint_list(PyObject *module, PyObject *arguments)
{
    struct call call;
    if (!call_begin(&call, arguments, STORE, "O", &call.callback)) {
        return NULL;
    }
    CALL_RUN(&call, tally_checkpoint_list(call.handle->pointer, visit, &call, &call.tally));
    return call_end_with(&call, Py_NewRef(Py_None));
}

PyMethodDef register_functions[] = {
    {"counter_next", counter_next, METH_VARARGS},
    {"counter_current", counter_current, METH_VARARGS},
    {"counter_reset", counter_reset, METH_VARARGS},
    {"counter_delete", counter_delete, METH_VARARGS},
    {"counter_list", counter_list, METH_VARARGS},
    {"checkpoint_get", checkpoint_get, METH_VARARGS},
    {"checkpoint_advance", checkpoint_advance, METH_VARARGS},
    {"checkpoint_reset", checkpoint_reset, METH_VARARGS},
    {"checkpoint_wait", checkpoint_wait, METH_VARARGS},
    {"checkpoint_delete", checkpoint_delete, METH_VARARGS},
    {"checkpoint_list", checkpoint_list, METH_VARARGS},
    {0},
};
