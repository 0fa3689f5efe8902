/* Decisions and runners: the calls that fold events with Python's functions. */
#include "native.h"

static tally_status notify(struct call *call, PyObject *function)
{
    call_enter_python(call);
    return call_leave_python(call, PyObject_CallNoArgs(function));
}

/* Whether a callback has raised or the store was closed. Either ends the work at once. */
static bool is_over(const struct call *call)
{
    return call->error_type != NULL || handle_is_closed(call->handle);
}

static tally_status deliver(struct call *call, PyObject *function, const tally_event *event)
{
    if (is_over(call)) {
        return TALLY_CANCELLED;
    }
    call_enter_python(call);
    return call_leave_python(call, PyObject_CallFunction(function, "(N)", build_event(event)));
}

struct projection {
    struct call *call;
    PyObject *reset;
    PyObject *fold;
};

static void reset(void *state)
{
    struct projection *projection = state;
    if (!is_over(projection->call)) {
        notify(projection->call, projection->reset);
    }
}

static tally_status fold(void *state, const tally_event *event)
{
    struct projection *projection = state;
    return deliver(projection->call, projection->fold, event);
}

static bool convert_projection(struct call *call, PyObject *object, void *result)
{
    struct projection *state = call_allocate(call, 1, sizeof *state);
    tally_projection *projection = result;
    *projection = (tally_projection){.state = state, .reset = reset, .fold = fold};
    if (state == NULL) {
        return false;
    }
    state->call = call;
    PyObject *query;
    return PyArg_ParseTuple(object, "OOO", &query, &state->reset, &state->fold) &&
           convert_query(call, query, &projection->query);
}

static tally_status propose(void *context, tally_proposal *proposal)
{
    struct call *call = context;
    if (is_over(call)) {
        return TALLY_CANCELLED;
    }
    call_enter_python(call);
    const tally_event *events = NULL;
    size_t count = 0;
    PyObject *proposed = PyObject_CallNoArgs(call->callback);
    if (proposed != NULL && !convert_events(call, proposed, &events, &count)) {
        Py_CLEAR(proposed);
    }
    tally_status status = call_leave_python(call, Py_XNewRef(proposed));

    /* Adding can wait for the engine, so it runs without the GIL. */
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = tally_proposal_add(proposal, &events[i]);
    }
    call_enter_python(call);
    call_leave_python(call, proposed);
    return status == TALLY_OK && is_over(call) ? TALLY_CANCELLED : status;
}

static PyObject *decide(PyObject *module, PyObject *arguments)
{
    struct call call;
    PyObject *projections;
    tally_decision decision = TALLY_DECISION(.decide = propose, .context = &call);
    if (!call_begin(&call, arguments, STORE, "OOO&O&", &projections, &call.callback,
                    convert_unsigned, &decision.max_attempts, convert_flag,
                    &decision.latest_only)) {
        return NULL;
    }
    decision.projections = convert_array(&call, projections, convert_projection,
                                         sizeof(tally_projection), &decision.projection_count);
    if (decision.projections != NULL) {
        CALL_RUN(&call, tally_decide(call.handle->pointer, &decision, &call.receipt, &call.tally));
    }
    return call_end(&call) ? build_receipt(&call.receipt) : NULL;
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
    if (convert_query(call, query, &runner.query)) {
        CALL_RUN(call, tally_run(call->handle->pointer, &runner, &call->tally));
    }
    return call_end_with(call, Py_NewRef(Py_None));
}

PyMethodDef projection_functions[] = {
    {"decide", decide, METH_VARARGS},
    {"run", run, METH_VARARGS},
    {0},
};
