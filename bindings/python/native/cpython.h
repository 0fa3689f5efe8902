/* Python's header, which must come before any of the system's, and then Tally's. */
#ifndef TALLY_PYTHON_CPYTHON_H
#define TALLY_PYTHON_CPYTHON_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <tally/tally.h>

#endif
