/* Reads and subscriptions. */
#include "functions.h"

typedef tally_status position_fn(tally_store *, uint64_t *, tally_call *);

static PyObject *get_position(position_fn *function, PyObject *arguments)
{
    struct call call;
    if (!call_begin(&call, arguments, STORE, "")) {
        return NULL;
    }
    uint64_t position = 0;
    CALL_RUN(&call, function(call.handle->pointer, &position, &call.tally));
    return call_end(&call) ? PyLong_FromUnsignedLongLong(position) : NULL;
}

static PyObject *head(PyObject *module, PyObject *arguments)
{
    return get_position(tally_head, arguments);
}

static PyObject *last_position(PyObject *module, PyObject *arguments)
{
    return get_position(tally_last_position, arguments);
}

/* A RawRange of _native.pyi. */
static int convert_range(PyObject *object, void *result)
{
    tally_read_options *options = result;
    *options = TALLY_READ_OPTIONS();
    return PyArg_ParseTuple(object, "O&O&O&O&O&O&O&O&", convert_unsigned, &options->after,
                            convert_unsigned, &options->before, convert_unsigned, &options->limit,
                            convert_flag, &options->head_only, convert_flag, &options->backwards,
                            convert_flag, &options->no_wait, convert_optional_name, &options->since,
                            convert_optional_name, &options->until);
}

static PyObject *count_events(PyObject *module, PyObject *arguments)
{
    struct call call;
    PyObject *given_query;
    tally_read_options options;
    if (!call_begin(&call, arguments, STORE, "OO&", &given_query, convert_range, &options)) {
        return NULL;
    }
    tally_query query;
    uint64_t events = 0;
    if (convert_query(&call.scratch, given_query, &query)) {
        CALL_RUN(&call, tally_count(call.handle->pointer, &query, &options, &events, &call.tally));
    }
    return call_end(&call) ? PyLong_FromUnsignedLongLong(events) : NULL;
}

/* Takes over `key`, which may be NULL. After a failure it drops the dict, and gives NULL. */
static PyObject *with_count(PyObject *dict, PyObject *key, uint64_t events)
{
    PyObject *value = key == NULL ? NULL : PyLong_FromUnsignedLongLong(events);
    if (value == NULL || PyDict_SetItem(dict, key, value) != 0) {
        Py_CLEAR(dict);
    }
    Py_XDECREF(key);
    Py_XDECREF(value);
    return dict;
}

static PyObject *build_summary(const tally_summary *summary)
{
    PyObject *types = PyDict_New();
    for (size_t i = 0; types != NULL && i < summary->type_count; i++) {
        const tally_type_count *one = &summary->types[i];
        types = with_count(types, PyUnicode_FromString(one->type), one->events);
    }
    PyObject *periods = types == NULL ? NULL : PyDict_New();
    for (size_t i = 0; periods != NULL && i < summary->period_count; i++) {
        const tally_period *one = &summary->periods[i];
        periods = with_count(periods, PyLong_FromLongLong(one->start_us), one->events);
    }
    return Py_BuildValue("KKKLLNLN", (unsigned long long)summary->events,
                         (unsigned long long)summary->head, (unsigned long long)summary->bytes,
                         (long long)summary->earliest_us, (long long)summary->latest_us, types,
                         (long long)summary->period_us, periods);
}

static PyObject *stats(PyObject *module, PyObject *arguments)
{
    struct call call;
    tally_stats_options options = TALLY_STATS_OPTIONS();
    if (!call_begin(&call, arguments, STORE, "O&O&", convert_unsigned, &options.limit, convert_flag,
                    &options.no_wait)) {
        return NULL;
    }
    tally_summary *summary = NULL;
    CALL_RUN(&call, tally_stats(call.handle->pointer, &options, &summary, &call.tally));
    PyObject *result = call_end(&call) && summary != NULL ? build_summary(summary) : NULL;
    tally_summary_free(summary);
    return result;
}

static PyObject *start_read(PyObject *module, PyObject *arguments)
{
    struct call call;
    PyObject *given_query;
    tally_read_options options;
    if (!call_begin(&call, arguments, STORE, "OO&", &given_query, convert_range, &options)) {
        return NULL;
    }
    tally_query query;
    tally_cursor *cursor = NULL;
    struct handle *handle = handle_new(CURSOR, call.handle);
    if (handle != NULL && convert_query(&call.scratch, given_query, &query)) {
        CALL_RUN(&call, tally_read(call.handle->pointer, &query, &options, &cursor, &call.tally));
        handle->pointer = cursor;
        handle->position = tally_cursor_head(cursor);
    }
    return call_end_with(&call, (PyObject *)handle);
}

/* Gives the event that the call took, or None. If a signal came meanwhile, its handler would raise
 * on the way to the caller and lose the event. So it runs here, where the event can be kept. */
static PyObject *deliver(struct call *call)
{
    PyObject *event = NULL;
    if (call_ok(call) && PyErr_CheckSignals() == 0) {
        event = build_event(call->handle->undelivered);
    }
    if (event != NULL) {
        call->handle->undelivered = NULL;
    }
    return event;
}

static PyObject *cursor_next(PyObject *module, PyObject *arguments)
{
    struct call call;
    if (!call_begin(&call, arguments, CURSOR, "")) {
        return NULL;
    }
    const tally_event *event = NULL;
    if (call.handle->undelivered == NULL) {
        CALL_RUN(&call, tally_cursor_next(call.handle->pointer, &event, &call.tally));
        call.handle->undelivered = event;
    }
    call.handle->position = tally_cursor_head(call.handle->pointer);
    return call_end_with(&call, deliver(&call));
}

/* With a pipe that is not -1, it is for an event loop. */
static PyObject *subscribe(PyObject *module, PyObject *arguments)
{
    struct call call;
    PyObject *given_query;
    int pipe = -1;
    tally_subscribe_options options = TALLY_SUBSCRIBE_OPTIONS();
    if (!call_begin(&call, arguments, STORE, "OO&i", &given_query, convert_unsigned, &options.after,
                    &pipe)) {
        return NULL;
    }
    tally_query query;
    tally_subscription *subscription = NULL;
    struct handle *handle = handle_new(SUBSCRIPTION, call.handle);
    if (handle != NULL && pipe >= 0) {
        options.notify = handle_wake;
        options.context = handle;
        handle->pipe = call.handle->pipe = pipe;
        handle->has_pipe = call.handle->has_pipe = true;
    }
    if (handle != NULL && convert_query(&call.scratch, given_query, &query)) {
        CALL_RUN(&call, tally_subscribe(call.handle->pointer, &query, &options, &subscription,
                                        &call.tally));
        handle->pointer = subscription;
        handle->position = tally_subscription_position(subscription);
    }
    return call_end_with(&call, (PyObject *)handle);
}

static void fetch_if_none_undelivered(struct call *call, uint64_t wait_ms)
{
    const tally_event *event = NULL;
    if (call->handle->undelivered == NULL) {
        call->handle->woken = false;
        CALL_RUN(call,
                 tally_subscription_next(call->handle->pointer, wait_ms, &event, &call->tally));
        call->handle->undelivered = event;
    }
}

/* The library counts an event as delivered as soon as it lends it. */
static void note_progress(struct handle *handle)
{
    if (handle->undelivered == NULL && !handle_is_inherited(handle)) {
        handle->position = tally_subscription_position(handle->pointer);
        handle->caught_up = tally_subscription_caught_up(handle->pointer);
    }
}

static PyObject *subscription_next(PyObject *module, PyObject *arguments)
{
    struct call call;
    uint64_t wait_ms;
    if (!call_begin(&call, arguments, SUBSCRIPTION, "O&", convert_unsigned, &wait_ms)) {
        return NULL;
    }
    fetch_if_none_undelivered(&call, wait_ms);
    PyObject *result = deliver(&call);
    note_progress(call.handle);
    return call_end_with(&call, result);
}

/* Waits as subscription_next does, but keeps the event for that to give. Says whether one came. */
static PyObject *subscription_prefetch(PyObject *module, PyObject *arguments)
{
    struct call call;
    if (!call_begin(&call, arguments, SUBSCRIPTION, "")) {
        return NULL;
    }
    fetch_if_none_undelivered(&call, TALLY_WAIT_FOREVER);
    note_progress(call.handle);
    return call_end_with(&call, PyBool_FromLong(call.handle->undelivered != NULL));
}

PyMethodDef read_functions[] = {
    {"head", head, METH_VARARGS},
    {"last_position", last_position, METH_VARARGS},
    {"read", start_read, METH_VARARGS},
    {"count", count_events, METH_VARARGS},
    {"stats", stats, METH_VARARGS},
    {"cursor_next", cursor_next, METH_VARARGS},
    {"subscribe", subscribe, METH_VARARGS},
    {"subscription_next", subscription_next, METH_VARARGS},
    {"subscription_prefetch", subscription_prefetch, METH_VARARGS},
    {0},
};
