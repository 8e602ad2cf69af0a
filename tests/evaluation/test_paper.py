"""A comparison's tables: worked by hand, and compiled by a real LaTeX."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from skillrise.common.latex_text import latex_text
from skillrise.evaluation.comparison.formats import FORMATS
from skillrise.evaluation.comparison.results import Base, Finished, compared
from skillrise.evaluation.controls import ROW_NAMES

MEASURE = "test tasks won after the first"


def outcomes(text):
    """A word for each sequence, with 1 for a win. A dash is a crash."""
    return tuple(None if w == "-" else tuple(c == "1" for c in w) for w in text.split())


def later(table):
    return tuple(row and row[1:] for row in table)


def run(text, **controls):
    table, controls = outcomes(text), {name: outcomes(c) for name, c in controls.items()}
    return Finished("", 1, later(table), 0, 0, 0.0, positions=table, controls=controls)


def worked():
    runs = {
        "a": {
            0: run("111 110 000", withheld="00 10 11"),
            1: run("101 000 111", withheld="11 - 00"),
            2: run("111 111 000", withheld="00 00 11"),
        },
        "b": {0: run("100 010 -")},
    }
    base = outcomes("- 001 111")
    return compared(runs, MEASURE, False, {"Base model": Base("a", later(base), base)})


def test_means_and_deviations_leave_out_a_sequence_that_crashed_in_a_run():
    _, positions, controls, _ = worked().tables()
    # Without the third sequence, the seeds of "a" win 100, 50 and 100% of first tasks.
    assert positions == [
        ["Method", "Seeds", "Task 1", "Task 2", "Task 3", "Success"],
        ["Base model", "", "0.0", "0.0", "100.0", "50.0"],
        ["a", "3", "83.3 ± 28.9", "66.7 ± 57.7", "66.7 ± 28.9", "66.7 ± 38.2"],
        ["b", "1", "50.0", "50.0", "0.0", "25.0"],
    ]
    assert controls == [
        ["Method", "Success", "Withheld"],
        ["a", "66.7 ± 38.2", "41.7 ± 52.0"],
        ["b", "25.0", ""],
    ]


def test_a_figure_that_one_seed_lacks_is_left_blank():
    runs = {"a": {0: run("11 11", withheld="1 1"), 1: replace(run("00 00"), positions=())}}
    _, positions, controls = compared(runs, MEASURE, False).tables()
    assert (positions[1], controls[1]) == (["a", "2", "", ""], ["a", "50.0 ± 70.7", ""])


def test_in_repeat_mode_the_last_column_is_the_success():
    heads = replace(worked(), mode="repeat").tables()[1][0]
    assert heads == ["Method", "Seeds", "Pass@1", "Pass@2", "Pass@3"]


def test_the_captions_explain_every_control_and_name_the_runs_that_are_left_out():
    result = worked()
    row = replace(result.standings[0], controls=dict.fromkeys(ROW_NAMES.values(), (0.5,)))
    paper = FORMATS["paper"].write(replace(result, standings=(row,), unfinished=("a seed 3",)))
    assert all(f"{name.capitalize()}: " in paper for name in ROW_NAMES.values())
    assert paper.count("diverged or unfinished: 1 run.") == 2
    # With model.start_from, the base model has been trained.
    assert "The base model is what training began with" in paper


def compiled(folder, body):
    """The text of the PDF, without spaces."""
    tools = ("pdflatex", "kpsewhich", "pdftotext")
    if not all(map(shutil.which, tools)) or not subprocess.getoutput("kpsewhich booktabs.sty"):
        pytest.skip("no LaTeX: apt-get install texlive-latex-recommended poppler-utils")
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    (folder / "body.tex").write_text(body, "utf-8")
    (folder / "main.tex").write_text(head + r"\begin{document}\input{body}\end{document}")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "main.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, input=b"").stdout.decode(
        "latin1"
    )
    assert "Output written" in log, log
    text = subprocess.check_output(["pdftotext", "-raw", folder / "main.pdf", "-"]).decode()
    return "".join(text.split()), log


LABELS = [
    "w/o curation",
    "γ = 0.3, λ ≤ 1",
    r"\input{/etc/hostname} \\ \end{table}",
    "[5pt] 50% R&D #1 {open",
    "*a--b---c <d> |e|",
    "a very long label that makes this table a good deal wider than the text of a page",
]


def test_the_papers_tables_compile_fit_the_page_and_show_every_label(tmp_path):
    result, labels = worked(), [*LABELS, *(f"row {n}." for n in range(70))]
    rows = tuple(replace(result.standings[0], label=label) for label in labels)
    paper = FORMATS["paper"].write(replace(result, standings=rows, differences=()))
    text, log = compiled(tmp_path, paper)
    assert "Overfull" not in log and "too large" not in log and "multiply" not in log
    for label in labels:
        assert text.count(f"{label}3 83.3 ± 28.9 66.7 ± 57.7".replace(" ", "")) == 1, label
    assert "Basemodel0.00.0100.050.0" in text


def test_no_character_stops_latex(tmp_path):
    ranges = [(0, 0x530), (0x1E00, 0x1E20), (0x2000, 0x2300), (0x4E2D, 0x4E2E), (0x1F600, 0x1F601)]
    lines = (latex_text(f"x{chr(code)}{chr(code)}") for each in ranges for code in range(*each))
    result = worked()
    rows = (replace(result.standings[0], label="$x_1^2$ ~ 中 é"), result.standings[1])
    tables = FORMATS["latex"].write(replace(result, standings=rows))
    text, log = compiled(tmp_path, "\n\n".join([tables, *lines]))
    assert "[U+4E2D]" in text and "Missing character" not in log
