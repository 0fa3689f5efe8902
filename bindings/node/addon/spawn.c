/* Gives a credential process its environment.
 *
 * Node's executable has its own copy of `environ`, which is the live one. Deep binding (see
 * lib/load-addon.js) makes the library see libc's instead, which stays empty. So the linker sends
 * the library's calls of posix_spawnp here. */
#include <dlfcn.h>
#include <spawn.h>

#include "base/macros.h"

__typeof__(posix_spawnp) __real_posix_spawnp, __wrap_posix_spawnp;

int __wrap_posix_spawnp(pid_t *id, const char *program, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const words[],
                        char *const unused[])
{
    void *executable = dlopen(NULL, RTLD_LAZY);
    char ***environment = dlsym(executable, "environ");
    assert(environment != NULL);
    dlclose(executable);
    return __real_posix_spawnp(id, program, actions, attributes, words, *environment);
}
