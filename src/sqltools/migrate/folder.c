#include "sqltools/migrate/folder.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "sqltools/migrate/names.h"

#define JOURNAL "meta/_journal.json"

/* Reads the tool's file of options for a migration, if there is one, and leaves out its spacing and
 * comments. */
static tally_status read_options(struct sql_listing *listing, const char *name, struct buffer *text,
                                 struct call *call)
{
    if (name != NULL && !sql_listing_has(listing, name)) {
        return TALLY_OK;
    }
    const char *path = name == NULL ? NULL : sql_listing_path(listing, name);
    tally_status status = path == NULL ? call_no_memory(call) : sql_read_text(path, text, call);
    char *out = (char *)text->bytes;
    for (const char *at = out; status == TALLY_OK && *at != '\0';) {
        if (*at != '#' && !isspace((unsigned char)*at)) {
            *out++ = *at;
        }
        at += *at == '#' ? strcspn(at, "\n") : 1;
    }
    text->size = (size_t)(out - (char *)text->bytes);
    return status;
}

static tally_status apply_options(struct sql_listing *listing, struct sql_migration *migration,
                                  struct call *call)
{
    bool flyway = migration->layout == SQL_LAYOUT_FLYWAY;
    if (!flyway && migration->layout != SQL_LAYOUT_DIESEL) {
        return TALLY_OK;
    }
    if (flyway && strstr((const char *)migration->source.text.bytes, "${") != NULL &&
        migration->fault == NULL) {
        migration->fault = "it has a placeholder, ${...}, which only Flyway can fill in";
    }
    struct buffer text = {0};
    tally_status status =
        read_options(listing,
                     flyway ? arena_printf(&listing->arena, "%s.conf", migration->name)
                            : arena_printf(&listing->arena, "%s/metadata.toml", migration->key),
                     &text, call);
    const char *options = status == TALLY_OK && text.size > 0 ? buffer_text(&text) : "";
    if (options == NULL) {
        status = call_no_memory(call);
    } else if (strstr(options, "shouldExecute=") != NULL) {
        migration->fault = "its .conf file has shouldExecute, which only Flyway can evaluate";
    } else {
        migration->source.autocommit |= strstr(options, "executeInTransaction=false") != NULL ||
                                        strstr(options, "run_in_transaction=false") != NULL;
    }
    buffer_free(&text);
    return status;
}

static tally_status add_migration(struct sql_folder *folder, const char *name,
                                  const struct sql_name *read, struct call *call)
{
    struct sql_listing *listing = &folder->listing;
    vector_push(&folder->migrations,
                (struct sql_migration){
                    .name = name,
                    .path = sql_listing_path(listing, name),
                    .key = arena_text(&listing->arena, read->key.bytes, read->key.size),
                    .version = arena_text(&listing->arena, read->version.bytes, read->version.size),
                    .layout = read->layout,
                    .repeatable = read->repeatable,
                    .fault = read->fault});
    if (folder->migrations.failed) {
        return call_no_memory(call);
    }
    struct sql_migration *migration = &folder->migrations.items[folder->migrations.count - 1];
    if (migration->path == NULL || migration->key == NULL || migration->version == NULL) {
        return call_no_memory(call);
    }
    if (text_printable_prefix(slice_of_text(name)) != strlen(name)) {
        return call_fail(call, TALLY_INVALID, "the name of %s is not printable UTF-8",
                         migration->path);
    }
    tally_status status = sql_read_text(migration->path, &migration->source.text, call);
    if (status != TALLY_OK) {
        return status;
    }
    sql_source_reduce(&migration->source);
    if (migration->layout == SQL_LAYOUT_PLAIN) {
        migration->layout = migration->source.layout;
    }
    return apply_options(listing, migration, call);
}

/* Only Flyway looks for its files in the folders below. Beside another tool's, they are such as an
 * archive. */
static tally_status add_migrations(struct sql_folder *folder, struct call *call)
{
    const struct sql_listing *listing = &folder->listing;
    bool other_tool = false;
    for (size_t i = 0; i < listing->names.count; i++) {
        struct sql_name read = sql_name_read(listing, listing->names.items[i]);
        other_tool |= read.kind == SQL_NAME_MIGRATION && read.layout != SQL_LAYOUT_FLYWAY;
    }
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < listing->names.count && status == TALLY_OK; i++) {
        const char *name = listing->names.items[i];
        struct sql_name read = sql_name_read(listing, name);
        if (read.kind == SQL_NAME_MIGRATION && other_tool && read.layout == SQL_LAYOUT_FLYWAY &&
            strchr(name, '/') != NULL) {
            continue;
        }
        if (read.kind == SQL_NAME_MIGRATION) {
            status = add_migration(folder, name, &read, call);
        }
    }
    return status;
}

static int compare_with_name(const void *name, const void *migration)
{
    return strcmp(name, ((const struct sql_migration *)migration)->name);
}

/* The migrations are still in the order of their names. */
static tally_status number_by_journal(struct sql_folder *folder, const struct sql_node *journal,
                                      const char *path, struct sql_refusals *refusals,
                                      struct call *call)
{
    size_t index = 0;
    for (const struct sql_node *entry = journal->first; entry != NULL; entry = entry->next) {
        if (!sql_node_is(entry, "entries")) {
            continue;
        }
        const char *name =
            arena_printf(&folder->listing.arena, "%s.sql", sql_node_value(entry, "tag"));
        if (name == NULL) {
            return call_no_memory(call);
        }
        struct sql_migration *migration =
            folder->migrations.count == 0
                ? NULL
                : bsearch(name, folder->migrations.items, folder->migrations.count,
                          sizeof *migration, compare_with_name);
        if (migration == NULL || migration->journal_index != 0) {
            sql_refuse(refusals, "%s names %s%s", path, name,
                       migration == NULL ? ", which is missing" : " twice");
        } else {
            migration->journal_index = ++index;
            migration->layout = SQL_LAYOUT_DRIZZLE;
            migration->fault = NULL;
        }
    }
    for (size_t i = 0; i < folder->migrations.count; i++) {
        if (folder->migrations.items[i].journal_index == 0) {
            folder->migrations.items[i].fault =
                "Drizzle's journal does not name it; drizzle-kit generate --custom adds an entry";
        }
    }
    return TALLY_OK;
}

static tally_status follow_journal(struct sql_folder *folder, struct sql_refusals *refusals,
                                   struct call *call)
{
    const char *path = sql_listing_path(&folder->listing, JOURNAL);
    const struct sql_node *journal = NULL;
    struct buffer text = {0};
    tally_status status = path == NULL ? call_no_memory(call) : sql_read_text(path, &text, call);
    if (status == TALLY_OK) {
        status = sql_tree_of_json(buffer_slice(&text), &folder->listing.arena, &journal, call);
        call_wrap(call, status, "%s", path);
    }
    buffer_free(&text);
    if (status != TALLY_OK) {
        return status;
    }
    if (journal == NULL || !sql_node_has(journal, "dialect", "postgresql pg")) {
        return call_fail(call, TALLY_INVALID, "%s is not a journal for PostgreSQL", path);
    }
    return number_by_journal(folder, journal, path, refusals, call);
}

static int compare_migrations(const void *left, const void *right)
{
    const struct sql_migration *a = left;
    const struct sql_migration *b = right;
    int order = a->repeatable - b->repeatable;
    order = order != 0 ? order : (int)a->layout - (int)b->layout;
    if (order == 0 && sql_layouts[a->layout].order == SQL_ORDER_JOURNAL) {
        order = (a->journal_index > b->journal_index) - (a->journal_index < b->journal_index);
    } else if (order == 0 && sql_layouts[a->layout].order == SQL_ORDER_VERSION) {
        order = (a->version[0] == '\0') - (b->version[0] == '\0');
        order = order != 0 ? order : sql_compare_versions(a->version, b->version);
    }
    order = order != 0 ? order : strcmp(a->key, b->key);
    return order != 0 ? order : strcmp(a->name, b->name);
}

/* A new project's folder holds no more than notes. Anything else was not understood. */
static void require_emptiness(const struct sql_listing *listing, struct sql_refusals *refusals)
{
    for (size_t i = 0; i < listing->names.count; i++) {
        const char *name = listing->names.items[i];
        if (strncasecmp(name, "readme", strlen("readme")) != 0) {
            sql_refuse(refusals,
                       "%s holds %s, but no migration that Tally can run; give the folder that "
                       "has the .sql files",
                       listing->root, name);
            return;
        }
    }
}

/* A numbered folder is a migration that would be passed over unless it has its file. */
static tally_status require_nested_files(struct sql_folder *folder, struct sql_refusals *refusals,
                                         struct call *call)
{
    struct sql_listing *listing = &folder->listing;
    const char *file = folder->layout == SQL_LAYOUT_PRISMA ? "migration.sql" : "up.sql";
    for (size_t i = 0; i < listing->names.count; i++) {
        const char *name = listing->names.items[i];
        if (isdigit((unsigned char)name[0]) && strcspn(name, "/") == strlen(name) - 1) {
            const char *wanted = arena_printf(&listing->arena, "%s%s", name, file);
            if (wanted == NULL) {
                return call_no_memory(call);
            }
            if (!sql_listing_has(listing, wanted)) {
                sql_refuse(refusals, "%s lacks %s", listing->root, wanted);
            }
        }
    }
    return TALLY_OK;
}

tally_status sql_folder_read(struct sql_folder *folder, struct sql_refusals *refusals,
                             struct call *call)
{
    tally_status status = sql_listing_read(&folder->listing, call);
    status = status == TALLY_OK ? add_migrations(folder, call) : status;
    if (status == TALLY_OK && sql_listing_has(&folder->listing, JOURNAL)) {
        status = follow_journal(folder, refusals, call);
    } else if (status == TALLY_OK && folder->migrations.count == 0) {
        require_emptiness(&folder->listing, refusals);
    }
    if (status != TALLY_OK) {
        return status;
    }
    vector_sort(&folder->migrations, compare_migrations);
    for (size_t i = 0; i < folder->migrations.count; i++) {
        enum sql_layout layout = folder->migrations.items[i].layout;
        folder->layout = layout == SQL_LAYOUT_PLAIN ? folder->layout : layout;
    }
    bool nested = folder->layout == SQL_LAYOUT_PRISMA || folder->layout == SQL_LAYOUT_DIESEL;
    return nested ? require_nested_files(folder, refusals, call) : TALLY_OK;
}

void sql_folder_free(struct sql_folder *folder)
{
    for (size_t i = 0; i < folder->migrations.count; i++) {
        struct sql_migration *migration = &folder->migrations.items[i];
        buffer_free(&migration->source.text);
        sql_script_free(&migration->script);
        vector_free(&migration->bounds);
    }
    vector_free(&folder->migrations);
    sql_listing_free(&folder->listing);
}
