"""Users' files change whole or not at all."""

import resource
import signal
import subprocess
import sys

import pytest

from markscheme.core.errors import MarkschemeError
from markscheme.spec.writing import changing_files


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_failure_in_one_file_leaves_every_file_and_folder_as_it_was(tmp_path):
    (tmp_path / "a").write_text("one\n")
    (tmp_path / "b").write_text("old")
    (tmp_path / "folder").mkdir()
    before = contents(tmp_path)

    def change():
        with changing_files() as changes:
            changes.append_lines(tmp_path / "a", ["two"])
            changes.append_lines(tmp_path / "new/deep/c", ["first"])
            changes.write(tmp_path / "folder", ["A folder cannot be replaced."])
            changes.write(tmp_path / "b", ["new"])

    with pytest.raises(MarkschemeError, match="folder cannot be written"):
        change()
    assert contents(tmp_path) == before


def test_a_disk_that_fills_in_the_middle_of_a_line_leaves_the_cases_as_they_were(folder):
    folder.eval([{"id": "long", "input": "x" * 100_000}], graders={"r": {"check": "refusal"}})
    before = contents(folder.path)
    room = len(before["cases.jsonl"]) + 10

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    process = folder.spawn("add", "--input", "A question that is longer than the room.", preexec_fn=limit_file_size)
    _, error = process.communicate()
    assert (process.returncode, "cases.jsonl cannot be written" in error) == (2, True), error
    assert contents(folder.path) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_process_that_is_ended_while_it_writes_leaves_nothing(tmp_path, number):
    program = f"""
import pathlib, signal
from markscheme.spec.writing import write_new_files
signal.signal({number}, signal.SIG_DFL)
def pieces():
    yield "half"
    signal.raise_signal({number})
write_new_files(pathlib.Path("out").absolute(), {{"a": ["whole"], "b": pieces()}})
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=False).returncode == 128 + number
    assert contents(tmp_path) == {}
