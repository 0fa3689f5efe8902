#include "convert.h"

#include "errors.h"

static bool refuse_type(const char *expected, PyObject *object)
{
    PyErr_Format(PyExc_TypeError, "expected %s, not %R", expected, (PyObject *)Py_TYPE(object));
    return false;
}

static bool convert_text(PyObject *object, const char **text, size_t *size)
{
    if (!PyUnicode_Check(object)) {
        return refuse_type("a str", object);
    }
    Py_ssize_t length = 0;
    *text = PyUnicode_AsUTF8AndSize(object, &length);
    *size = (size_t)length;
    if (*text == NULL && PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) {
        PyErr_Clear();
        errors_raise("InvalidError", "%.64R is not valid UTF-8: it has a surrogate", object);
    }
    return *text != NULL;
}

int convert_name(PyObject *object, void *name)
{
    const char **text = name;
    size_t size;
    return convert_text(object, text, &size) &&
           (strlen(*text) == size ||
            errors_raise("InvalidError", "%.64R has a control character", object));
}

int convert_optional_name(PyObject *object, void *name)
{
    *(const char **)name = NULL;
    return object == Py_None || convert_name(object, name);
}

static bool check_range(const char *range)
{
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_OverflowError)) {
        PyErr_Clear();
        errors_raise("InvalidError", "%s", range);
    }
    return !PyErr_Occurred();
}

int convert_unsigned(PyObject *object, void *number)
{
    if (PyBool_Check(object)) {
        return refuse_type("an int", object);
    }
    PyObject *integer = PyNumber_Index(object);
    *(uint64_t *)number = integer == NULL ? 0 : PyLong_AsUnsignedLongLong(integer);
    Py_XDECREF(integer);
    return check_range("a position or a count must lie between 0 and 2**64 - 1");
}

int convert_signed(PyObject *object, void *number)
{
    if (PyBool_Check(object)) {
        return refuse_type("an int", object);
    }
    *(int64_t *)number = PyLong_AsLongLong(object);
    return check_range("a counter's value or step must fit a signed 64-bit integer");
}

int convert_counter_options(PyObject *object, void *result)
{
    tally_counter_options *options = result;
    *options = TALLY_COUNTER_OPTIONS();
    PyObject *min;
    PyObject *max;
    if (!PyArg_ParseTuple(object, "O&OO", convert_optional_name, &options->key, &min, &max)) {
        return false;
    }
    options->has_min = min != Py_None;
    options->has_max = max != Py_None;
    return (!options->has_min || convert_signed(min, &options->min)) &&
           (!options->has_max || convert_signed(max, &options->max));
}

void *convert_array(struct scratch *scratch, PyObject *tuple, convert_fn *convert, size_t item_size,
                    size_t *count)
{
    if (!PyTuple_Check(tuple)) {
        refuse_type("a tuple", tuple);
        return NULL;
    }
    *count = (size_t)PyTuple_Size(tuple);
    char *items = scratch_allocate(scratch, *count, item_size);
    for (size_t i = 0; items != NULL && i < *count; i++) {
        if (!convert(scratch, PyTuple_GetItem(tuple, (Py_ssize_t)i), items + i * item_size)) {
            return NULL;
        }
    }
    return items;
}

static bool convert_listed_name(struct scratch *scratch, PyObject *object, void *name)
{
    return convert_name(object, name);
}

bool convert_names(struct scratch *scratch, PyObject *object, const char *const **names,
                   size_t *count)
{
    *names = convert_array(scratch, object, convert_listed_name, sizeof **names, count);
    return *names != NULL;
}

static bool convert_query_item(struct scratch *scratch, PyObject *object, void *result)
{
    tally_query_item *item = result;
    PyObject *types;
    PyObject *tags;
    return PyArg_ParseTuple(object, "OO", &types, &tags) &&
           convert_names(scratch, types, &item->types, &item->type_count) &&
           convert_names(scratch, tags, &item->tags, &item->tag_count);
}

bool convert_query(struct scratch *scratch, PyObject *object, tally_query *query)
{
    query->items = convert_array(scratch, object, convert_query_item, sizeof *query->items,
                                 &query->item_count);
    return query->items != NULL;
}

static bool convert_data(PyObject *object, tally_event *event)
{
    const char *data = NULL;
    if (PyBytes_Check(object)) {
        data = PyBytes_AsString(object);
        event->data_size = (size_t)PyBytes_Size(object);
        event->data_encoding = TALLY_BYTES;
    } else if (object != Py_None && !convert_text(object, &data, &event->data_size)) {
        return false;
    }
    event->data = data;
    return true;
}

static bool convert_event(struct scratch *scratch, PyObject *object, void *result)
{
    tally_event *event = result;
    PyObject *tags;
    PyObject *data;
    PyObject *metadata;
    return PyArg_ParseTuple(object, "O&OOO", convert_name, &event->type, &tags, &data, &metadata) &&
           convert_names(scratch, tags, &event->tags, &event->tag_count) &&
           convert_data(data, event) &&
           (metadata == Py_None || convert_text(metadata, &event->metadata, &event->metadata_size));
}

bool convert_events(struct scratch *scratch, PyObject *object, const tally_event **events,
                    size_t *count)
{
    *events = convert_array(scratch, object, convert_event, sizeof **events, count);
    return *events != NULL;
}

static bool convert_condition(struct scratch *scratch, PyObject *object,
                              const tally_condition **result)
{
    if (object == Py_None) {
        return true;
    }
    PyObject *query;
    tally_condition *condition = scratch_allocate(scratch, 1, sizeof *condition);
    *result = condition;
    return condition != NULL &&
           PyArg_ParseTuple(object, "OO&", &query, convert_unsigned, &condition->after) &&
           convert_query(scratch, query, &condition->query);
}

static bool convert_command(struct scratch *scratch, PyObject *object, void *result)
{
    tally_command *command = result;
    PyObject *events;
    PyObject *condition;
    return PyArg_ParseTuple(object, "OO", &events, &condition) &&
           convert_events(scratch, events, &command->events, &command->event_count) &&
           convert_condition(scratch, condition, &command->condition);
}

bool convert_commands(struct scratch *scratch, PyObject *object, const tally_command **commands,
                      size_t *count)
{
    *commands = convert_array(scratch, object, convert_command, sizeof **commands, count);
    return *commands != NULL;
}

bool convert_append_options(struct scratch *scratch, PyObject *object,
                            tally_append_options *options)
{
    PyObject *condition;
    *options = TALLY_APPEND_OPTIONS();
    return PyArg_ParseTuple(object, "O&OO&", convert_optional_name, &options->key, &condition,
                            convert_flag, &options->ignore_own_events) &&
           convert_condition(scratch, condition, &options->condition);
}

int convert_flag(PyObject *object, void *flag)
{
    int truth = PyObject_IsTrue(object);
    *(bool *)flag = truth > 0;
    return truth >= 0;
}

static PyObject *build_tags(const tally_event *event)
{
    PyObject *tags = PyTuple_New((Py_ssize_t)event->tag_count);
    for (size_t i = 0; tags != NULL && i < event->tag_count; i++) {
        PyObject *tag = PyUnicode_FromString(event->tags[i]);
        if (tag == NULL || PyTuple_SetItem(tags, (Py_ssize_t)i, tag) != 0) {
            Py_CLEAR(tags);
        }
    }
    return tags;
}

PyObject *build_event(const tally_event *event)
{
    if (event == NULL) {
        Py_RETURN_NONE;
    }
    return Py_BuildValue(event->data_encoding == TALLY_BYTES ? "sNy#s#KLN" : "sNs#s#KLN",
                         event->type, build_tags(event), event->data, (Py_ssize_t)event->data_size,
                         event->metadata, (Py_ssize_t)event->metadata_size,
                         (unsigned long long)event->position, (long long)event->time_us,
                         PyBool_FromLong(tally_event_erased(event)));
}

PyObject *build_receipt(const tally_receipt *receipt)
{
    return Py_BuildValue("KKN", (unsigned long long)receipt->first,
                         (unsigned long long)receipt->last, PyBool_FromLong(receipt->repeated));
}
