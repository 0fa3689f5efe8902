#include "sqltools/migrate/plan.h"

#include "sqltools/dsql_rules/tokens.h"
#include "sqltools/migrate/names.h"
#include "sqltools/migrate/statements.h"

static bool ends_with_path(const char *given, size_t size, const char *name)
{
    size_t length = strlen(name);
    return size >= length && strncmp(given + size - length, name, length) == 0 &&
           (size == length || given[size - length - 1] == '/');
}

/* How many migrations the baseline covers. It may be given with a path before it, and a migration
 * that has a folder of its own by that folder. */
static size_t count_baseline(const struct sql_plan *plan)
{
    if (plan->baseline == NULL) {
        return 0;
    }
    size_t size = strlen(plan->baseline);
    size -= size > 0 && plan->baseline[size - 1] == '/';
    for (size_t i = 0; i < plan->folder->migrations.count; i++) {
        const struct sql_migration *migration = &plan->folder->migrations.items[i];
        if (ends_with_path(plan->baseline, size, migration->name) ||
            ends_with_path(plan->baseline, size, migration->key)) {
            return i + 1;
        }
    }
    sql_refuse(plan->refusals, "the baseline %s is not one of the folder's migrations",
               plan->baseline);
    return 0;
}

static enum sql_action action_for_applied(const struct sql_plan *plan,
                                          const struct sql_migration *migration,
                                          const struct sql_record *record)
{
    if (record->has_checksum && record->checksum == migration->source.checksum) {
        return SQL_ACTION_SKIP;
    }
    if (migration->repeatable) {
        return SQL_ACTION_APPLY;
    }
    if (record->has_checksum) {
        sql_refuse(
            plan->refusals,
            "%s was edited after it was applied; put it back and write a new file, or accept "
            "the edit without running it with --baseline %s",
            migration->path, migration->name);
    } else if (migration->source.had_undo) {
        sql_refuse(plan->refusals,
                   "%s was recorded by a program that ran its down section too; delete its row "
                   "from _migrations to run it, or if its changes are there use --baseline %s",
                   migration->path, migration->name);
    }
    return SQL_ACTION_ADOPT;
}

static void choose_actions(const struct sql_plan *plan)
{
    size_t baseline_count = count_baseline(plan);
    for (size_t i = 0; i < plan->folder->migrations.count; i++) {
        struct sql_migration *migration = &plan->folder->migrations.items[i];
        struct sql_record *record = sql_history_find(plan->history, migration->name);
        bool applied = record != NULL && record->applied;
        if (i < baseline_count) {
            bool same =
                applied && record->has_checksum && record->checksum == migration->source.checksum;
            migration->action = same ? SQL_ACTION_SKIP : SQL_ACTION_BASELINE;
        } else {
            migration->action =
                applied ? action_for_applied(plan, migration, record) : SQL_ACTION_APPLY;
        }
        if (record != NULL) {
            record->in_folder = true;
        }
    }
}

/* A folder of which nothing is recorded may be one that its own tool has applied. */
static void check_histories(const struct sql_plan *plan)
{
    const struct sql_folder *folder = plan->folder;
    const struct sql_history *history = plan->history;
    bool recorded = false;
    bool known = plan->baseline != NULL;
    for (size_t i = 0; i < history->records.count; i++) {
        recorded |= history->records.items[i].applied;
        known |= history->records.items[i].in_folder;
    }
    if (folder->migrations.count == 0 && recorded && plan->refusals->count == 0) {
        sql_refuse(plan->refusals, "%s holds no migrations, though some have been applied",
                   folder->listing.root);
    }
    for (size_t i = 0; i < history->tables.count && !known && folder->migrations.count > 0; i++) {
        if (sql_word_in(slice_of_text(history->tables.items[i]),
                        sql_layouts[folder->layout].history)) {
            sql_refuse(plan->refusals,
                       "another tool has recorded migrations in %s; name the last file that it "
                       "applied with --baseline, or drop that table if it applied none",
                       history->tables.items[i]);
        }
    }
}

/* A file is known by its name, so a renamed one would run twice. */
static void check_renaming(const struct sql_plan *plan, const struct sql_record *gone)
{
    struct sql_name old = sql_name_read(&plan->folder->listing, gone->name);
    if (old.kind != SQL_NAME_MIGRATION || old.repeatable) {
        return;
    }
    for (size_t i = 0; i < plan->folder->migrations.count; i++) {
        const struct sql_migration *migration = &plan->folder->migrations.items[i];
        if (migration->action != SQL_ACTION_APPLY) {
            continue;
        }
        bool same_version = old.version.size > 0 &&
                            old.version.size == strlen(migration->version) &&
                            memcmp(old.version.bytes, migration->version, old.version.size) == 0;
        if ((gone->has_checksum && gone->checksum == migration->source.checksum) ||
            (same_version && sql_layouts[migration->layout].versioned) ||
            sql_compare_naturally(gone->name, migration->name) == 0) {
            sql_refuse(plan->refusals,
                       "%s seems to be the applied %s under a new name; if so use --baseline %s, "
                       "and if not delete the old name's row from _migrations",
                       migration->path, gone->name, migration->name);
        }
    }
}

static bool is_begun(const struct sql_plan *plan, const struct sql_migration *migration)
{
    const struct sql_record *record = sql_history_find(plan->history, migration->name);
    return record != NULL && record->begun;
}

/* `earlier` is the migration just before `migration`, and `newest` the last that is not to run. */
static void check_place(const struct sql_plan *plan, const struct sql_migration *migration,
                        const struct sql_migration *earlier, const struct sql_migration *newest)
{
    const struct sql_layout_rules *rules = &sql_layouts[migration->layout];
    bool pending = migration->action == SQL_ACTION_APPLY;
    if (earlier != NULL && earlier->layout == migration->layout && rules->versioned &&
        (pending || earlier->action == SQL_ACTION_APPLY) && migration->version[0] != '\0' &&
        sql_compare_versions(earlier->version, migration->version) == 0) {
        sql_refuse(plan->refusals, "%s and %s have the same version", earlier->path,
                   migration->name);
    }
    if (!pending) {
        return;
    }
    if (migration->fault != NULL) {
        sql_refuse(plan->refusals, "%s: %s", migration->path, migration->fault);
    } else if (migration->layout != plan->folder->layout) {
        sql_refuse(plan->refusals, "%s: the folder mixes two layouts, %s and %s", migration->path,
                   rules->name, sql_layouts[plan->folder->layout].name);
    } else if (rules->versioned && migration->version[0] == '\0' && !migration->repeatable) {
        sql_refuse(plan->refusals, "%s: its name does not start with a version", migration->path);
    } else if (rules->in_order_only && newest != NULL && migration < newest &&
               !is_begun(plan, migration)) {
        sql_refuse(plan->refusals,
                   "%s is new, but comes before the applied %s; give it a later version",
                   migration->path, newest->name);
    }
}

static void check_order(const struct sql_plan *plan)
{
    const struct sql_migration *migrations = plan->folder->migrations.items;
    const struct sql_migration *newest = NULL;
    size_t count = plan->folder->migrations.count;
    for (size_t i = 0; i < count; i++) {
        if (migrations[i].action != SQL_ACTION_APPLY && !migrations[i].repeatable) {
            newest = &migrations[i];
        }
    }
    const struct sql_migration *pending = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct sql_migration *migration = &migrations[i];
        check_place(plan, migration, i == 0 ? NULL : migration - 1, newest);
        if (migration->action != SQL_ACTION_APPLY) {
            continue;
        }
        if (pending != NULL && pending->layout == migration->layout &&
            sql_layouts[migration->layout].order == SQL_ORDER_NAME &&
            sql_compare_naturally(pending->key, migration->key) > 0) {
            sql_refuse(plan->refusals,
                       "%s is before %s by name and after it by number; pad the numbers with zeros",
                       pending->path, migration->name);
        }
        pending = migration;
    }
}

static tally_status read_pending(const struct sql_plan *plan, struct sql_migration *migration,
                                 struct call *call)
{
    size_t refused = plan->refusals->count;
    tally_status status =
        sql_statements_read(migration, plan->config, plan->history, plan->refusals, call);
    const struct sql_record *record = sql_history_find(plan->history, migration->name);
    if (status != TALLY_OK || plan->refusals->count > refused || record == NULL || !record->begun) {
        return status;
    }
    size_t done = (size_t)record->done;
    if (done > migration->script.count && migration->source.had_undo) {
        sql_refuse(
            plan->refusals,
            "%s: an earlier run went on into its down section; undo the rest, and delete the "
            "file's row from _migrations_progress",
            migration->path);
    } else if (done > migration->script.count ||
               sql_history_digest(&migration->script, 0, 0, done) != record->digest) {
        sql_refuse(
            plan->refusals,
            "%s: the first %zu of its statements are applied, and have since been changed; "
            "put them back, or undo them and delete the file's row from _migrations_progress",
            migration->path, done);
    }
    return TALLY_OK;
}

tally_status sql_plan_make(const struct sql_plan *plan, struct call *call)
{
    choose_actions(plan);
    check_histories(plan);
    check_order(plan);
    for (size_t i = 0; i < plan->history->records.count; i++) {
        const struct sql_record *record = &plan->history->records.items[i];
        if (record->applied && !record->in_folder) {
            check_renaming(plan, record);
        }
    }
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < plan->folder->migrations.count && status == TALLY_OK; i++) {
        struct sql_migration *migration = &plan->folder->migrations.items[i];
        if (migration->action == SQL_ACTION_APPLY && migration->fault == NULL) {
            status = read_pending(plan, migration, call);
        }
    }
    return status;
}
