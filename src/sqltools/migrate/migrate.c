/* tally_sql_migrate: finds and checks the files, and then takes the steps in order. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <tally/sql.h>

#include "base/text.h"
#include "core/store.h"
#include "engines/postgres/schema.h"
#include "sqltools/migrate/apply.h"
#include "sqltools/migrate/role.h"

#define LARGEST_FILE_MIB 64

struct deployment {
    tally_sql_migrate_options options;
    tally_sql_migrate_report report;
    struct sql_pool pool;
    struct dirent **entries;
    size_t entry_count;
    PGresult *recorded; /* the names in _migrations, or NULL if it is missing */
    int server_version;
    struct sql_migration *pending;
    size_t pending_count;
    struct arena arena;
};

/* Editors and archivers leave hidden files such as ._001.sql beside the real ones. */
static int is_migration(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && suffix != NULL && strcasecmp(suffix, ".sql") == 0;
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static tally_status list_files(struct deployment *deployment, struct call *call)
{
    const char *directory = deployment->options.directory;
    int count = directory == NULL
                    ? 0
                    : scandir(directory, &deployment->entries, is_migration, compare_names);
    if (count < 0) {
        return call_fail_errno(call, TALLY_INVALID, errno, "read the folder %s", directory);
    }
    deployment->entry_count = (size_t)count;
    deployment->pending =
        arena_array(&deployment->arena, deployment->entry_count + 1, sizeof *deployment->pending);
    return deployment->pending == NULL ? call_no_memory(call) : TALLY_OK;
}

static tally_status attempt_survey(struct sql_connection *connection, void *context)
{
    struct deployment *deployment = context;
    deployment->server_version = PQserverVersion(connection->pg) / 10000;
    tally_status status = sql_query(connection, "SELECT name FROM _migrations", NULL, 0, NULL);
    if (status == TALLY_OK) {
        deployment->recorded = sql_keep_result(connection);
    }
    return status == TALLY_NOT_READY ? TALLY_OK : status;
}

static bool is_recorded(const struct deployment *deployment, const char *name)
{
    for (int i = 0; i < PQntuples(deployment->recorded); i++) {
        if (strcmp(PQgetvalue(deployment->recorded, i, 0), name) == 0) {
            return true;
        }
    }
    return false;
}

static tally_status read_file(const char *path, struct buffer *text, struct call *call)
{
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return call_fail_errno(call, TALLY_INVALID, errno, "read %s", path);
    }
    if (!S_ISREG(facts.st_mode) || (size_t)facts.st_size > LARGEST_FILE_MIB * MIB) {
        return call_fail(call, TALLY_INVALID, "%s is not a file of %d MiB or less", path,
                         LARGEST_FILE_MIB);
    }
    if (buffer_extend(text, (size_t)facts.st_size + 1) == NULL) {
        return call_no_memory(call);
    }
    FILE *file = fopen(path, "rbe");
    text->size = file == NULL ? 0 : fread(text->bytes, 1, (size_t)facts.st_size, file);
    tally_status status = file == NULL || ferror(file)
                              ? call_fail_errno(call, TALLY_INVALID, errno, "read %s", path)
                              : TALLY_OK;
    if (file != NULL) {
        fclose(file);
    }
    return status;
}

static tally_status load(struct deployment *deployment, const char *name, struct call *call)
{
    const struct sql_config *config = &deployment->pool.server.config;
    const char *directory = deployment->options.directory;
    bool slash = directory[strlen(directory) - 1] == '/';
    struct sql_migration *migration = &deployment->pending[deployment->pending_count++];
    *migration = (struct sql_migration){
        .name = name,
        .path = arena_printf(&deployment->arena, "%s%s%s", directory, slash ? "" : "/", name),
        .script = {.dsql_rules = config->dsql_rules,
                   .aurora = config->aurora,
                   .server_version = deployment->server_version},
    };
    if (migration->path == NULL) {
        return call_no_memory(call);
    }
    if (text_printable_prefix(slice_of_text(name)) != strlen(name)) {
        return call_fail(call, TALLY_INVALID, "the name of %s is not printable UTF-8",
                         migration->path);
    }
    struct buffer text = {0};
    tally_status status = read_file(migration->path, &text, call);
    if (status == TALLY_OK) {
        status = sql_script_read(&migration->script, buffer_slice(&text), call);
        call_wrap(call, status, "%s, line %zu", migration->path, migration->script.bad_line);
    }
    buffer_free(&text);
    return status;
}

static tally_status check_files(struct deployment *deployment, struct call *call)
{
    tally_status status = sql_pool_run(&deployment->pool, attempt_survey, deployment, call);
    for (size_t i = 0; i < deployment->entry_count && status == TALLY_OK; i++) {
        const char *name = deployment->entries[i]->d_name;
        if (is_recorded(deployment, name)) {
            deployment->report.skipped++;
        } else {
            status = load(deployment, name, call);
        }
    }
    return status;
}

static tally_status apply_files(struct deployment *deployment, struct call *call)
{
    const tally_sql_migrate_options *options = &deployment->options;
    for (size_t i = 0; i < deployment->pending_count; i++) {
        struct sql_migration *migration = &deployment->pending[i];
        tally_status status = sql_migration_apply(&deployment->pool, migration, call);
        deployment->report.statements += migration->statements;
        if (status != TALLY_OK) {
            return status;
        }
        deployment->report.applied += migration->recorded;
        deployment->report.skipped += !migration->recorded;
        if (migration->recorded && options->applied != NULL) {
            options->applied(options->context, migration->name);
        }
    }
    return TALLY_OK;
}

static tally_status deploy(struct deployment *deployment, struct call *call)
{
    struct sql_pool *pool = &deployment->pool;
    struct sql_role role = {deployment->options.app_role, deployment->options.iam_arn};
    tally_status status = sql_role_check(&role, call);
    if (status != TALLY_OK || (status = list_files(deployment, call)) != TALLY_OK ||
        (status = check_files(deployment, call)) != TALLY_OK ||
        (status = sql_create_store(pool, call)) != TALLY_OK ||
        (status = sql_create_tables(pool, sql_migration_tables, call)) != TALLY_OK ||
        (status = apply_files(deployment, call)) != TALLY_OK) {
        return status;
    }
    return sql_role_provide(pool, &role, call);
}

static void free_deployment(struct deployment *deployment)
{
    for (size_t i = 0; i < deployment->pending_count; i++) {
        sql_script_free(&deployment->pending[i].script);
    }
    for (size_t i = 0; i < deployment->entry_count; i++) {
        free(deployment->entries[i]);
    }
    free(deployment->entries);
    PQclear(deployment->recorded);
    arena_free(&deployment->arena);
    sql_pool_close(&deployment->pool);
}

tally_status tally_sql_migrate(const char *url, const tally_sql_migrate_options *options,
                               tally_sql_migrate_report *report, tally_call *caller)
{
    struct call call;
    struct deployment deployment = {0};
    call_init(&call, &host_system, TALLY_DEFAULT_TIMEOUT_MS * MILLISECOND_US);
    tally_status status = store_adopt_caller(&call, caller);
    if (status == TALLY_OK) {
        status = store_take_sized("tally_sql_migrate_options", options, &deployment.options,
                                  sizeof deployment.options, &call);
    }
    if (status == TALLY_OK) {
        status = sql_pool_open(&deployment.pool, url == NULL ? "" : url, &call);
        deployment.pool.server.for_scripts = true;
        status = status == TALLY_OK ? deploy(&deployment, &call) : status;
        free_deployment(&deployment);
    }
    if (report != NULL) {
        *report = deployment.report;
    }
    return store_leave(&call, status, caller);
}
