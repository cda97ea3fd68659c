import json

import pytest

from bothways.cli.main import main

MODEL = """
import bothways as bw

def model(p, d):
    return bw.Bernoulli(p["q"]).observe(d["cured"])

priors = {"q": "beta(1, 1)"}
derived = {"odds": lambda p: p["q"] / (1 - p["q"])}
"""


def run(folder, text, *more):
    (folder / "model.py").write_text(text)
    (folder / "rows.csv").write_text("cured\nyes\nno\nyes\nyes\n")
    return main(["infer", str(folder / "model.py"), "--data", str(folder / "rows.csv"), *more])


def test_a_model_in_a_file(tmp_path, capsys):
    assert run(tmp_path, MODEL, "--json", "--approaches", "frequentist") == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert {row["term"]: row["value"] for row in rows} == pytest.approx({"q": 0.75, "odds": 3}, rel=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "must define a function model"),
        ("def model(:", "line 1"),
        (MODEL.replace('p["q"])', 'p["r"])', 1), "line 5: KeyError"),
    ],
)
def test_a_fault_in_the_file_is_named(tmp_path, capsys, text, message):
    assert run(tmp_path, text) != 0
    assert message in capsys.readouterr().err
