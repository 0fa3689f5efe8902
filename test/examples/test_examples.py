"""The examples, run as their reader would run them, and as rival processes."""

import os
import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

EXAMPLES = Path(os.environ["TALLY_BUILD"]) / "examples"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "example.db"


def run(example, store):
    return subprocess.run(
        [EXAMPLES / example, store], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def run_rivals(example, store):
    with ThreadPoolExecutor(3) as pool:
        return "".join(pool.map(run, [example] * 3, [store] * 3))


def subscriptions(output):
    return re.findall(r"(student=\w+) (course=\w+): subscribed", output)


def test_demo_seats_one_rival_and_numbers_the_others():
    output = run("demo", "memory:")
    (winner,) = re.findall(r"(s\d) +gets the seat", output)
    losers = re.findall(r"(s\d) +is refused: event 3 came first", output)
    places = dict(re.findall(r"(s\d) +is number (\d)", output))
    assert sorted([winner, *losers]) == ["s3", "s4", "s5", "s6", "s7"]
    assert sorted(places) == losers
    assert sorted(places.values()) == ["1", "2", "3", "4"]
    assert f"3  StudentSubscribed  course=c1 student={winner}" in output
    assert "3 of 3 seats are taken" in output


def test_course_subscriptions_keep_to_capacity_and_to_the_limit_per_student(store):
    output = run_rivals("course_subscriptions", store)
    taken = subscriptions(output)
    by_student = Counter(student for student, _ in taken)
    by_course = Counter(course for _, course in taken)
    assert len(set(taken)) == len(taken)
    assert max(by_student.values()) == 2
    assert max(by_course.values()) == 3

    reasons = re.findall(r"(\S+) (\S+): (.+)", output)
    assert len(reasons) == 3 * 15
    for student, course, reason in reasons:
        assert {
            "subscribed": True,
            "already subscribed": (student, course) in taken,
            "the course is full": by_course[course] == 3,
            "too many courses": by_student[student] == 2,
        }[reason]


def test_a_name_has_one_holder_until_that_one_releases_it(store):
    lines = run("unique_names", store).splitlines()
    comets = [line.split(": ")[1] for line in lines if "comet" in line.lower()]
    assert sorted(comets) == ["done", "refused", "refused"]
    assert [line for line in lines if "nebula" in line] == [
        "a4 claims nebula: done",
        "a5 claims nebula: refused",
        "a5 releases nebula: refused",
        "a4 releases nebula: done",
        "a5 claims nebula: done",
    ]


def test_invoice_numbers_have_no_gap_and_no_repeat(store):
    numbers = re.findall(r"invoice (\d+)", run_rivals("invoice_numbers", store))
    assert sorted(map(int, numbers)) == list(range(1, 37))


def test_welcome_letters_resume_from_their_checkpoint(store):
    def letters():
        return re.findall(r"welcome (course=\w+) (student=\w+)", run("welcome_letters", store))

    run("demo", store)
    assert [course for course, _ in letters()] == ["course=c1"] * 3
    assert letters() == []

    taken = subscriptions(run("course_subscriptions", store))
    assert sorted(letters()) == sorted((course, student) for student, course in taken)


def test_a_letter_that_could_not_be_sent_comes_again(store, full_disk):
    run("demo", store)
    failed = subprocess.run([EXAMPLES / "welcome_letters", store], stdout=full_disk, check=False)
    assert failed.returncode == 1
    assert run("welcome_letters", store).count("letter ") == 3
