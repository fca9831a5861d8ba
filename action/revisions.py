"""Finds the revision to compare with, and fetches only what the clone lacks of it."""

import base64
import os
import subprocess
from pathlib import Path
from typing import Any


class BaseNotFound(Exception):
    pass


class Clone:
    def __init__(self, folder: Path, token: str) -> None:
        self._folder = folder
        self._token = token

    def base(self, event: dict[str, Any], named: str) -> str:
        """As `--baseline git:` takes it."""
        if named.endswith("..."):
            return self._merge_base(named.removesuffix("...").removeprefix("origin/"))
        if named:
            return self._revision(named)
        if "merge_group" in event:
            return self._revision(event["merge_group"]["base_sha"])
        if "pull_request" in event:
            return self._base_of(event["pull_request"])
        before = event.get("before", "")
        if before.strip("0") and (self._has(before) or self._fetch_commit(before)):  # a forced push may have lost it
            return str(before)
        base = self._merge_base(event["repository"]["default_branch"])
        is_head = self._git("merge-base", base.removesuffix("..."), "HEAD") == self._git("rev-parse", "HEAD")
        parents = self._parents()
        return self._revision(parents[0]) if is_head and parents else base

    def _base_of(self, pull_request: dict[str, Any]) -> str:
        """By default, actions/checkout gives the pull request merged into its base, which is then the first parent."""
        parents = self._parents()
        if parents[1:] == [pull_request.get("head", {}).get("sha")]:
            return self._revision(parents[0])
        return self._merge_base(pull_request["base"]["ref"])

    def _parents(self) -> list[str]:
        """Also where a shallow clone lacks them."""
        header = (self._git("cat-file", "commit", "HEAD") or "").partition("\n\n")[0]
        return [line.removeprefix("parent ") for line in header.splitlines() if line.startswith("parent ")]

    def _revision(self, name: str) -> str:
        for known in (name, f"origin/{name}"):
            if self._has(known):
                return known
        if "~" in name or "^" in name:  # it counts back through history that the clone lacks
            if self._is_shallow() and self._fetch("--unshallow", "origin") and self._has(name):
                return name
        elif self._fetch_commit(name.removeprefix("origin/")):
            return self._git("rev-parse", "FETCH_HEAD^{commit}") or name
        raise BaseNotFound(name)

    def _merge_base(self, branch: str) -> str:
        remote = f"origin/{branch}"
        if self._git("merge-base", remote, "HEAD") is None:
            deepen = ["--unshallow"] if self._is_shallow() else []
            head = self._git("rev-parse", "HEAD") or "HEAD"
            wanted = f"+refs/heads/{branch}:refs/remotes/{remote}"
            # HEAD is named for its history. It may also be a commit that an earlier step made.
            if not self._fetch(*deepen, "origin", wanted, head) and not self._fetch(*deepen, "origin", wanted):
                raise BaseNotFound(branch)
        return f"{remote}..."

    def _has(self, name: str) -> bool:
        return self._git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}") is not None

    def _is_shallow(self) -> bool:
        return self._git("rev-parse", "--is-shallow-repository") == "true"

    def _fetch_commit(self, name: str) -> bool:
        depth = ["--depth=1"] if self._is_shallow() else []
        return self._fetch(*depth, "--", "origin", name)

    def _fetch(self, *args: str) -> bool:
        """With the checkout's credentials, or else with the token, which is sent to GitHub alone and not stored."""
        command = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *args)
        if self._git(*command) is not None:
            return True
        key = f"http.{os.environ.get('GITHUB_SERVER_URL', 'https://github.com')}/.extraheader"
        credentials = base64.b64encode(f"x-access-token:{self._token}".encode()).decode()
        settings = {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": key, "GIT_CONFIG_KEY_1": key}
        settings |= {"GIT_CONFIG_VALUE_0": "", "GIT_CONFIG_VALUE_1": f"Authorization: basic {credentials}"}
        return bool(self._token) and self._git(*command, settings=settings) is not None

    def _git(self, *args: str, settings: dict[str, str] | None = None) -> str | None:
        """None if it fails. Only the last try of a fetch prints why."""
        environment = os.environ | {"GIT_TERMINAL_PROMPT": "0"} | (settings or {})
        errors = None if settings else subprocess.DEVNULL
        done = subprocess.run(["git", *args], cwd=self._folder, env=environment, stdout=subprocess.PIPE, stderr=errors)
        return None if done.returncode else done.stdout.decode(errors="replace").strip()
