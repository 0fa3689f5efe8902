/* Decisions and runners: the calls that fold events with Python's functions. */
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

/* ---- Decisions ---- */

struct projection {
    struct call *call;
    PyObject *reset;
    PyObject *fold;
};

static void reset(void *state)
{
    struct projection *projection = state;
    if (!call_is_over(projection->call)) {
        notify(projection->call, projection->reset);
    }
}

static tally_status fold(void *state, const tally_event *event)
{
    struct projection *projection = state;
    return deliver(projection->call, projection->fold, event);
}

/* The caller has yet to set the state's `call`. */
static bool convert_projection(struct scratch *scratch, PyObject *object, void *result)
{
    struct projection *state = scratch_allocate(scratch, 1, sizeof *state);
    tally_projection *projection = result;
    *projection = (tally_projection){.state = state, .reset = reset, .fold = fold};
    PyObject *query;
    return state != NULL && PyArg_ParseTuple(object, "OOO", &query, &state->reset, &state->fold) &&
           convert_query(scratch, query, &projection->query);
}

struct decision {
    struct call call;

    /* The latest attempt's events, and the tuple that they point into. */
    const tally_event *events;
    size_t event_count;
    PyObject *proposed;
};

static PyObject *call_decide(struct call *call, void *arguments)
{
    struct decision *decision = arguments;
    Py_XDECREF(decision->proposed);
    decision->proposed = PyObject_CallNoArgs(call->callback);
    bool converted =
        decision->proposed != NULL && convert_events(&call->scratch, decision->proposed,
                                                     &decision->events, &decision->event_count);
    return converted ? Py_NewRef(Py_None) : NULL;
}

static tally_status propose(void *context, tally_proposal *proposal)
{
    struct decision *decision = context;
    struct call *call = &decision->call;
    tally_status status =
        call_is_over(call) ? TALLY_CANCELLED : call_python(call, call_decide, decision);

    /* Adding can wait for the engine, so it runs without the GIL. */
    for (size_t i = 0; status == TALLY_OK && i < decision->event_count; i++) {
        status = tally_proposal_add(proposal, &decision->events[i]);
    }
    return status == TALLY_OK && call_is_over(call) ? TALLY_CANCELLED : status;
}

static tally_status write_decision(struct call *call, void *decision)
{
    return tally_decide(call->handle->pointer, decision, &call->receipt, &call->tally);
}

static PyObject *decide(PyObject *module, PyObject *arguments)
{
    struct decision python = {0};
    struct call *call = &python.call;
    PyObject *projections;
    tally_decision decision = TALLY_DECISION(.decide = propose, .context = &python);
    if (!call_begin(call, arguments, STORE, "OOO&O&", &projections, &call->callback,
                    convert_unsigned, &decision.max_attempts, convert_flag,
                    &decision.latest_only)) {
        return NULL;
    }
    decision.projections = convert_array(&call->scratch, projections, convert_projection,
                                         sizeof(tally_projection), &decision.projection_count);
    if (decision.projections != NULL) {
        for (size_t i = 0; i < decision.projection_count; i++) {
            ((struct projection *)decision.projections[i].state)->call = call;
        }
        call_write(call, write_decision, &decision);
    }
    Py_XDECREF(python.proposed);
    return call_end(call) ? build_receipt(&call->receipt) : NULL;
}

/* ---- Runners ---- */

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
    {"decide", decide, METH_VARARGS},
    {"run", run, METH_VARARGS},
    {0},
};
