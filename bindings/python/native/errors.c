#include "errors.h"

static PyObject *errors;

bool errors_init(void)
{
    errors = PyImport_ImportModule("tally._errors");
    return errors != NULL;
}

/* Takes the reference to `error`, which is NULL if making it raised. */
static void raise_instance(PyObject *error)
{
    if (error != NULL) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
}

bool errors_raise(const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    raise_instance(PyObject_CallMethod(errors, name, "(N)", message));
    return false;
}

PyObject *errors_message(const char *message)
{
    return PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace");
}

void errors_raise_status(tally_status status, const char *message, const tally_receipt *receipt)
{
    PyObject *text = errors_message(message);
    raise_instance(PyObject_CallMethod(errors, "from_status", "sNKK", tally_status_name(status),
                                       text, (unsigned long long)receipt->conflict_command,
                                       (unsigned long long)receipt->conflict_position));
}
