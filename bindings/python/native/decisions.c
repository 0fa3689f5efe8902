/* Decisions and folds. */
#include "functions.h"

struct projection {
    struct call *call;
    tally_query query;
    tally_projection_options options;
    PyObject *reset;
    PyObject *fold;
    PyObject *encode;
    PyObject *decode;
    PyObject *resume;

    PyObject *encoded; /* lent to the library until the next callback */
};

/* One callback. Python's answer of None or False declines. */
struct question {
    struct projection *projection;
    const tally_event *event;
    const void *bytes;
    size_t size;
    bool declined;
};

static tally_status ask(python_fn *function, struct question *question)
{
    struct call *call = question->projection->call;
    if (call_is_over(call) || call_python(call, function, question) != TALLY_OK) {
        return TALLY_CANCELLED; /* an exception becomes the call's result */
    }
    return question->declined ? TALLY_DECLINED : TALLY_OK;
}

static PyObject *call_reset(struct call *call, void *arguments)
{
    const struct question *question = arguments;
    return PyObject_CallNoArgs(question->projection->reset);
}

static void reset(void *state)
{
    ask(call_reset, &(struct question){.projection = state});
}

static PyObject *call_fold(struct call *call, void *arguments)
{
    const struct question *question = arguments;
    return PyObject_CallFunction(question->projection->fold, "(N)", build_event(question->event));
}

static tally_status fold(void *state, const tally_event *event)
{
    return ask(call_fold, &(struct question){.projection = state, .event = event});
}

static PyObject *call_encode(struct call *call, void *arguments)
{
    struct question *question = arguments;
    struct projection *projection = question->projection;
    Py_XDECREF(projection->encoded);
    PyObject *encoded = projection->encoded = PyObject_CallNoArgs(projection->encode);
    question->declined = encoded == NULL || !PyBytes_Check(encoded);
    if (!question->declined) {
        question->bytes = PyBytes_AsString(encoded);
        question->size = (size_t)PyBytes_Size(encoded);
    }
    return Py_XNewRef(encoded);
}

static tally_status encode(void *state, const void **bytes, size_t *size)
{
    struct question question = {.projection = state};
    tally_status status = ask(call_encode, &question);
    *bytes = question.bytes;
    *size = question.size;
    return status;
}

static PyObject *call_decode(struct call *call, void *arguments)
{
    struct question *question = arguments;
    PyObject *answer = PyObject_CallFunction(question->projection->decode, "y#", question->bytes,
                                             (Py_ssize_t)question->size);
    question->declined = answer != Py_True;
    return answer;
}

static tally_status decode(void *state, const void *bytes, size_t size)
{
    return ask(call_decode, &(struct question){.projection = state, .bytes = bytes, .size = size});
}

static PyObject *call_resume(struct call *call, void *arguments)
{
    struct question *question = arguments;
    PyObject *answer = PyObject_CallNoArgs(question->projection->resume);
    question->declined = answer != Py_True;
    return answer;
}

static tally_status resume(void *state)
{
    return ask(call_resume, &(struct question){.projection = state});
}

static bool convert_projection(struct scratch *scratch, PyObject *object, void *result)
{
    struct projection *projection = result;
    tally_projection_options *options = &projection->options;
    *options = TALLY_PROJECTION_OPTIONS(.encode = encode, .decode = decode, .resume = resume);
    PyObject *query;
    return PyArg_ParseTuple(object, "OO&O&OOOOO", &query, convert_flag, &options->latest_only,
                            convert_optional_name, &options->snapshot, &projection->reset,
                            &projection->fold, &projection->encode, &projection->decode,
                            &projection->resume) &&
           convert_query(scratch, query, &projection->query);
}

struct work {
    struct call call;
    struct projection *states;
    tally_decision decision; /* a fold uses only its projections */
    uint64_t head;

    /* The latest attempt's events, and the tuple that they point into. */
    const tally_event *events;
    size_t event_count;
    PyObject *proposed;
};

static bool take_projections(struct work *work, PyObject *given)
{
    struct scratch *scratch = &work->call.scratch;
    size_t count = 0;
    work->states = convert_array(scratch, given, convert_projection, sizeof *work->states, &count);
    tally_projection *projections =
        work->states == NULL ? NULL : scratch_allocate(scratch, count, sizeof *projections);
    tally_projection_options *options =
        projections == NULL ? NULL : scratch_allocate(scratch, count, sizeof *options);
    if (options == NULL) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        struct projection *state = &work->states[i];
        state->call = &work->call;
        projections[i] =
            (tally_projection){.query = state->query, .state = state, .reset = reset, .fold = fold};
        options[i] = state->options;
    }
    work->decision.projections = projections;
    work->decision.projection_options = options;
    work->decision.projection_count = count;
    return true;
}

/* A fold is a write too, since it may store a snapshot. */
static bool perform(struct work *work, PyObject *projections, write_fn *write)
{
    if (take_projections(work, projections)) {
        call_write(&work->call, write, work);
    }
    for (size_t i = 0; i < work->decision.projection_count; i++) {
        Py_XDECREF(work->states[i].encoded);
    }
    Py_XDECREF(work->proposed);
    return call_end(&work->call);
}

static tally_status write_fold(struct call *call, void *arguments)
{
    struct work *work = arguments;
    const tally_decision *given = &work->decision;
    tally_status status =
        tally_fold(call->handle->pointer, given->projections, given->projection_options,
                   given->projection_count, &work->head, &call->tally);

    /* A reset cannot fail, but does nothing once the call is over. */
    return status == TALLY_OK && call_is_over(call) ? TALLY_CANCELLED : status;
}

static PyObject *fold_all(PyObject *module, PyObject *arguments)
{
    struct work work = {0};
    PyObject *projections;
    return call_begin(&work.call, arguments, STORE, "O", &projections) &&
                   perform(&work, projections, write_fold)
               ? PyLong_FromUnsignedLongLong(work.head)
               : NULL;
}

static PyObject *call_decide(struct call *call, void *arguments)
{
    struct work *work = arguments;
    Py_XDECREF(work->proposed);
    work->proposed = PyObject_CallNoArgs(call->callback);
    bool converted = work->proposed != NULL && convert_events(&call->scratch, work->proposed,
                                                              &work->events, &work->event_count);
    return converted ? Py_NewRef(Py_None) : NULL;
}

static tally_status propose(void *context, tally_proposal *proposal)
{
    struct work *work = context;
    struct call *call = &work->call;
    tally_status status =
        call_is_over(call) ? TALLY_CANCELLED : call_python(call, call_decide, work);

    /* Adding can wait for the engine, so it runs without the GIL. */
    for (size_t i = 0; status == TALLY_OK && i < work->event_count; i++) {
        status = tally_proposal_add(proposal, &work->events[i]);
    }
    return status == TALLY_OK && call_is_over(call) ? TALLY_CANCELLED : status;
}

static tally_status write_decision(struct call *call, void *arguments)
{
    const struct work *work = arguments;
    return tally_decide(call->handle->pointer, &work->decision, &call->receipt, &call->tally);
}

static PyObject *decide(PyObject *module, PyObject *arguments)
{
    struct work work = {.decision = TALLY_DECISION(.decide = propose, .context = &work)};
    tally_decision *decision = &work.decision;
    PyObject *projections;
    return call_begin(&work.call, arguments, STORE, "OOO&O&O&", &projections, &work.call.callback,
                      convert_unsigned, &decision->max_attempts, convert_flag,
                      &decision->latest_only, convert_optional_name, &decision->key) &&
                   perform(&work, projections, write_decision)
               ? build_receipt(&work.call.receipt)
               : NULL;
}

PyMethodDef decision_functions[] = {
    {"decide", decide, METH_VARARGS},
    {"fold", fold_all, METH_VARARGS},
    {0},
};
