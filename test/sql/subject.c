/* The contract suite's subjects: PostgreSQL directly, behind a pooler and under DSQL's rules, and
 * DSQL itself. */
#include <stdlib.h>
#include <string.h>

#include "sql/admin.h"

static void create_plain(char url[SUBJECT_URL_BYTES])
{
    admin_fresh_url(admin_server(), "", url);
}

static void create_dialect(char url[SUBJECT_URL_BYTES])
{
    admin_fresh_url(admin_server(), "&dialect=dsql", url);
}

static void create_pooled(char url[SUBJECT_URL_BYTES])
{
    admin_fresh_url(admin_pooler(), "", url);
}

static void create_cluster(char url[SUBJECT_URL_BYTES])
{
    const char *cluster = getenv("TALLY_TEST_DSQL");
    assert_non_null(cluster);
    admin_fresh_url(cluster, "", url);
}

/* The local server is thrown away whole. */
static void leave(const char *url)
{
}

static const struct subject subjects[] = {
    {"postgres", create_plain, leave, .gapless = true, .shared = true, .any_size = true},
    {"pooled", create_pooled, leave, .gapless = true, .shared = true, .any_size = true,
     .slow = true},
    {"dialect", create_dialect, leave, .gapless = true, .shared = true, .any_size = true},
    {"dsql", create_cluster, admin_drop, .gapless = true, .shared = true, .any_size = true},
};

const struct subject *subject_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        if (strcmp(subjects[i].name, name) == 0) {
            return &subjects[i];
        }
    }
    return NULL;
}
