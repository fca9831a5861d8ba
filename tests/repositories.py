"""A user's folder that is a git repository."""

import os
import subprocess

from folders import Folder

import markscheme

GOOD = "def answer(text): return text\n"
BROKEN = "def answer(text): return 'no' if text in ('q0', 'q1', 'q2') else text\n"
AGENT = {"v": {"python": "agent:answer"}}


class Repository(Folder):
    def __init__(self, path):
        super().__init__(path)
        self.git("init", "-q", "-b", "main")

    def git(self, *args):
        who = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", *who, *map(str, args)]
        return subprocess.run(
            command, cwd=self.path, env=environment, check=True, capture_output=True, text=True
        ).stdout

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "A change")
        return self.git("rev-parse", "HEAD").strip()


def against(ref="main", project=None, **options):
    return markscheme.run(project, baseline=f"git:{ref}", **options)


def passes(result):
    return {run.variant: run.cases["pass"] for run in result.runs}


def notes(result):
    return " ".join(note for run in result.runs for note in run.notes)
