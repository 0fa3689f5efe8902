/* F_SETFD fails only for a descriptor that is not open. */
#include "platform/process.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

int process_pipe(int ends[2])
{
    if (pipe(ends) != 0) {
        return -1;
    }
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return 0;
}

int process_socket(int family, int type, int protocol)
{
    int descriptor = socket(family, type, protocol);
    if (descriptor >= 0) {
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    return descriptor;
}
