import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "finetune.py"


@pytest.mark.real
def test_the_example_learns_and_reloads(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(tmp_path), "--steps", "20"])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    trained, reloaded = map(float, re.findall(r"accuracy, \w+: +(\S+)", capsys.readouterr().out))
    assert reloaded == trained > 0.3  # chance is 0.1
