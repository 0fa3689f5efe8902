/* The addon as lib/addon.js sees it, and all of its use of Node-API. Its one caller checks what
 * users pass, and knows which jobs and handles are alive.
 *
 * A Node-API call can fail when a worker thread is being terminated. Then there is nobody left to
 * tell, and the clean-up hook ends whatever is under way. */
#include <node_api.h>
#include <stdlib.h>

#include "operations.h"

#define MAX_ARGUMENTS 5

struct module {
    struct runtime *runtime;
    napi_threadsafe_function on_job; /* keeps the event loop alive while it is held */
    napi_threadsafe_function on_wake;
    bool held;

    /* Weak unless held. Jest loads the addon again for each test file, and a strong reference
     * would keep all that the file had loaded until the process ends. */
    napi_ref job_callback;
    napi_ref wake_callback;
};

struct arguments {
    napi_env env;
    struct module *module;
    napi_value values[MAX_ARGUMENTS];
};

/* ---- Values ---- */

static napi_value new_number(napi_env env, double number)
{
    napi_value value = NULL;
    napi_create_double(env, number, &value);
    return value;
}

static napi_value new_string(napi_env env, const char *text)
{
    napi_value value = NULL;
    napi_create_string_utf8(env, text, NAPI_AUTO_LENGTH, &value);
    return value;
}

static napi_value new_undefined(napi_env env)
{
    napi_value value = NULL;
    napi_get_undefined(env, &value);
    return value;
}

/* Gives undefined for NULL. */
static napi_value new_pointer(napi_env env, const void *pointer)
{
    napi_value value = new_undefined(env);
    if (pointer != NULL) {
        napi_create_external(env, (void *)pointer, NULL, NULL, &value);
    }
    return value;
}

static napi_value new_buffer(napi_env env, const struct buffer *buffer)
{
    napi_value value = NULL;
    napi_create_buffer_copy(env, buffer->size, buffer->size > 0 ? buffer->bytes : (const void *)"",
                            NULL, &value);
    return value;
}

/* Returns false once the runtime has stopped, when its jobs and handles may be gone. */
static bool take_arguments(napi_env env, napi_callback_info info, struct arguments *arguments)
{
    size_t count = MAX_ARGUMENTS;
    void *module = NULL;
    *arguments = (struct arguments){.env = env};
    napi_get_cb_info(env, info, &count, arguments->values, NULL, NULL);
    napi_get_instance_data(env, &module);
    arguments->module = module;
    return module != NULL && !runtime_is_stopped(arguments->module->runtime);
}

static uint64_t number_at(const struct arguments *arguments, size_t index)
{
    int64_t number = 0;
    napi_get_value_int64(arguments->env, arguments->values[index], &number);
    return (uint64_t)number;
}

static void *pointer_at(const struct arguments *arguments, size_t index)
{
    void *pointer = NULL;
    napi_get_value_external(arguments->env, arguments->values[index], &pointer);
    return pointer;
}

static struct slice bytes_at(const struct arguments *arguments, size_t index)
{
    void *bytes = NULL;
    size_t size = 0;
    napi_get_buffer_info(arguments->env, arguments->values[index], &bytes, &size);
    return (struct slice){bytes, size};
}

/* ---- From the runtime to JavaScript. `env` is NULL for what was queued at the end. ---- */

static struct module *module_of(napi_env env)
{
    void *module = NULL;
    napi_get_instance_data(env, &module);
    return module;
}

static void call_back(napi_env env, napi_ref reference, size_t count, const napi_value *values)
{
    napi_value callback = NULL;
    napi_get_reference_value(env, reference, &callback);
    if (callback == NULL) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (values[i] == NULL) {
            return;
        }
    }
    napi_call_function(env, new_undefined(env), callback, count, values, NULL);
}

/* A result that was cut short may belong to a write that was made. */
static tally_status final_status(const struct job *job)
{
    if (!job->output.failed || job->status == TALLY_NO_MEMORY) {
        return job->status;
    }
    return job->status == TALLY_OK ? TALLY_OUTCOME_UNKNOWN : TALLY_NO_MEMORY;
}

static void report_job(napi_env env, napi_value none, void *context, void *data)
{
    struct job *job = data;
    if (env == NULL) {
        return;
    }
    napi_ref callback = module_of(env)->job_callback;
    if (!job->finished) {
        napi_value question[] = {new_number(env, job->id), new_buffer(env, &job->output)};
        call_back(env, callback, COUNT_OF(question), question);
        return;
    }
    napi_value result[] = {
        new_number(env, job->id),
        new_buffer(env, &job->output),
        new_string(env, tally_status_name(final_status(job))),
        new_string(env, job->call.message),
        new_pointer(env, job->opened),
        new_number(env, (double)job->call.cost.requests),
        new_number(env, job->call.cost.read_units),
        new_number(env, job->call.cost.write_units),
        new_number(env, (double)job->call.attempts),
    };
    job_free(job);
    call_back(env, callback, COUNT_OF(result), result);
}

static void report_wake(napi_env env, napi_value none, void *context, void *data)
{
    if (env != NULL) {
        napi_value id = new_number(env, (double)(uintptr_t)data);
        call_back(env, module_of(env)->wake_callback, 1, &id);
    }
}

static void queue_job(void *context, struct job *job)
{
    const struct module *module = context;
    napi_call_threadsafe_function(module->on_job, job, napi_tsfn_nonblocking);
}

/* The id travels by value, because the subscription may be closed before it arrives. */
static void queue_wake(void *context, uint32_t id)
{
    const struct module *module = context;
    napi_call_threadsafe_function(module->on_wake, (void *)(uintptr_t)id, napi_tsfn_nonblocking);
}

/* ---- From JavaScript ---- */

static void end_module(void *context)
{
    struct module *module = context;
    runtime_free(module->runtime);
    napi_release_threadsafe_function(module->on_job, napi_tsfn_abort);
    napi_release_threadsafe_function(module->on_wake, napi_tsfn_abort);
    free(module);
}

/* By this method, tools that look for what keeps a process alive tell that an idle channel does
 * not.
 */
static napi_value has_ref(napi_env env, napi_callback_info info)
{
    struct arguments arguments;
    napi_value value = NULL;
    napi_get_boolean(env, take_arguments(env, info, &arguments) && arguments.module->held, &value);
    return value;
}

static bool new_channel(napi_env env, napi_threadsafe_function_call_js report,
                        napi_threadsafe_function *channel)
{
    const napi_property_descriptor method = {.utf8name = "hasRef", .method = has_ref};
    napi_value resource = NULL;
    return napi_create_object(env, &resource) == napi_ok &&
           napi_define_properties(env, resource, 1, &method) == napi_ok &&
           napi_create_threadsafe_function(env, NULL, resource, new_string(env, "tally"), 0, 1,
                                           NULL, NULL, NULL, report, channel) == napi_ok &&
           napi_unref_threadsafe_function(env, *channel) == napi_ok;
}

/* listen(onJob, onWake). Hooks run newest first, so ours stops the threads while the channels that
 * they use still stand. */
static napi_value listen(napi_env env, napi_callback_info info)
{
    struct arguments arguments;
    take_arguments(env, info, &arguments);
    struct module *module = calloc(1, sizeof *module);
    if (module != NULL &&
        napi_create_reference(env, arguments.values[0], 0, &module->job_callback) == napi_ok &&
        napi_create_reference(env, arguments.values[1], 0, &module->wake_callback) == napi_ok &&
        new_channel(env, report_job, &module->on_job) &&
        new_channel(env, report_wake, &module->on_wake)) {
        module->runtime = runtime_new(
            (struct notifier){.deliver = queue_job, .wake = queue_wake, .context = module});
    }
    if (module == NULL || module->runtime == NULL) {
        free(module);
        napi_throw_error(env, NULL, "tally-store: out of memory");
        return NULL;
    }
    napi_set_instance_data(env, module, NULL, NULL);
    napi_add_env_cleanup_hook(env, end_module, module);
    return NULL;
}

/* start(id, operation, handle, timeoutMs, request) gives the job, or undefined. */
static napi_value start(napi_env env, napi_callback_info info)
{
    struct arguments arguments;
    if (!take_arguments(env, info, &arguments)) {
        return NULL;
    }
    const struct operation *operation = pointer_at(&arguments, 1);
    return new_pointer(env, job_start(arguments.module->runtime, (uint32_t)number_at(&arguments, 0),
                                      operation->run, pointer_at(&arguments, 2),
                                      number_at(&arguments, 3), bytes_at(&arguments, 4)));
}

/* cancel(job) */
static napi_value cancel(napi_env env, napi_callback_info info)
{
    struct arguments arguments;
    if (take_arguments(env, info, &arguments)) {
        job_cancel(pointer_at(&arguments, 0));
    }
    return NULL;
}

/* answer(job, bytes) answers its question; without bytes it makes the library's callback fail. */
static napi_value answer(napi_env env, napi_callback_info info)
{
    struct arguments arguments;
    if (take_arguments(env, info, &arguments)) {
        bool given = false;
        napi_is_buffer(env, arguments.values[1], &given);
        job_answer(pointer_at(&arguments, 0), given ? TALLY_OK : TALLY_CANCELLED,
                   given ? bytes_at(&arguments, 1) : (struct slice){0});
    }
    return NULL;
}

/* hold(1) keeps the event loop alive, until hold(0). */
static napi_value hold(napi_env env, napi_callback_info info)
{
    struct arguments arguments;
    if (!take_arguments(env, info, &arguments)) {
        return NULL;
    }
    struct module *module = arguments.module;
    module->held = number_at(&arguments, 0) != 0;
    if (module->held) {
        napi_ref_threadsafe_function(env, module->on_job);
        napi_reference_ref(env, module->job_callback, NULL);
        napi_reference_ref(env, module->wake_callback, NULL);
    } else {
        napi_unref_threadsafe_function(env, module->on_job);
        napi_reference_unref(env, module->job_callback, NULL);
        napi_reference_unref(env, module->wake_callback, NULL);
    }
    return NULL;
}

/* stop(), for process.exit(), which runs no clean-up hook. */
static napi_value stop(napi_env env, napi_callback_info info)
{
    struct arguments arguments;
    if (take_arguments(env, info, &arguments)) {
        runtime_stop(arguments.module->runtime, true);
    }
    return NULL;
}

static napi_value new_operations(napi_env env)
{
    const struct operation *tables[] = {store_operations,    log_operations,    decision_operations,
                                        callback_operations, runner_operations, sql_operations};
    napi_value operations = NULL;
    napi_create_object(env, &operations);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct operation *entry = tables[i]; entry->name != NULL; entry++) {
            napi_set_named_property(env, operations, entry->name, new_pointer(env, entry));
        }
    }
    return operations;
}

/* The macro defines it without a prototype. */
NAPI_MODULE_EXPORT int32_t NODE_API_MODULE_GET_API_VERSION(void);

NAPI_MODULE_INIT()
{
    const napi_property_descriptor properties[] = {
        {.utf8name = "listen", .method = listen},
        {.utf8name = "start", .method = start},
        {.utf8name = "cancel", .method = cancel},
        {.utf8name = "answer", .method = answer},
        {.utf8name = "hold", .method = hold},
        {.utf8name = "stop", .method = stop},
        {.utf8name = "operations", .value = new_operations(env)},
        {.utf8name = "version", .value = new_string(env, tally_version())},
        {.utf8name = "defaultTimeoutMs", .value = new_number(env, TALLY_DEFAULT_TIMEOUT_MS)},
    };
    napi_define_properties(env, exports, COUNT_OF(properties), properties);
    return exports;
}
