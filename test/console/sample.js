// A made-up term at a school, for the tests and the README's picture.

const HOUR_MS = 3_600_000;

/** The lines of a history, in which most happens by day. It starts on 2026-01-05 unless told. */
export function history(count, startMs = Date.UTC(2026, 0, 5)) {
  let seed = 1;
  const below = (bound) => (seed = (seed * 48271) % 2147483647) % bound;
  let timeMs = startMs;
  return Array.from({ length: count }, (_, i) => {
    const daylight = 1.15 - Math.cos(((timeMs - startMs) / HOUR_MS / 12) * Math.PI);
    timeMs += Math.round(below(200_000) / daylight);
    const [course, student] = [`course=c${1 + below(6)}`, `student=s${1 + below(90)}`];
    const kind = below(20);
    const [type, tags, data] =
      kind < 10
        ? ["StudentSubscribed", [course, student], { seat: 1 + below(30) }]
        : kind < 16
          ? ["FeePaid", [student], { cents: 500 * (1 + below(40)), currency: "EUR" }]
          : kind < 19
            ? ["StudentUnsubscribed", [course, student], { reason: "timetable" }]
            : ["CapacityChanged", [course], { seats: 30 + below(10) }];
    return { position: i + 1, time: new Date(timeMs).toISOString(), type, tags, data };
  });
}
