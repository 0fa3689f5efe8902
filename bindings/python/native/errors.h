/* Raises the exceptions that tally._errors defines. */
#ifndef TALLY_PYTHON_ERRORS_H
#define TALLY_PYTHON_ERRORS_H

#include "cpython.h"

bool errors_init(void);

/* Raises the exception of tally._errors that has this name, and returns false. */
bool errors_raise(const char *name, const char *format, ...);

void errors_raise_status(tally_status status, const char *message, const tally_receipt *receipt);

/* One of the library's messages, which may have been cut inside a character, as a str. */
PyObject *errors_message(const char *message);

#endif
