"""A user's folder, and the ways in which a user works in it."""

import io
import json
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import markscheme
from markscheme.cli import main

REPO = Path(__file__).parent.parent


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
        return file

    def jsonl(self, name, rows):
        return self.write(name, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))

    def eval(self, cases=None, **settings):
        """Write markscheme.yaml. `cases` is a list, or a count of cases with input and expected answer `q0`, ..."""
        if isinstance(cases, int):
            cases = [{"id": f"c{n}", "input": f"q{n}", "expected": f"q{n}"} for n in range(cases)]
        if cases is not None:
            self.jsonl("cases.jsonl", cases)
        self.write("markscheme.yaml", json.dumps({"cases": "cases.jsonl", **settings}, indent=1, ensure_ascii=False))

    def recorded(self, name, answers):
        """A variant of recorded answers, from a mapping of case ids to text or to records."""
        rows = [{"id": id, **(item if isinstance(item, dict) else {"answer": item})} for id, item in answers.items()]
        self.jsonl(f"{name}.jsonl", rows)
        return {"answers": f"{name}.jsonl"}

    def lines(self, run):
        """The run's export, by case id. Of several samples, the last."""
        return {line["case"]: line for line in markscheme.export(run, project=self.path)}

    def cli(self, *args):
        """The command line, in this process."""
        out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="") for _ in range(2))
        argv, sys.argv = sys.argv, ["markscheme", *map(str, args)]
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            with redirect_stdout(out), redirect_stderr(err):
                main()
        except SystemExit as exit:
            code = exit.code or 0
        finally:
            sys.argv = argv
            signal.signal(signal.SIGTERM, on_terminate)
        ran = Ran(code, *(stream.detach().getvalue().decode() for stream in (out, err)))
        assert "Traceback" not in ran.err, ran.err
        return ran

    def spawn(self, *args, **options):
        """The command line, as a process of its own."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", **options}
        return subprocess.Popen([sys.executable, "-m", "markscheme", *map(str, args)], cwd=self.path, **options)
