/* A narrated tour: students race for a course's last seat, and a counter numbers the waiting list.
 * It spells out the read and the conditional append that tally_decide does in one call. */
#include "example.h"

#define SEATS 3

struct course {
    tally_store *store;
    char tag[TAG_BYTES];
    const char *tags[1];
    tally_query_item item; /* matches all that happens to the course */
};

struct student {
    const char *name;
    struct course *course;
    uint64_t head;
    int seats_seen_taken;
    bool seated;
    tally_receipt receipt;
    int64_t place_in_line;
};

static void print_event(const tally_event *event)
{
    printf("   %3" PRIu64 "  %s ", event->position, event->type);
    for (size_t i = 0; i < event->tag_count; i++) {
        printf(" %s", event->tags[i]);
    }
    printf("\n");
}

/* Counts the course's events, and gives the head of the read. */
static int read_course(const struct course *course, bool aloud, uint64_t *head)
{
    tally_call call = TALLY_CALL();
    tally_cursor *cursor = NULL;
    check(tally_read(course->store, &(tally_query){&course->item, 1}, NULL, &cursor, &call), &call);
    int count = 0;
    for (const tally_event *event = NULL;; count++) {
        check(tally_cursor_next(cursor, &event, &call), &call);
        if (event == NULL) {
            break;
        }
        if (aloud) {
            print_event(event);
        }
    }
    *head = tally_cursor_head(cursor);
    tally_cursor_close(cursor);
    return count;
}

static void look(struct student *student)
{
    student->seats_seen_taken = read_course(student->course, false, &student->head);
}

/* Takes a seat, unless something has happened to the course since the student looked. */
static void subscribe(struct student *student)
{
    const struct course *course = student->course;
    char student_tag[TAG_BYTES];
    snprintf(student_tag, sizeof student_tag, "student=%s", student->name);
    const char *tags[] = {course->tag, student_tag};
    tally_event event = {.type = "StudentSubscribed", .tags = tags, .tag_count = 2};
    tally_condition unchanged = {.query = {&course->item, 1}, .after = student->head};

    tally_call call = TALLY_CALL();
    tally_status status = tally_append(course->store, &(tally_command){&event, 1, &unchanged}, 1,
                                       NULL, &student->receipt, &call);
    student->seated = status == TALLY_OK;
    if (status != TALLY_CONFLICT) {
        check(status, &call);
    }
}

static void *race_for_a_seat(void *argument)
{
    struct student *student = argument;
    if (student->seats_seen_taken < SEATS) {
        subscribe(student);
    }
    return NULL;
}

static void *join_waiting_list(void *argument)
{
    struct student *student = argument;
    if (!student->seated) {
        char counter[2 * TAG_BYTES];
        snprintf(counter, sizeof counter, "waiting for %s", student->course->tag);
        tally_call call = TALLY_CALL();
        check(
            tally_counter_next(student->course->store, counter, 1, &student->place_in_line, &call),
            &call);
    }
    return NULL;
}

static void open_course(struct course *course)
{
    tally_call call = TALLY_CALL();
    int64_t number = 0;
    check(tally_counter_next(course->store, "courses", 1, &number, &call), &call);
    snprintf(course->tag, sizeof course->tag, "course=c%" PRId64, number);
    course->tags[0] = course->tag;
    course->item = (tally_query_item){.tags = course->tags, .tag_count = 1};

    const char *early[SEATS - 1] = {"s1", "s2"};
    for (size_t i = 0; i < COUNT_OF(early); i++) {
        struct student student = {.name = early[i], .course = course};
        look(&student);
        subscribe(&student);
    }
    printf("1. Course c%" PRId64 " has %d seats, and %zu are taken. Its events:\n\n", number, SEATS,
           COUNT_OF(early));
    read_course(course, true, &(uint64_t){0});
}

static void hold_race(struct course *course, struct student *students, size_t count)
{
    printf("\n2. %zu students read those events at the same moment. Each sees a free seat, and\n"
           "   appends on condition that the course has had no event since.\n\n",
           count);
    for (size_t i = 0; i < count; i++) {
        look(&students[i]); /* all before any appends: the worst timing there is */
    }
    in_parallel(race_for_a_seat, students, count, sizeof *students);
    for (size_t i = 0; i < count; i++) {
        const struct student *student = &students[i];
        if (student->seated) {
            printf("     %s  gets the seat\n", student->name);
        } else {
            printf("     %s  is refused: event %" PRIu64 " came first\n", student->name,
                   student->receipt.conflict_position);
        }
    }
}

static void form_waiting_list(struct student *students, size_t count)
{
    printf("\n3. The others join the waiting list, again all at once. A counter numbers them,\n"
           "   and never gives a number twice.\n\n");
    in_parallel(join_waiting_list, students, count, sizeof *students);
    for (size_t i = 0; i < count; i++) {
        if (!students[i].seated) {
            printf("     %s  is number %" PRId64 "\n", students[i].name, students[i].place_in_line);
        }
    }
}

int main(int argc, char **argv)
{
    struct course course = {.store = open_argument(argc, argv)};
    struct student students[] = {
        {"s3", &course}, {"s4", &course}, {"s5", &course}, {"s6", &course}, {"s7", &course}};
    open_course(&course);
    hold_race(&course, students, COUNT_OF(students));
    form_waiting_list(students, COUNT_OF(students));

    printf("\n4. The log holds the winner, and no trace of the refused appends:\n\n");
    int taken = read_course(&course, true, &(uint64_t){0});
    printf("\n   %d of %d seats are taken.\n", taken, SEATS);
    tally_close(course.store);
    return 0;
}
