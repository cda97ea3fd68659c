import re
import shlex
from pathlib import Path

import pytest

import bothways as bw
from bothways.cli.main import main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    rows = [f"{i % 3 == 0},{'ab'[i % 2]},{i * 7 % 11},{i}\n" for i in range(40)]
    for name, part in {"old": rows[:25], "new": rows[25:], "all": rows}.items():
        Path(f"{name}.csv").write_text("".join(["won,arm,y,x\n", *part]))

    def run(command, status=0):
        assert main(shlex.split(command)) == status
        return "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("first", "more", "whole"),
    [
        ("proportion 19/20", "15/20", "proportion 34/40"),
        ("rate 5/10", "7 --exposure 20", "rate 12/30"),
        ("shares a=1 b=2", "b=3 c=4", "shares a=1 b=5 c=4"),
        ("mean 1 2 6 --rows", "-4 9", "mean 1 2 6 -4 9"),
        ("proportion won --by arm --data old.csv", "won --by arm --data new.csv", None),
        ("bootstrap slope x y --data old.csv --rows", "x y --data new.csv", None),
        ("regress y~x --approaches frequentist --data old.csv --rows", "--data new.csv", None),
    ],
)
def test_an_update_is_the_analysis_of_all_the_data(run, first, more, whole):
    printed = run(f"{first} --seed 1 --save a.bw")
    assert run("show a.bw") == printed
    whole = whole or first.replace("old", "all").removesuffix("--rows")
    updated, at_once = (" ".join(run(each).split()) for each in (f"update a.bw {more}", f"{whole} --seed 1"))
    assert updated.partition("assuming")[0] == at_once.partition("assuming")[0]
    assert ("one look" in updated, "one look" in at_once) == ("assuming" in updated, False)


@pytest.mark.parametrize(
    ("first", "then", "message"),
    [
        ("proportion 1/2", "update a.bw 1/2 --save a.bw", "is an input"),
        ("proportion 1/2", "prior-sensitivity --result a.bw --save a.bw", "is an input"),
        ("proportion 1/2", "show a.bw --csv a.bw", "is an input"),
        ("proportion 1/2", "show a.bw --save b --csv ./b", "its own file"),
        ("proportion 1/2", "update a.bw 1/2 --weights w", "does not apply"),
        ("proportion 1/2", "show a.bw --show ranks", "pooled groups"),
        ("proportion 1/2", "show a.bw --groups g", "mixed model"),
        ("proportion 1/2", "show a.bw --rows", "--save"),
        ("proportion 1/2", "show a.bw/b", "cannot be read"),
        ("proportion 1/2", "show old.csv", "not a saved result"),
        ("compare 1/2 2/3", "update a.bw 1/2", "cannot be updated"),
        ("bootstrap median 1 2 3 4", "update a.bw 5", "--rows"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_the_file(run, first, then, message):
    run(f"{first} --save a.bw")
    before = Path("a.bw").read_bytes()
    assert message in run(then, 2)
    assert Path("a.bw").read_bytes() == before


def test_a_mixed_model_shows_its_groups(run):
    asked = "regress y~x+(1|arm) --data all.csv --approaches frequentist"
    run(f"{asked} --save a.bw")
    assert run("show a.bw --groups arm") == run(f"{asked} --groups arm")


def test_the_manuals_commands_run(run):
    pages = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ("saving.md", "command-line.md"))
    for command in re.findall(r"^\$ bothways (.*)", pages, re.MULTILINE):
        run(command)
    assert bw.load("tuesday.bw").posterior == bw.Beta(34.5, 6.5)
