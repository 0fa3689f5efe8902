/* The embedded engine as a subject: "file" and "memory". */
#include <stdio.h>
#include <string.h>

#include "contract/subject.h"
#include "support/test.h"

static void create_file(char url[SUBJECT_URL_BYTES])
{
    test_fresh_path(url);
}

static void destroy_file(const char *url)
{
    remove(url);
}

static void create_memory(char url[SUBJECT_URL_BYTES])
{
    snprintf(url, SUBJECT_URL_BYTES, "memory:");
}

static void destroy_memory(const char *url)
{
}

static const struct subject subjects[] = {
    {"file", create_file, destroy_file, .gapless = true, .shared = true, .any_size = true},
    {"memory", create_memory, destroy_memory, .gapless = true, .any_size = true},
};

const struct subject *subject_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        if (strcmp(name, subjects[i].name) == 0) {
            return &subjects[i];
        }
    }
    return NULL;
}
