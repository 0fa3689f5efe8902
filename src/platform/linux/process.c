#include "platform/process.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

int process_pipe(int ends[2])
{
    return pipe2(ends, O_CLOEXEC);
}

int process_socket(int family, int type, int protocol)
{
    return socket(family, type | SOCK_CLOEXEC, protocol);
}
