/* The model without faults, for comparison with an emulator. It reads lines of an operation's name,
 * a space and a request, and answers each with a line of the status, a space and the reply. */
#include <stdlib.h>

#include "sim/model/service.h"

int main(void)
{
    struct world world = {0};
    struct service service = {.world = &world};
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        char *body = line;
        const char *operation = strsep(&body, " ");
        struct answer answer = {0};
        service_answer(&service, operation, slice_of_text(body), WORLD_EPOCH_US, &answer);
        while (world_step(&world)) {
        }
        printf("%d %s\n", answer.status, buffer_text(&answer.body));
        fflush(stdout);
        buffer_free(&answer.body);
    }
    free(line);
    service_free(&service);
    world_free(&world);
    return 0;
}
