/* tally._native: the public C interface, one Python function for each of its calls.
 *
 * The package above it gives these their Python shape. What must be in C is here: running without
 * the GIL, and handles that stay safe whatever threads, signals and forks do to them. Arguments are
 * tuples, strings and bytes, which cannot change while the GIL is released. _native.pyi lists their
 * layouts.
 *
 * Includes run one way: the files of these tables, call, thread, then convert, handle and offload,
 * then errors and scratch. */
#ifndef TALLY_PYTHON_FUNCTIONS_H
#define TALLY_PYTHON_FUNCTIONS_H

#include "call.h"

extern PyMethodDef store_functions[];
extern PyMethodDef append_functions[];
extern PyMethodDef read_functions[];
extern PyMethodDef register_functions[];
extern PyMethodDef decision_functions[];
extern PyMethodDef runner_functions[];
extern PyMethodDef sql_functions[]; /* empty without the SQL engine */

#endif
