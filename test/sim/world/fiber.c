/* A fiber is a stack and a saved context. Stacks are kept for the next fiber and the next world,
 * since mapping them would cost more than most runs. */
#include "sim/world/fiber.h"

#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>
#include <ucontext.h>

/* These exist only under AddressSanitizer, which must be told of every change of stack. */
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

#define STACK_BYTES (256 * KIB)
#define GUARD_BYTES (64 * KIB)
#define MAX_FIBERS 2048

/* The longest that a woken fiber takes to run, so that those woken together race. */
#define LONGEST_WAKE_US 40

/* A parker that is awaited holds this plus the number of the waiter's seat. */
enum { PARKER_EMPTY = 0, PARKER_UNPARKED = 1, PARKER_PARKED = 2 };

struct context {
    ucontext_t saved;
    const void *stack;
    size_t stack_size;
};

struct seat {
    struct context context;
    struct fiber *fiber; /* NULL while vacant */
};

struct fiber {
    struct timer wake;
    struct world *world;
    struct seat *seat;
    void (*run)(void *);
    void *argument;
    struct parker ended;
};

static struct seat seats[MAX_FIBERS];
static struct context stepper; /* of the real thread, which steps the world */
static struct fiber *running;

static void finish_switch(void *fake_stack)
{
    if (__sanitizer_finish_switch_fiber != NULL) {
        bool left_stepper = running != NULL;
        __sanitizer_finish_switch_fiber(fake_stack, left_stepper ? &stepper.stack : NULL,
                                        left_stepper ? &stepper.stack_size : NULL);
    }
}

static void switch_context(struct context *from, struct context *to)
{
    void *fake_stack = NULL;
    if (__sanitizer_start_switch_fiber != NULL) {
        __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_size);
    }
    swapcontext(&from->saved, &to->saved);
    finish_switch(fake_stack);
}

static void resume(struct timer *wake)
{
    running = CONTAINER_OF(wake, struct fiber, wake);
    switch_context(&stepper, &running->seat->context);
}

static void suspend(struct seat *seat)
{
    running = NULL;
    switch_context(&seat->context, &stepper);
}

/* Runs one fiber after another on the same stack. */
static void serve_seat(void)
{
    finish_switch(NULL);
    for (struct seat *seat = running->seat;; suspend(seat)) {
        struct fiber *fiber = seat->fiber;
        fiber->run(fiber->argument);
        fiber_unpark(&fiber->ended);
        seat->fiber = NULL;
    }
}

static void build_seat(struct seat *seat)
{
    char *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    assert(memory != MAP_FAILED);
    mprotect(memory, GUARD_BYTES, PROT_NONE);
    struct context *context = &seat->context;
    context->stack = memory + GUARD_BYTES;
    context->stack_size = STACK_BYTES;
    getcontext(&context->saved);
    context->saved.uc_stack = (stack_t){.ss_sp = memory + GUARD_BYTES, .ss_size = STACK_BYTES};
    makecontext(&context->saved, serve_seat, 0);
    context->saved.uc_stack = (stack_t){0}; /* or AddressSanitizer wipes its marks at each switch */
}

static void wake_soon(struct fiber *fiber)
{
    struct world *world = fiber->world;
    world_set_timer(world, &fiber->wake, world->now_us + world_between(world, 1, LONGEST_WAKE_US));
}

struct fiber *fiber_start(struct world *world, void (*run)(void *), void *argument)
{
    struct seat *seat = seats;
    while (seat->fiber != NULL) {
        seat++;
        assert(seat < seats + MAX_FIBERS);
    }
    if (seat->context.stack == NULL) {
        build_seat(seat);
    }
    seat->fiber = world_allocate(world, sizeof *seat->fiber);
    *seat->fiber = (struct fiber){{resume}, world, seat, run, argument};
    wake_soon(seat->fiber);
    return seat->fiber;
}

bool fiber_wait(struct parker *parker, int64_t until_us)
{
    struct fiber *fiber = running;
    assert(parker->state < PARKER_PARKED);
    if (parker->state == PARKER_EMPTY) {
        parker->state = PARKER_PARKED + (uint32_t)(fiber->seat - seats);
        if (until_us != NEVER_US) {
            /* Time passes in every wait, so that a loop which polls the clock comes to an end. */
            world_set_timer(fiber->world, &fiber->wake,
                            GREATER(until_us, fiber->world->now_us + 1));
        }
        suspend(fiber->seat);
    }
    return atomic_exchange(&parker->state, PARKER_EMPTY) == PARKER_UNPARKED;
}

void fiber_unpark(struct parker *parker)
{
    uint32_t state = atomic_exchange(&parker->state, PARKER_UNPARKED);
    if (state >= PARKER_PARKED) {
        wake_soon(seats[state - PARKER_PARKED].fiber);
    }
}

void fiber_sleep(int64_t duration_us)
{
    fiber_wait(&(struct parker){0}, running->world->now_us + duration_us);
}

void fiber_join(struct fiber *fiber)
{
    fiber_wait(&fiber->ended, NEVER_US);
}

bool fiber_run_world(struct world *world, void (*run)(void *), void *argument, int64_t limit_us)
{
    fiber_start(world, run, argument);
    while (world->now_us < limit_us && world_step(world)) {
    }
    bool all_ended = true;
    for (struct seat *seat = seats; seat < seats + MAX_FIBERS && seat->context.stack != NULL;
         seat++) {
        if (seat->fiber != NULL) {
            all_ended = false;
            seat->fiber = NULL;
            munmap((char *)seat->context.stack - GUARD_BYTES, GUARD_BYTES + STACK_BYTES);
            build_seat(seat);
        }
    }
    return all_ended;
}
