#include "platform/memory.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* A `limit` of 0 is none. */
static uint64_t lowered(uint64_t least, uint64_t limit)
{
    return limit != 0 && limit < least ? limit : least;
}

/* A file that cannot be read is empty. */
static char *read_text(const char *path, char *text, size_t capacity)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, capacity - 1);
    text[size < 0 ? 0 : size] = '\0';
    if (file >= 0) {
        close(file);
    }
    return text;
}

/* Every group above the process's own binds it too. A container may see its own as the top one. */
static uint64_t lowered_by_groups(uint64_t least, const char *root, const char *hierarchy,
                                  const char *group, const char *name)
{
    for (size_t size = strlen(group) + 1; size-- > 0;) {
        char path[PATH_MAX];
        char number[32];
        if ((group[size] == '\0' || group[size] == '/') &&
            snprintf(path, sizeof path, "%s/sys/fs/cgroup%s%.*s/%s", root, hierarchy, (int)size,
                     group, name) < (int)sizeof path) {
            least = lowered(least, strtoull(read_text(path, number, sizeof number), NULL, 10));
        }
    }
    return least;
}

static uint64_t lowered_by_control_groups(uint64_t least, const char *root)
{
    char path[PATH_MAX];
    char lines[8192];
    snprintf(path, sizeof path, "%s/proc/self/cgroup", root);
    char *rest = NULL;
    for (char *line = strtok_r(read_text(path, lines, sizeof lines), "\n", &rest); line != NULL;
         line = strtok_r(NULL, "\n", &rest)) {
        const char *of_version_1 = strstr(line, ":memory:");
        if (strncmp(line, "0::", strlen("0::")) == 0) {
            least = lowered_by_groups(least, root, "", line + strlen("0::"), "memory.max");
            least = lowered_by_groups(least, root, "", line + strlen("0::"), "memory.high");
        } else if (of_version_1 != NULL) {
            least = lowered_by_groups(least, root, "/memory", of_version_1 + strlen(":memory:"),
                                      "memory.limit_in_bytes");
        }
    }
    return least;
}

static uint64_t resource_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : 0;
}

uint64_t memory_limit(const char *root)
{
    long pages = sysconf(_SC_PHYS_PAGES);
    uint64_t least = pages > 0 ? (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE) : UINT64_MAX;
    const char *lambda_mib = getenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE");
    least = lowered(least, lambda_mib == NULL ? 0 : strtoull(lambda_mib, NULL, 10) << 20);
    least = lowered(least, resource_limit(RLIMIT_AS));
    least = lowered(least, resource_limit(RLIMIT_DATA));
    return lowered_by_control_groups(least, root);
}
