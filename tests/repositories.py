"""A user's folder that is a git repository."""

import os
import subprocess

from folders import Folder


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
