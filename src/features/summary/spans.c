#include "features/summary/spans.h"

#define FIRST_SPAN_EVENTS 64

static struct span join(struct span one, struct span next)
{
    return (struct span){next.last, one.events + next.events,
                         LESSER(one.earliest_us, next.earliest_us),
                         GREATER(one.latest_us, next.latest_us)};
}

/* All but the last have as many events as the first. */
static bool last_is_full(const struct spans *spans)
{
    uint64_t full = spans->count == 1 ? FIRST_SPAN_EVENTS : spans->items[0].events;
    return spans->items[spans->count - 1].events >= full;
}

void spans_add(struct spans *spans, uint64_t position, int64_t time_us)
{
    struct span event = {position, 1, time_us, time_us};
    if (spans->count > 0 && !last_is_full(spans)) {
        spans->items[spans->count - 1] = join(spans->items[spans->count - 1], event);
        return;
    }
    if (spans->count == MOST_SPANS) {
        spans->count /= 2;
        for (size_t i = 0; i < spans->count; i++) {
            spans->items[i] = join(spans->items[2 * i], spans->items[2 * i + 1]);
        }
    }
    spans->items[spans->count++] = event;
}

size_t spans_find(const struct spans *spans, uint64_t position)
{
    size_t below = 0;
    for (size_t step = MOST_SPANS; step > 0; step /= 2) {
        if (below + step <= spans->count && spans->items[below + step - 1].last < position) {
            below += step;
        }
    }
    return below;
}

struct span spans_whole(const struct spans *spans)
{
    struct span whole = spans->count == 0 ? (struct span){0} : spans->items[0];
    for (size_t i = 1; i < spans->count; i++) {
        whole = join(whole, spans->items[i]);
    }
    return whole;
}

void spans_encode(const struct spans *spans, struct buffer *out)
{
    buffer_put_varint(out, spans->count);
    for (size_t i = 0; i < spans->count; i++) {
        const struct span *span = &spans->items[i];
        buffer_put_varint(out, span->last - spans_start(spans, i));
        buffer_put_varint(out, span->events);
        buffer_put_u64(out, (uint64_t)span->earliest_us);
        buffer_put_varint(out, (uint64_t)span->latest_us - (uint64_t)span->earliest_us);
    }
}

bool spans_decode(struct spans *spans, struct decoder *input)
{
    uint64_t count = decode_varint(input);
    for (spans->count = 0; spans->count < LESSER(count, MOST_SPANS); spans->count++) {
        struct span *span = &spans->items[spans->count];
        span->last = spans_start(spans, spans->count) + decode_varint(input);
        span->events = decode_varint(input);
        span->earliest_us = (int64_t)decode_u64(input);
        span->latest_us = (int64_t)((uint64_t)span->earliest_us + decode_varint(input));
    }
    return spans->count == count && !input->failed;
}
