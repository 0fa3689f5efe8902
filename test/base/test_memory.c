#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "platform/memory.h"
#include "support/test.h"

static char root[TEST_PATH_BYTES];

static int make_root(void **state)
{
    test_fresh_path(root);
    return unsetenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE");
}

static void write_file(const char *name, const char *text)
{
    char path[2 * TEST_PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void lambda_function_has_its_own_size(void **state)
{
    uint64_t machine = memory_limit(root);
    assert_in_range(machine, 129 * MIB, UINT64_MAX - 1);
    setenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128", 1);
    assert_int_equal(memory_limit(root), 128 * MIB);
    setenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "plenty", 1);
    assert_int_equal(memory_limit(root), machine);
}

static void least_of_the_groups_above_the_process_counts(void **state)
{
    write_file("proc/self/cgroup", "0::/a/b\n");
    write_file("sys/fs/cgroup/a/b/memory.max", "max\n");
    write_file("sys/fs/cgroup/a/memory.max", "7000000\n");
    write_file("sys/fs/cgroup/other/memory.max", "1000\n");
    assert_int_equal(memory_limit(root), 7000000);
    write_file("sys/fs/cgroup/a/b/memory.high", "6000000\n");
    assert_int_equal(memory_limit(root), 6000000);
}

static void container_may_see_its_group_of_version_1_as_the_top_one(void **state)
{
    write_file("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/abc\n0::/\n");
    write_file("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000000\n");
    assert_int_equal(memory_limit(root), 5000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(lambda_function_has_its_own_size, make_root),
        cmocka_unit_test_setup(least_of_the_groups_above_the_process_counts, make_root),
        cmocka_unit_test_setup(container_may_see_its_group_of_version_1_as_the_top_one, make_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
