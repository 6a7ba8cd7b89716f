"""Every exported figure and table, as a paper would print it."""

import re
import subprocess

import pytest
from pypdf import PdfReader

from tests.report.browsers import program

PROJECTS = pytest.mark.parametrize(
    "project", ["awkward", pytest.param("clone", marks=pytest.mark.slow)]
)
ARTICLE = r"""\documentclass[12pt]{article}
\usepackage[margin=1in]{geometry}
\usepackage{array,booktabs,graphicx,longtable}
\hfuzz=0pt \vfuzz=0pt
\begin{document}
%s
\end{document}
"""


@PROJECTS
def test_every_figure_fits_a_page_in_type_of_at_least_seven_points(request, project):
    figures = list((request.getfixturevalue(project) / "reports/figures").rglob("*.pdf"))
    assert figures
    for path in figures:
        (page,) = PdfReader(path).pages
        assert page.mediabox.width in (pytest.approx(3.17 * 72, abs=1), pytest.approx(6.5 * 72))
        assert page.mediabox.height <= 8.5 * 72, path
        sizes = re.findall(rb"([\d.]+) Tf", page.get_contents().get_data())
        assert min(map(float, sizes)) >= 7, path


@pytest.mark.slow
@pytest.mark.parametrize("project", ["awkward", "clone"])
def test_every_table_and_figure_compiles_with_no_overfull_box(request, project, tmp_path):
    pdflatex, reports = program("pdflatex"), request.getfixturevalue(project) / "reports"
    figures = [
        rf"\begin{{figure}}[p]\centering\includegraphics{{{path}}}"
        r"\caption{A figure}\end{figure}\clearpage"
        for path in reports.glob("figures/**/*.pdf")
    ]
    # pdfLaTeX has no Japanese, so letters as wide stand in for it.
    tables = [
        path.read_text(encoding="utf-8").replace("日本語", "OOO")
        for path in reports.glob("tables/**/*.tex")
    ]
    assert min(len(figures), len(tables)) >= 6
    (tmp_path / "paper.tex").write_text(ARTICLE % "\n".join(tables + figures), encoding="utf-8")
    command = [pdflatex, "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert re.findall(r"(?:Overfull|Float too large).*\n.*", done.stdout) == []
