/* Runners. */
#include "functions.h"

static PyObject *call_without_arguments(struct call *call, void *function)
{
    return PyObject_CallNoArgs(function);
}

static tally_status notify(struct call *call, PyObject *function)
{
    return call_python(call, call_without_arguments, function);
}

struct delivery {
    PyObject *function;
    const tally_event *event;
};

static PyObject *call_with_event(struct call *call, void *arguments)
{
    const struct delivery *delivery = arguments;
    return PyObject_CallFunction(delivery->function, "(N)", build_event(delivery->event));
}

static tally_status deliver(struct call *call, PyObject *function, const tally_event *event)
{
    struct delivery delivery = {.function = function, .event = event};
    return call_is_over(call) ? TALLY_CANCELLED : call_python(call, call_with_event, &delivery);
}

struct runner {
    struct call call;
    PyObject *handle;
    PyObject *flush;
    PyObject *caught_up;
};

static tally_status handle(void *context, const tally_event *event)
{
    struct runner *runner = context;
    return deliver(&runner->call, runner->handle, event);
}

/* This runs also when the work is over, so that what was handled need not come again. */
static tally_status flush(void *context)
{
    struct runner *runner = context;
    return runner->flush == Py_None ? TALLY_OK : notify(&runner->call, runner->flush);
}

static tally_status caught_up(void *context)
{
    struct runner *runner = context;
    return runner->caught_up == Py_None ? TALLY_OK : notify(&runner->call, runner->caught_up);
}

static tally_status write_run(struct call *call, void *runner)
{
    return tally_run(call->handle->pointer, runner, &call->tally);
}

static PyObject *run(PyObject *module, PyObject *arguments)
{
    struct runner python;
    struct call *call = &python.call;
    PyObject *query;
    PyObject *stop;
    tally_runner runner =
        TALLY_RUNNER(.context = &python, .handle = handle, .flush = flush, .caught_up = caught_up);
    if (!call_begin(call, arguments, STORE, "O&OOOOOO&", convert_name, &runner.checkpoint, &query,
                    &python.handle, &python.flush, &python.caught_up, &stop, convert_flag,
                    &runner.until_caught_up)) {
        return NULL;
    }
    call->stop = stop == Py_None ? NULL : stop;
    if (convert_query(&call->scratch, query, &runner.query)) {
        call_write(call, write_run, &runner);
    }
    return call_end_with(call, Py_NewRef(Py_None));
}

PyMethodDef projection_functions[] = {
    {"run", run, METH_VARARGS},
    {0},
};
