/* Between Python's values and the structs of tally.h. The library checks what they hold; these
 * refuse only what a C value cannot carry. A result lasts as long as its object and its scratch. */
#ifndef TALLY_PYTHON_CONVERT_H
#define TALLY_PYTHON_CONVERT_H

#include "scratch.h"

/* Converters for the O& of PyArg_ParseTuple. */
int convert_name(PyObject *object, void *name);          /* const char * */
int convert_optional_name(PyObject *object, void *name); /* the same, NULL for None */
int convert_unsigned(PyObject *object, void *number);    /* uint64_t */
int convert_signed(PyObject *object, void *number);      /* int64_t */
int convert_flag(PyObject *object, void *flag);          /* bool */

/* (key, min, max), each perhaps None, as tally_counter_options. */
int convert_counter_options(PyObject *object, void *options);

/* Converts each item of a tuple into zeroed memory. Returns the array, or raises. */
typedef bool convert_fn(struct scratch *scratch, PyObject *object, void *item);
void *convert_array(struct scratch *scratch, PyObject *tuple, convert_fn *convert, size_t item_size,
                    size_t *count);

bool convert_names(struct scratch *scratch, PyObject *object, const char *const **names,
                   size_t *count);
bool convert_query(struct scratch *scratch, PyObject *object, tally_query *query);
bool convert_events(struct scratch *scratch, PyObject *object, const tally_event **events,
                    size_t *count);
bool convert_commands(struct scratch *scratch, PyObject *object, const tally_command **commands,
                      size_t *count);
bool convert_append_options(struct scratch *scratch, PyObject *object,
                            tally_append_options *options);

/* The event as a tuple, or None for NULL. */
PyObject *build_event(const tally_event *event);
PyObject *build_receipt(const tally_receipt *receipt);

#endif
