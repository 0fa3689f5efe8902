"""tally counter"""


def test_25_processes_get_exactly_1_to_25(tally):
    rivals = [tally.start("counter", "next", "invoice") for _ in range(25)]
    assert sorted(int(rival.communicate()[0]) for rival in rivals) == list(range(1, 26))


def test_counters_are_added_to_set_and_listed(any_tally):
    any_tally("init")
    assert any_tally("counter", "current", "unseen") == "0\n"
    assert any_tally("counter", "next", "b") == "1\n"
    assert any_tally("counter", "next", "b", "--by", "-3") == "-2\n"
    assert any_tally("counter", "next", "b", "--by", "0") == "-2\n"
    assert any_tally("counter", "reset", 'a "é"', "-7") == "-7\n"
    assert any_tally("counter", "reset", "--", "--c") == "0\n"
    assert any_tally.lines("counter", "list") == [
        {"name": "--c", "value": 0},
        {"name": 'a "é"', "value": -7},
        {"name": "b", "value": -2},
    ]


def test_an_overflow_is_refused_and_changes_nothing(tally):
    tally("counter", "reset", "n", 2**63 - 1)
    assert "overflow" in tally.fails(2, "counter", "next", "n")
    assert "whole number" in tally.fails(2, "counter", "reset", "n", 2**63)
    assert tally.json("counter", "current", "n") == 2**63 - 1


def test_keys_bounds_prefixes_and_deletion(any_tally):
    any_tally("init")
    for _ in range(2):
        assert any_tally("counter", "next", "a/1", "--key", "k", "--by", 2, "--max", 2) == "2\n"
    assert "was used to add 2" in any_tally.fails(2, "counter", "next", "a/1", "--key", "k")
    assert "minimum of 0" in any_tally.fails(3, "counter", "next", "a/1", "--by", -3, "--min", 0)
    any_tally("counter", "next", "b")
    assert any_tally.lines("counter", "list", "--prefix", "a/") == [{"name": "a/1", "value": 2}]
    assert any_tally("counter", "delete", "a/1") == ""
    assert any_tally("counter", "next", "a/1", "--key", "k") == "1\n"
    any_tally("checkpoint", "reset", "p")
    assert any_tally("checkpoint", "delete", "p") == ""
    assert any_tally("checkpoint", "list") == ""
