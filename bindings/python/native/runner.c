/* Runners, and what acts on their leases. One Python function answers all of a runner's callbacks;
 * _native.pyi has its layout. */
#include "functions.h"

struct running {
    struct call call;
    tally_run_state state;

    /* The question. */
    const char *name;
    const tally_event *const *events;
    size_t count;

    /* The answer, and what it points into. */
    bool failed;
    uint64_t position;
    const tally_event *proposed;
    size_t proposed_count;
    PyObject *answer;
    struct scratch scratch;
};

static PyObject *build_events(const tally_event *const *events, size_t count)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list != NULL && i < count; i++) {
        PyObject *event = build_event(events[i]);
        if (event == NULL || PyList_SetItem(list, (Py_ssize_t)i, event) != 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

static PyObject *call_answer(struct call *call, void *arguments)
{
    struct running *running = arguments;
    tally_run_state *state = &running->state;
    scratch_free(&running->scratch);
    running->scratch = (struct scratch){0};
    Py_XDECREF(running->answer);
    running->answer = PyObject_CallFunction(
        call->callback, "sKKKN", running->name, (unsigned long long)state->token,
        (unsigned long long)state->after, (unsigned long long)state->attempt,
        build_events(running->events, running->count));
    const char *error = NULL;
    PyObject *events;
    if (running->answer == NULL ||
        !PyArg_ParseTuple(running->answer, "zO&O", &error, convert_unsigned, &running->position,
                          &events) ||
        !convert_events(&running->scratch, events, &running->proposed, &running->proposed_count)) {
        return NULL;
    }
    running->failed = error != NULL;
    snprintf(state->error, sizeof state->error, "%s", running->failed ? error : "");
    return Py_NewRef(Py_None);
}

static tally_status ask_always(struct running *running, const char *name,
                               const tally_event *const *events, size_t count)
{
    running->name = name;
    running->events = events;
    running->count = count;
    tally_status status = call_python(&running->call, call_answer, running);
    if (status != TALLY_OK || !running->failed) {
        return status == TALLY_OK ? TALLY_OK : TALLY_CANCELLED;
    }
    return call_is_over(&running->call) ? TALLY_CANCELLED : TALLY_IO;
}

static tally_status ask(struct running *running, const char *name, const tally_event *const *events,
                        size_t count)
{
    return call_is_over(&running->call) ? TALLY_CANCELLED
                                        : ask_always(running, name, events, count);
}

static tally_status handle(void *running, const tally_event *event)
{
    return ask(running, "handle", &event, 1);
}

static tally_status handle_batch(void *running, const tally_event *const *events, size_t count)
{
    return ask(running, "handle_batch", events, count);
}

static tally_status react(void *context, const tally_event *event, tally_proposal *proposal)
{
    struct running *running = context;
    tally_status status = ask(running, "react", &event, 1);
    for (size_t i = 0; status == TALLY_OK && i < running->proposed_count; i++) {
        status = tally_proposal_add(proposal, &running->proposed[i]);
    }
    return status;
}

static tally_status resume(void *context, uint64_t *position)
{
    struct running *running = context;
    tally_status status = ask(running, "resume", NULL, 0);
    *position = running->position;
    return status;
}

/* This runs also when the work is over, so that what was handled need not come again. */
static tally_status flush(void *running)
{
    return ask_always(running, "flush", NULL, 0);
}

static tally_status caught_up(void *running)
{
    return ask_always(running, "caught_up", NULL, 0);
}

static tally_status write_run(struct call *call, void *runner)
{
    return tally_run(call->handle->pointer, runner, &call->tally);
}

static int convert_callbacks(PyObject *object, void *result)
{
    tally_runner *runner = result;
    int has[6];
    if (!PyArg_ParseTuple(object, "pppppp", &has[0], &has[1], &has[2], &has[3], &has[4], &has[5])) {
        return 0;
    }
    runner->handle = has[0] ? handle : NULL;
    runner->handle_batch = has[1] ? handle_batch : NULL;
    runner->react = has[2] ? react : NULL;
    runner->resume = has[3] ? resume : NULL;
    runner->flush = has[4] ? flush : NULL;
    runner->caught_up = has[5] ? caught_up : NULL;
    return 1;
}

static int convert_settings(PyObject *object, void *result)
{
    tally_runner *runner = result;
    return PyArg_ParseTuple(object, "O&O&O&O&O&O&", convert_flag, &runner->until_caught_up,
                            convert_unsigned, &runner->batch_size, convert_unsigned,
                            &runner->time_left_ms, convert_unsigned, &runner->max_attempts,
                            convert_unsigned, &runner->lease_ms, convert_optional_name,
                            &runner->owner);
}

static PyObject *run(PyObject *module, PyObject *arguments)
{
    struct running running = {.state = TALLY_RUN_STATE()};
    struct call *call = &running.call;
    PyObject *query;
    PyObject *stop;
    PyObject *results;
    tally_runner runner = TALLY_RUNNER(.context = &running, .state = &running.state);
    if (!call_begin(call, arguments, STORE, "O&OO&O&OOO!", convert_name, &runner.checkpoint, &query,
                    convert_callbacks, &runner, convert_settings, &runner, &call->callback, &stop,
                    &PyList_Type, &results)) {
        return NULL;
    }
    call->stop = stop == Py_None ? NULL : stop;
    if (convert_query(&call->scratch, query, &runner.query)) {
        call_write(call, write_run, &runner);
        const tally_run_state *state = &running.state;
        PyObject *result = Py_BuildValue(
            "KKNN", (unsigned long long)state->position, (unsigned long long)state->handled,
            PyBool_FromLong(state->caught_up), PyBool_FromLong(state->gave_up));
        if (result != NULL) {
            PyList_Append(results, result);
            Py_DECREF(result);
        }
    }
    scratch_free(&running.scratch);
    Py_XDECREF(running.answer);
    return call_end_with(call, Py_NewRef(Py_None));
}

struct skipping {
    const char *name;
    uint64_t position;
};

static tally_status write_skip(struct call *call, void *arguments)
{
    struct skipping *skipping = arguments;
    return tally_checkpoint_skip(call->handle->pointer, skipping->name, &skipping->position,
                                 &call->tally);
}

static PyObject *checkpoint_skip(PyObject *module, PyObject *arguments)
{
    struct call call;
    struct skipping skipping = {0};
    if (!call_begin(&call, arguments, STORE, "O&", convert_name, &skipping.name)) {
        return NULL;
    }
    call_write(&call, write_skip, &skipping);
    return call_end(&call) ? PyLong_FromUnsignedLongLong(skipping.position) : NULL;
}

static PyObject *call_with_checkpoint(struct call *call, void *arguments)
{
    const tally_checkpoint *checkpoint = arguments;
    return PyObject_CallFunction(call->callback, "((sKzzK))", checkpoint->name,
                                 (unsigned long long)checkpoint->position, checkpoint->owner,
                                 checkpoint->error, (unsigned long long)checkpoint->error_position);
}

static tally_status visit(void *call, const tally_checkpoint *checkpoint)
{
    tally_checkpoint copy = *checkpoint;
    return call_is_over(call) ? TALLY_CANCELLED : call_python(call, call_with_checkpoint, &copy);
}

static PyObject *checkpoint_survey(PyObject *module, PyObject *arguments)
{
    struct call call;
    if (!call_begin(&call, arguments, STORE, "O", &call.callback)) {
        return NULL;
    }
    CALL_RUN(&call, tally_checkpoint_survey(call.handle->pointer, NULL, visit, &call, &call.tally));
    return call_end_with(&call, Py_NewRef(Py_None));
}

PyMethodDef runner_functions[] = {
    {"run", run, METH_VARARGS},
    {"checkpoint_skip", checkpoint_skip, METH_VARARGS},
    {"checkpoint_survey", checkpoint_survey, METH_VARARGS},
    {0},
};
