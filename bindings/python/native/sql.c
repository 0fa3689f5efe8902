/* Users' SQL transactions, and migrations. */
#include "functions.h"

#ifdef TALLY_WITH_SQL

#include <pthread.h>
#include <tally/sql.h>

#include "errors.h"

#define CAPSULE_NAME "tally._native.SqlTransaction"

/* Adds `state` to the exception that is being raised. */
static void attach_state(const char *state)
{
    PyObject *type;
    PyObject *error;
    PyObject *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *text = state[0] == '\0' ? NULL : PyUnicode_FromString(state);
    if (text != NULL) {
        PyObject_SetAttrString(error, "sqlstate", text);
        Py_DECREF(text);
    }
    PyErr_Restore(type, error, traceback);
}

/* ---- Steps. Python calls them from inside the library's callback. ---- */

/* Python's `txn` is a capsule whose context is this, or NULL once the attempt has ended. */
struct attempt {
    struct call *call;
    tally_sql_txn *txn;
    pthread_t thread;
    bool in_step; /* a signal handler may run during one */
    bool commits;
    tally_status status; /* of the latest step */
};

static int convert_attempt(PyObject *capsule, void *result)
{
    if (PyCapsule_GetPointer(capsule, CAPSULE_NAME) == NULL) {
        return false;
    }
    struct attempt *attempt = *(struct attempt **)result = PyCapsule_GetContext(capsule);
    if (attempt == NULL) {
        return errors_raise("ClosedError", "the transaction has ended");
    }
    if (!handle_check_open(attempt->call->handle)) {
        return false;
    }
    return (pthread_equal(attempt->thread, pthread_self()) && !attempt->in_step) ||
           errors_raise("InvalidError",
                        "the transaction serves one call at a time, on the thread that began it");
}

/* CALL_RUN inside a callback of the same call, whose own escape and status must last. */
#define STEP_RUN(attempt, expression)                                                              \
    do {                                                                                           \
        struct call *call = (attempt)->call;                                                       \
        jmp_buf outer;                                                                             \
        memcpy(outer, call->escape, sizeof outer);                                                 \
        (attempt)->in_step = true;                                                                 \
        CALL_RUN(call, expression);                                                                \
        (attempt)->in_step = false;                                                                \
        (attempt)->status = call->status;                                                          \
        call->status = TALLY_OK;                                                                   \
        memcpy(call->escape, outer, sizeof outer);                                                 \
    } while (0)

/* Raises unless the step succeeded. */
static bool check_step(const struct attempt *attempt)
{
    if (attempt->status == TALLY_OK) {
        return true;
    }
    if (handle_check_open(attempt->call->handle)) {
        errors_raise_status(attempt->status, tally_sql_message(attempt->txn), &(tally_receipt){0});
        attach_state(tally_sql_state(attempt->txn));
    }
    return false;
}

/* Takes the reference to `item`. If that is NULL, drops the list. */
static void set_item(PyObject **list, size_t index, PyObject *item)
{
    if (item == NULL || PyList_SetItem(*list, (Py_ssize_t)index, item) != 0) {
        Py_CLEAR(*list);
    }
}

static PyObject *build_row(const char *const *values, size_t count)
{
    PyObject *row = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; row != NULL && i < count; i++) {
        set_item(&row, i, Py_BuildValue("z", values[i]));
    }
    return row;
}

static PyObject *build_rows(const tally_sql_txn *txn, const tally_sql_result *result)
{
    size_t width = result->column_count;
    PyObject *columns = PyList_New((Py_ssize_t)width);
    for (size_t i = 0; columns != NULL && i < width; i++) {
        set_item(&columns, i,
                 Py_BuildValue("sI", result->columns[i], tally_sql_column_type(txn, i)));
    }
    PyObject *rows = columns == NULL ? NULL : PyList_New((Py_ssize_t)result->row_count);
    for (size_t i = 0; rows != NULL && i < result->row_count; i++) {
        set_item(&rows, i, build_row(result->values + i * width, width));
    }
    return Py_BuildValue("NNK", columns, rows, (unsigned long long)result->rows_changed);
}

static bool convert_value(struct scratch *scratch, PyObject *object, void *text)
{
    return convert_optional_name(object, text);
}

static PyObject *execute(PyObject *module, PyObject *arguments)
{
    struct attempt *attempt;
    const char *statement;
    PyObject *tuple;
    if (!PyArg_ParseTuple(arguments, "O&O&O", convert_attempt, &attempt, convert_name, &statement,
                          &tuple)) {
        return NULL;
    }
    struct scratch scratch = {0};
    size_t count;
    const char *const *values =
        convert_array(&scratch, tuple, convert_value, sizeof *values, &count);
    if (values == NULL) {
        scratch_free(&scratch);
        return NULL;
    }
    tally_sql_result result = {0};
    STEP_RUN(attempt, tally_sql_execute(attempt->txn, statement, values, count, &result));
    scratch_free(&scratch);
    return check_step(attempt) ? build_rows(attempt->txn, &result) : NULL;
}

static PyObject *counter_add(PyObject *module, PyObject *arguments)
{
    struct attempt *attempt;
    const char *name;
    int64_t value;
    tally_counter_options options;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", convert_attempt, &attempt, convert_name, &name,
                          convert_signed, &value, convert_counter_options, &options)) {
        return NULL;
    }
    STEP_RUN(attempt, tally_sql_counter_add(attempt->txn, name, value, &options, &value));
    return check_step(attempt) ? PyLong_FromLongLong(value) : NULL;
}

static PyObject *counter_current(PyObject *module, PyObject *arguments)
{
    struct attempt *attempt;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&O&", convert_attempt, &attempt, convert_name, &name)) {
        return NULL;
    }
    int64_t value = 0;
    STEP_RUN(attempt, tally_sql_counter_current(attempt->txn, name, &value));
    return check_step(attempt) ? PyLong_FromLongLong(value) : NULL;
}

static PyObject *counter_delete(PyObject *module, PyObject *arguments)
{
    struct attempt *attempt;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&O&", convert_attempt, &attempt, convert_name, &name)) {
        return NULL;
    }
    STEP_RUN(attempt, tally_sql_counter_delete(attempt->txn, name));
    return check_step(attempt) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *counter_list(PyObject *module, PyObject *arguments)
{
    struct attempt *attempt;
    const char *prefix;
    if (!PyArg_ParseTuple(arguments, "O&O&", convert_attempt, &attempt, convert_name, &prefix)) {
        return NULL;
    }
    tally_sql_result result = {0};
    STEP_RUN(attempt, tally_sql_counter_list(attempt->txn, prefix, &result));
    return check_step(attempt) ? build_rows(attempt->txn, &result) : NULL;
}

/* ---- Transactions ---- */

static PyObject *call_work(struct call *call, void *arguments)
{
    struct attempt *attempt = arguments;
    PyObject *capsule = PyCapsule_New(attempt, CAPSULE_NAME, NULL);
    if (capsule == NULL) {
        return NULL;
    }
    PyCapsule_SetContext(capsule, attempt);
    PyObject *verdict = PyObject_CallFunctionObjArgs(call->callback, capsule, NULL);
    attempt->commits = verdict == Py_True;
    PyCapsule_SetContext(capsule, NULL);
    Py_DECREF(capsule);
    return verdict;
}

static tally_status work(void *call, tally_sql_txn *txn)
{
    struct attempt attempt = {.call = call, .txn = txn, .thread = pthread_self()};
    if (!call_is_over(call)) {
        call_python(call, call_work, &attempt);
    }
    if (call_is_over(call)) {
        return TALLY_CANCELLED;
    }
    return attempt.commits ? TALLY_OK : TALLY_DECLINED;
}

/* Unlike other writes it stays on the calling thread, where its steps must run. It shares no
 * commit, so a signal handler's write cannot queue behind it. */
static PyObject *transact(PyObject *module, PyObject *arguments)
{
    struct call call;
    char state[sizeof "40001"] = "";
    tally_sql_options options = TALLY_SQL_OPTIONS(.state = &state);
    if (!call_begin(&call, arguments, STORE, "OO&O&", &call.callback, convert_flag, &options.retry,
                    convert_unsigned, &options.max_attempts)) {
        return NULL;
    }
    CALL_RUN(&call, tally_sql_transact(call.handle->pointer, work, &call, &options, &call.tally));
    if (call_end(&call)) {
        Py_RETURN_NONE;
    }
    if (!call.raised) {
        attach_state(state);
    }
    return NULL;
}

static PyObject *simulate_conflict(PyObject *module, PyObject *arguments)
{
    struct call call;
    if (!call_begin(&call, arguments, STORE, "")) {
        return NULL;
    }
    CALL_RUN(&call, tally_sql_simulate_conflict(call.handle->pointer, &call.tally));
    return call_end_with(&call, Py_NewRef(Py_None));
}

/* ---- Migrations ---- */

struct migration {
    struct call call;
    PyObject *applied;
    PyObject *refused;
};

struct line {
    PyObject *function;
    const char *text;
};

static PyObject *call_with_text(struct call *call, void *arguments)
{
    const struct line *line = arguments;
    return PyObject_CallFunction(line->function, "N", errors_message(line->text));
}

static void report_applied(void *context, const char *file_name)
{
    struct migration *migration = context;
    call_python(&migration->call, call_with_text, &(struct line){migration->applied, file_name});
}

static void report_refused(void *context, const char *cause)
{
    struct migration *migration = context;
    call_python(&migration->call, call_with_text, &(struct line){migration->refused, cause});
}

static int convert_optional_path(PyObject *bytes, void *path)
{
    *(char **)path = NULL;
    return bytes == Py_None || PyBytes_AsStringAndSize(bytes, path, NULL) == 0;
}

/* Its handle has no store. It lets the program's exit cancel the call. */
static PyObject *migrate(PyObject *module, PyObject *arguments)
{
    struct migration migration;
    struct call *call = &migration.call;
    const char *url;
    tally_sql_migrate_options options =
        TALLY_SQL_MIGRATE_OPTIONS(.applied = report_applied, .refused = report_refused,
                                  .context = &migration);
    if (!call_begin(call, arguments, STORE, "sO&O&O&O&O&OO", &url, convert_optional_path,
                    &options.directory, convert_optional_name, &options.app_role,
                    convert_optional_name, &options.iam_arn, convert_optional_name,
                    &options.baseline, convert_flag, &options.dry_run, &migration.applied,
                    &migration.refused)) {
        return NULL;
    }
    tally_sql_migrate_report report = {0};
    CALL_RUN(call, tally_sql_migrate(url, &options, &report, &call->tally));
    return call_end(call) ? Py_BuildValue("KK", (unsigned long long)report.skipped,
                                          (unsigned long long)report.statements)
                          : NULL;
}

#endif

PyMethodDef sql_functions[] = {
#ifdef TALLY_WITH_SQL
    {"sql_transact", transact, METH_VARARGS},
    {"sql_execute", execute, METH_VARARGS},
    {"sql_counter_add", counter_add, METH_VARARGS},
    {"sql_counter_current", counter_current, METH_VARARGS},
    {"sql_counter_delete", counter_delete, METH_VARARGS},
    {"sql_counter_list", counter_list, METH_VARARGS},
    {"sql_simulate_conflict", simulate_conflict, METH_VARARGS},
    {"sql_migrate", migrate, METH_VARARGS},
#endif
    {0},
};
