import io
import re

import pytest
from typer.testing import CliRunner

from geoaft.cli import app, main
from tests.projects import gate, small_study


def geoaft(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def test_check_prints_cells_budgets_and_a_time_and_writes_nothing(project):
    output = geoaft("check", project.write(small_study(gates={"g": gate(max_parameter_ratio=1)})))
    assert "not frozen yet" in output
    assert (
        f"6 cells, {6 * 8 + 5 * 4} fits and 1 gates" in output
    )  # `base` has nothing to search in toy
    assert re.search(r"geometry +geoaft +2 +17–18", output)
    assert re.search(r"Roughly [\d.]+ minutes", output)
    assert "geometry has 17 parameters to lora's 16" in output
    assert not project.lock.exists()


def test_pilot_prints_power_and_seeds_for_each_gate_and_stores_nothing(project):
    output = geoaft("pilot", project.write(small_study()), "--cores", 1)
    assert re.search(r"wins +toy +superiority .* (9\d|100)% +\d+", output)
    assert re.search(r"loses +toy +superiority .* 0% +out of reach", output)
    assert not (project.root / "results").exists()


def test_freeze_and_amend_say_what_they_did(project):
    assert "is frozen as" in geoaft("freeze", project.write(small_study()))
    output = geoaft("amend", project.write(small_study(question="Why?")), "--reason", "clearer")
    assert 'question: "" → "Why?"' in output


def test_a_symbol_that_the_terminal_lacks_is_replaced(project, monkeypatch):
    project.freeze(small_study())
    file = project.write(small_study(question="Café?"))
    monkeypatch.setattr("sys.argv", ["geoaft", "amend", str(file), "--reason", "clearer"])
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    with pytest.raises(SystemExit, match="0"):
        main()
    out.flush()
    assert b'question: "" ? "Caf' in out.buffer.getvalue()


def test_bad_input_is_one_line_with_no_traceback(project):
    project.write(small_study(gates={"g": gate(comparators=["lroa"])}))
    assert project.call("geoaft", "freeze", "preregistration/small.yaml", status=1) == (
        "Error: preregistration/small.yaml: gates.g.comparators: "
        "no method 'lroa'; did you mean 'lora'?\n"
    )
