/* The life of a handle.
 *
 * 1. A pointer is freed only when it has no users, and a store's only after its dependants'.
 * 2. A close never waits. The calls in progress see `closed`, and the last to leave frees.
 * 3. In the child of a fork an inherited pointer is neither used nor freed: its locks, sockets and
 *    threads are the parent's. */
#include "handle.h"

#include <pthread.h>
#include <unistd.h>

#include "errors.h"

/* An abort cannot be interrupted, so it soon gives up on a silent server. Its lease then ends it.
 */
#define ABORT_TIMEOUT_MS 2000

static const char *const kind_names[] = {
    [STORE] = "store",
    [CURSOR] = "read",
    [TRANSACTION] = "transaction",
    [SUBSCRIPTION] = "subscription",
};

static PyTypeObject *handle_type;
static unsigned long forks;
static LIST_HEAD(, handle) stores;

static void count_fork(void)
{
    forks++;
}

bool handle_is_inherited(const struct handle *handle)
{
    return handle->forks != forks;
}

bool handle_is_closed(const struct handle *handle)
{
    return handle->closed || handle->store->closed;
}

static void close_pointer(enum kind kind, void *pointer, tally_call *call)
{
    switch (kind) {
    case STORE:
        tally_close(pointer);
        break;
    case CURSOR:
        tally_cursor_close(pointer);
        break;
    case TRANSACTION:
        tally_txn_close(pointer, call);
        break;
    case SUBSCRIPTION:
        tally_subscription_close(pointer);
        break;
    }
}

void handle_wake(void *context)
{
    struct handle *handle = context;
    handle->woken = true;
    ssize_t written = write(handle->pipe, "", 1);
    (void)written; /* a full pipe wakes its reader too */
}

static void add_cost(tally_cost *sum, const tally_cost *cost)
{
    sum->requests += cost->requests;
    sum->read_units += cost->read_units;
    sum->write_units += cost->write_units;
}

void handle_charge(struct handle *handle, const tally_cost *cost)
{
    add_cost(&handle->cost, cost);
    if (handle->store != handle) {
        add_cost(&handle->store->cost, cost);
    }
}

/* Once the GIL is released another thread may drop a dependant, which the library may still wake
 * until its pointer is closed. So this holds a reference, unless it is being destroyed. */
static void free_pointer(struct handle *handle)
{
    struct handle *store = handle->store;
    enum kind kind = handle->kind;
    void *pointer = handle->pointer;
    handle->pointer = NULL;
    handle->previous->next = handle->next;
    handle->next->previous = handle->previous;
    handle->previous = handle->next = handle;

    tally_call call = TALLY_CALL(.timeout_ms = ABORT_TIMEOUT_MS);
    bool is_held = Py_REFCNT(&handle->base) > 0;
    if (is_held) {
        Py_INCREF(&handle->base);
    }
    store->users++;
    PyThreadState *thread = PyEval_SaveThread();
    close_pointer(kind, pointer, &call);
    PyEval_RestoreThread(thread);
    store->users--;
    handle_charge(handle, &call.cost);
    if (is_held) {
        Py_DECREF(&handle->base);
    }
}

/* Frees whatever is closed and no longer in use. */
static void free_unused(struct handle *handle)
{
    struct handle *store = handle->store;
    if (handle_is_inherited(handle)) {
        return;
    }
    if (handle != store && handle->closed && handle->users == 0) {
        free_pointer(handle);
    }
    while (store->closed && store->users == 0 && store->pointer != NULL) {
        free_pointer(store->next); /* the store itself, when it is alone in the ring */
    }
}

struct handle *handle_new(enum kind kind, struct handle *store)
{
    struct handle *handle = (struct handle *)PyType_GenericAlloc(handle_type, 0);
    if (handle == NULL) {
        return NULL;
    }
    handle->kind = kind;
    handle->forks = forks;
    handle->store = handle->previous = handle->next = handle;
    if (store != NULL) {
        Py_INCREF(&store->base);
        handle->store = handle->previous = store;
        handle->next = store->next;
        handle->next->previous = store->next = handle;
    } else {
        LIST_INSERT_HEAD(&stores, handle, among_stores);
    }
    return handle;
}

bool handle_check_open(const struct handle *handle)
{
    if (handle_is_inherited(handle)) {
        return errors_raise("ForkedError",
                            "this %s was opened before the process forked; open the store again",
                            kind_names[handle->kind]);
    }
    if (handle->store->closed_by_exit) {
        PyErr_SetNone(PyExc_SystemExit); /* the one exception that ends a thread quietly */
        return false;
    }
    if (handle_is_closed(handle)) {
        return errors_raise("ClosedError", "the %s is closed",
                            kind_names[handle->store->closed ? STORE : handle->kind]);
    }
    return true;
}

struct handle *handle_check(PyObject *object, enum kind kind)
{
    struct handle *handle = (struct handle *)object;
    if (Py_TYPE(object) != handle_type || handle->kind != kind) {
        PyErr_Format(PyExc_TypeError, "expected the handle of a %s", kind_names[kind]);
        return NULL;
    }
    if (!handle_check_open(handle)) {
        return NULL;
    }
    if (kind != STORE && handle->users > 0) {
        errors_raise("InvalidError", "the %s is in use by another call", kind_names[kind]);
        return NULL;
    }
    return handle;
}

void handle_hold(struct handle *handle)
{
    handle->users++;
    handle->store->users++;
}

void handle_release(struct handle *handle)
{
    handle->users--;
    handle->store->users--;
    free_unused(handle);
}

static PyObject *close_handle(PyObject *self, PyObject *unused)
{
    struct handle *handle = (struct handle *)self;
    handle->closed = true;
    if (handle->has_pipe && !handle_is_inherited(handle)) {
        handle_wake(handle);
    }
    free_unused(handle);
    Py_RETURN_NONE;
}

static PyObject *close_at_exit(PyObject *self, PyObject *unused)
{
    ((struct handle *)self)->closed_by_exit = true;
    return close_handle(self, unused);
}

static PyObject *list_stores(PyObject *module, PyObject *unused)
{
    PyObject *list = PyList_New(0);
    for (struct handle *store = LIST_FIRST(&stores); store != NULL && list != NULL;
         store = LIST_NEXT(store, among_stores)) {
        if (!handle_is_inherited(store) && PyList_Append(list, &store->base) != 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

static void destroy(PyObject *self)
{
    struct handle *handle = (struct handle *)self;
    if (handle->store == handle) {
        LIST_REMOVE(handle, among_stores);
    }
    handle->closed = true;
    free_unused(handle);
    if (handle->store != handle) {
        Py_DECREF(&handle->store->base);
    }
    PyObject_Free(self);
    Py_DECREF((PyObject *)handle_type);
}

static PyObject *get_closed(PyObject *self, void *unused)
{
    struct handle *handle = (struct handle *)self;
    return PyBool_FromLong(handle_is_closed(handle) || handle_is_inherited(handle));
}

static PyObject *get_woken(PyObject *self, void *unused)
{
    return ((struct handle *)self)->woken ? Py_NewRef(Py_True) : get_closed(self, unused);
}

static PyObject *get_in_use(PyObject *self, void *unused)
{
    return PyBool_FromLong(((struct handle *)self)->users > 0);
}

static PyObject *get_caught_up(PyObject *self, void *unused)
{
    return PyBool_FromLong(((struct handle *)self)->caught_up);
}

static PyObject *get_position(PyObject *self, void *unused)
{
    return PyLong_FromUnsignedLongLong(((struct handle *)self)->position);
}

static PyObject *get_cost(PyObject *self, void *unused)
{
    const tally_cost *cost = &((struct handle *)self)->cost;
    return Py_BuildValue("Kdd", (unsigned long long)cost->requests, cost->read_units,
                         cost->write_units);
}

bool handle_init(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"close", close_handle, METH_NOARGS}, {"close_at_exit", close_at_exit, METH_NOARGS}, {0}};
    static PyMethodDef functions[] = {{"stores", list_stores, METH_NOARGS}, {0}};
    static PyGetSetDef properties[] = {{"closed", get_closed},
                                       {"in_use", get_in_use},
                                       {"caught_up", get_caught_up},
                                       {"position", get_position},
                                       {"cost", get_cost},
                                       {"woken", get_woken},
                                       {0}};
    static PyType_Slot slots[] = {{Py_tp_dealloc, __extension__(void *) destroy},
                                  {Py_tp_methods, methods},
                                  {Py_tp_getset, properties},
                                  {0}};
    static PyType_Spec spec = {
        .name = "tally._native.Handle",
        .basicsize = sizeof(struct handle),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = slots,
    };
    if (pthread_atfork(NULL, NULL, count_fork) != 0) {
        PyErr_NoMemory();
        return false;
    }
    handle_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return handle_type != NULL && PyModule_AddType(module, handle_type) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
