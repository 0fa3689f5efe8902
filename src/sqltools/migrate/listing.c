#include "sqltools/migrate/listing.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#define MOST_DEPTH 8 /* which also ends a loop of links */
#define MOST_NAMES 200000

const char *sql_listing_path(struct sql_listing *listing, const char *name)
{
    size_t size = strlen(listing->root);
    bool slash = size == 0 || name[0] == '\0' || listing->root[size - 1] == '/';
    return arena_printf(&listing->arena, "%s%s%s", listing->root, slash ? "" : "/", name);
}

static tally_status add_entry(struct sql_listing *listing, DIR *folder, const char *prefix,
                              const char *name, struct call *call)
{
    struct stat facts;
    bool is_folder = fstatat(dirfd(folder), name, &facts, 0) == 0 && S_ISDIR(facts.st_mode);
    const char *whole = arena_printf(&listing->arena, "%s%s%s", prefix, name, is_folder ? "/" : "");
    vector_push(&listing->names, whole);
    if (whole == NULL || listing->names.failed) {
        return call_no_memory(call);
    }
    return listing->names.count <= MOST_NAMES
               ? TALLY_OK
               : call_fail(call, TALLY_INVALID, "%s holds more than %d files", listing->root,
                           MOST_NAMES);
}

static tally_status add_folder(struct sql_listing *listing, const char *prefix, struct call *call)
{
    const char *path = sql_listing_path(listing, prefix);
    if (path == NULL) {
        return call_no_memory(call);
    }
    DIR *folder = opendir(path);
    if (folder == NULL) {
        return call_fail_errno(call, TALLY_INVALID, errno, "read the folder %s", path);
    }
    tally_status status = TALLY_OK;
    while (status == TALLY_OK) {
        errno = 0;
        const struct dirent *entry =
            readdir(folder); /* NOLINT(concurrency-mt-unsafe): ours alone */
        if (entry == NULL) {
            status = errno == 0
                         ? TALLY_OK
                         : call_fail_errno(call, TALLY_INVALID, errno, "read the folder %s", path);
            break;
        }
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "node_modules") != 0) {
            status = add_entry(listing, folder, prefix, entry->d_name, call);
        }
    }
    closedir(folder);
    return status;
}

static bool is_folder_to_read(const char *name)
{
    size_t depth = 0;
    for (const char *at = name; *at != '\0'; at++) {
        depth += *at == '/';
    }
    return name[strlen(name) - 1] == '/' && depth <= MOST_DEPTH;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

tally_status sql_listing_read(struct sql_listing *listing, struct call *call)
{
    tally_status status = add_folder(listing, "", call);
    for (size_t i = 0; i < listing->names.count && status == TALLY_OK; i++) {
        if (is_folder_to_read(listing->names.items[i])) {
            status = add_folder(listing, listing->names.items[i], call);
        }
    }
    if (status == TALLY_OK) {
        vector_sort(&listing->names, compare_names);
    }
    return status;
}

void sql_listing_free(struct sql_listing *listing)
{
    vector_free(&listing->names);
    arena_free(&listing->arena);
}

size_t sql_listing_seek(const struct sql_listing *listing, const char *name)
{
    size_t low = 0;
    for (size_t high = listing->names.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(listing->names.items[middle], name) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

bool sql_listing_has(const struct sql_listing *listing, const char *name)
{
    size_t index = sql_listing_seek(listing, name);
    return index < listing->names.count && strcmp(listing->names.items[index], name) == 0;
}
