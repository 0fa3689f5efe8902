/* Threads of a world. They take turns on one real thread, and each runs until it waits. */
#ifndef TALLY_TEST_SIM_WORLD_FIBER_H
#define TALLY_TEST_SIM_WORLD_FIBER_H

#include "sim/world/world.h"

struct fiber;

/* It first runs at a later step of the world. */
struct fiber *fiber_start(struct world *world, void (*run)(void *), void *argument);

/* Only fibers may call these. They follow `struct host`, on the world's clock. */
bool fiber_wait(struct parker *parker, int64_t until_us);
void fiber_sleep(int64_t duration_us);
void fiber_join(struct fiber *fiber);

void fiber_unpark(struct parker *parker);

/* Runs `run` as a fiber, and steps the world until nothing is left to happen. False if a fiber then
 * still waits, or if `limit_us` came first; such fibers are abandoned with all that they hold. */
bool fiber_run_world(struct world *world, void (*run)(void *), void *argument, int64_t limit_us);

#endif
