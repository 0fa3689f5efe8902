#include "thread.h"

#include "convert.h"

/* ---- Cancellation. The library reads the flag without the GIL. ---- */

struct cancellation {
    PyObject base;
    atomic_bool requested;
};

static _Thread_local const atomic_bool *current;

const atomic_bool *thread_cancellation(void)
{
    return current;
}

static PyObject *request(PyObject *self, PyObject *unused)
{
    ((struct cancellation *)self)->requested = true;
    Py_RETURN_NONE;
}

static PyObject *run(PyObject *self, PyObject *function)
{
    const atomic_bool *outer = current;
    current = &((struct cancellation *)self)->requested;
    PyObject *result = PyObject_CallNoArgs(function);
    current = outer;
    return result;
}

/* ---- Usage ---- */

struct usage {
    tally_cost cost;
    uint64_t attempts; /* the most that one call made */
};

static _Thread_local struct usage usage;

void thread_charge(const tally_call *call)
{
    usage.cost.requests += call->cost.requests;
    usage.cost.read_units += call->cost.read_units;
    usage.cost.write_units += call->cost.write_units;
    usage.attempts = call->attempts > usage.attempts ? call->attempts : usage.attempts;
}

static PyObject *swap_usage(PyObject *module, PyObject *arguments)
{
    struct usage next = {0};
    if (!PyArg_ParseTuple(arguments, "|O&ddO&", convert_unsigned, &next.cost.requests,
                          &next.cost.read_units, &next.cost.write_units, convert_unsigned,
                          &next.attempts)) {
        return NULL;
    }
    struct usage last = usage;
    usage = next;
    return Py_BuildValue("KddK", (unsigned long long)last.cost.requests, last.cost.read_units,
                         last.cost.write_units, (unsigned long long)last.attempts);
}

bool thread_init(PyObject *module)
{
    static PyMethodDef functions[] = {{"swap_usage", swap_usage, METH_VARARGS}, {0}};
    static PyMethodDef methods[] = {{"request", request, METH_NOARGS}, {"run", run, METH_O}, {0}};
    static PyType_Slot slots[] = {{Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {
        .name = "tally._native.Cancellation",
        .basicsize = sizeof(struct cancellation),
        .flags = Py_TPFLAGS_DEFAULT,
        .slots = slots,
    };
    PyObject *type = PyType_FromSpec(&spec);
    bool added = type != NULL && PyModule_AddType(module, (PyTypeObject *)type) == 0;
    Py_XDECREF(type);
    return added && PyModule_AddFunctions(module, functions) == 0;
}
