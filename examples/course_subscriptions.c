/* Rules that span two entities: a course has a capacity, and a student a limit of courses.
 *
 * Each rule is a projection. One event carries both tags, so a subscription conflicts only with
 * others to the same course or by the same student. */
#include "example.h"

#define COURSES 3
#define STUDENTS 5
#define CAPACITY 3
#define COURSES_PER_STUDENT 2

struct request {
    tally_store *store;
    char course[TAG_BYTES];
    char student[TAG_BYTES];

    /* Folded from the log. */
    long capacity; /* 0 if there is no such course */
    long seats_taken;
    long courses_of_student;
    long same_subscriptions;

    const char *refusal;
};

static void zero(void *state)
{
    *(long *)state = 0;
}

static tally_status count(void *state, const tally_event *event)
{
    ++*(long *)state;
    return TALLY_OK;
}

static tally_status take_capacity(void *state, const tally_event *event)
{
    *(long *)state = number_in(event);
    return TALLY_OK;
}

static const char *broken_rule(const struct request *request)
{
    if (request->capacity == 0) {
        return "no such course";
    }
    if (request->same_subscriptions > 0) {
        return "already subscribed";
    }
    if (request->seats_taken >= request->capacity) {
        return "the course is full";
    }
    return request->courses_of_student >= COURSES_PER_STUDENT ? "too many courses" : NULL;
}

static tally_status decide(void *context, tally_proposal *proposal)
{
    struct request *request = context;
    request->refusal = broken_rule(request);
    if (request->refusal != NULL) {
        return TALLY_DECLINED;
    }
    const char *tags[] = {request->course, request->student};
    return tally_proposal_add(
        proposal, &(tally_event){.type = "StudentSubscribed", .tags = tags, .tag_count = 2});
}

static void *subscribe(void *argument)
{
    struct request *request = argument;
    const char *defined[] = {"CourseDefined"};
    const char *subscribed[] = {"StudentSubscribed"};
    const char *tags[] = {request->course, request->student};
    tally_query_item definition = {defined, 1, &tags[0], 1};
    tally_query_item to_course = {subscribed, 1, &tags[0], 1};
    tally_query_item by_student = {subscribed, 1, &tags[1], 1};
    tally_query_item both = {subscribed, 1, tags, 2};
    tally_projection projections[] = {
        {{&definition, 1}, &request->capacity, zero, take_capacity},
        {{&to_course, 1}, &request->seats_taken, zero, count},
        {{&by_student, 1}, &request->courses_of_student, zero, count},
        {{&both, 1}, &request->same_subscriptions, zero, count},
    };
    tally_decision decision =
        TALLY_DECISION(.projections = projections, .projection_count = COUNT_OF(projections),
                       .decide = decide, .context = request);

    tally_call call = TALLY_CALL();
    tally_status status = tally_decide(request->store, &decision, NULL, &call);
    if (status != TALLY_DECLINED) {
        check(status, &call);
    }
    printf("%s %s: %s\n", request->student, request->course,
           status == TALLY_OK ? "subscribed" : request->refusal);
    return NULL;
}

/* The key makes it harmless to run this again. */
static void define_course(tally_store *store, const char *course)
{
    char capacity[16];
    int size = snprintf(capacity, sizeof capacity, "%d", CAPACITY);
    tally_event event = {.type = "CourseDefined",
                         .tags = &course,
                         .tag_count = 1,
                         .data = capacity,
                         .data_size = (size_t)size};
    tally_call call = TALLY_CALL();
    check(tally_append(store, &(tally_command){&event, 1, NULL}, 1,
                       &TALLY_APPEND_OPTIONS(.key = course), NULL, &call),
          &call);
}

int main(int argc, char **argv)
{
    tally_store *store = open_argument(argc, argv);
    struct request requests[STUDENTS * COURSES];
    for (int i = 0; i < STUDENTS * COURSES; i++) {
        requests[i] = (struct request){.store = store};
        snprintf(requests[i].course, TAG_BYTES, "course=c%d", i % COURSES + 1);
        snprintf(requests[i].student, TAG_BYTES, "student=s%d", i / COURSES + 1);
        if (i < COURSES) {
            define_course(store, requests[i].course);
        }
    }
    /* Every student asks for every course, all at once. */
    in_parallel(subscribe, requests, COUNT_OF(requests), sizeof requests[0]);
    tally_close(store);
    return 0;
}
