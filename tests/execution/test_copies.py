"""Each side of a git baseline has its own files."""

import json
import shutil
import subprocess

import pytest
from dialects import EQUALS
from folders import Folder
from repositories import AGENT, BROKEN, GOOD, Repository, against, notes, passes

import markscheme
from markscheme.api.project import open_project
from markscheme.execution.versions.version import Versions
from markscheme.store import runs

READS_INDEX = "def answer(text): return text + open('index/ending.txt').read()\n"
BUILD = """
import os, pathlib
pathlib.Path('index').mkdir(exist_ok=True)
pathlib.Path('index/ending.txt').write_text({ending!r})
open(os.environ['BUILDS'], 'a').write({ending!r} + '\\n')
"""


@pytest.fixture
def indexed(repo, monkeypatch, tmp_path_factory):
    """An agent that reads an index, which git ignores. The change breaks the script that builds the index."""
    repo.builds = tmp_path_factory.mktemp("outside") / "builds"
    monkeypatch.setenv("BUILDS", str(repo.builds))
    repo.write(".gitignore", "__pycache__\nindex/\n")
    repo.write("index/ending.txt", "mine")
    repo.write("agent.py", READS_INDEX)
    repo.write("build.py", BUILD.format(ending=""))
    repo.eval(variants=AGENT, graders=EQUALS, setup="python3 build.py")
    repo.commit()
    repo.write("build.py", BUILD.format(ending="!"))
    return repo


def test_each_side_builds_its_own_index_once_and_the_users_is_left_alone(indexed):
    assert passes(against()) == passes(against()) == {"v@main": 6, "v": 0}
    assert sorted(indexed.builds.read_text().splitlines()) == ["", "!"]
    indexed.write("build.py", BUILD.format(ending="?"))
    assert passes(markscheme.run()) == {"v": 0}
    assert indexed.builds.read_text().splitlines()[2:] == ["?"]
    assert (indexed.path / "index/ending.txt").read_text() == "mine"


def test_a_dry_run_does_not_run_setup(indexed):
    assert markscheme.dry_run(baseline="git:main").attempts == 12
    assert not indexed.builds.exists()


def test_what_one_run_writes_is_gone_in_the_next(indexed):
    spoils = (
        "import atexit\natexit.register(lambda: [open(f, 'a').write('x(') for f in ('index/ending.txt', __file__)])\n"
    )
    indexed.write("build.py", BUILD.format(ending=""))
    indexed.write("agent.py", f"import os\nos.mkdir('left')\n{spoils}{READS_INDEX}")
    indexed.commit()
    assert passes(against()) == passes(against()) == {"v@main": 6, "v": 6}


def test_a_setup_that_fails_is_shown_with_its_output(indexed):
    indexed.write("build.py", "raise SystemExit('No documents.')")
    ran = indexed.cli("run", "--baseline", "git:main")
    assert ran.code == 2
    assert "status 1 in the working tree.\nNo documents." in ran.err


def test_the_change_that_adds_setup_can_be_compared(repo):
    repo.commit()
    repo.write("build.py", "open('made.py', 'w').write('def answer(text): return text')")
    repo.eval(variants={"v": {"python": "made:answer"}}, graders=EQUALS, setup=["python3", "build.py"])
    assert passes(against()) == {"v@main": 6, "v": 6}


def test_a_disk_cache_of_answers_is_not_shared(repo):
    cached = """
import os
def answer(text):
    os.makedirs('cache', exist_ok=True)
    if not os.path.exists(f'cache/{text}'):
        with open(f'cache/{text}', 'w') as file: file.write(WORD or text)
    return open(f'cache/{text}').read()
"""
    repo.write(".gitignore", "cache/\n")
    repo.write("agent.py", f"WORD = ''{cached}")
    repo.commit()
    markscheme.run()
    repo.write("agent.py", f"WORD = 'no'{cached}")
    assert passes(against()) == {"v@main": 6, "v": 0}


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("ENDING = open('data/ending.txt').read()\ndef answer(text): return text + ENDING", 2),
        ("def answer(text): return text + (open('data/ending.txt').read() if text == 'q1' else '')", 3),
        (
            "import pathlib\ndef answer(t): return t + (pathlib.Path(__file__).parent / 'data/ending.txt').read_text()",
            3,
        ),
    ],
)
def test_an_ignored_file_is_named_with_both_keys_and_can_be_shared(repo, code, status):
    repo.write(".gitignore", "data/*\n!.gitkeep\n")
    repo.write("data/.gitkeep", "")
    repo.write("data/ending.txt", "")
    repo.write("agent.py", code)
    repo.commit()
    ran = repo.cli("run", "--baseline", "git:main")
    said = " ".join((ran.out + ran.err).split())
    assert ran.code == status
    assert all(word in said for word in ("git ignores data/ending.txt", "`shared:`", "`setup:`")), said
    repo.eval(variants=AGENT, graders=EQUALS, shared=["data"])
    assert passes(against()) == {"v@main": 6, "v": 6}


def test_an_error_that_names_no_file_lists_the_ignored_ones(repo):
    repo.write(".gitignore", "shop.db\n")
    repo.write("shop.db", "x")
    repo.write("agent.py", "def answer(text): raise ValueError('no such table')")
    repo.commit()
    assert "lacks what git ignores: shop.db" in against().stopped


def test_env_files_and_generated_modules_are_on_both_sides_and_other_ignored_files_on_neither(repo):
    repo.write(".gitignore", ".env\n*_pb2.py\ngenerated/\n*.bin\n")
    for name in (".env", "shop/__init__.py", "shop/order_pb2.py", "shop/generated/client.py", "shop/index.bin"):
        repo.write(name, "")
    imports = "import os, shop.order_pb2, shop.generated.client\n"
    repo.write("agent.py", f"{imports}assert os.path.exists('.env') and not os.path.exists('shop/index.bin')\n{GOOD}")
    repo.commit()
    assert passes(against()) == {"v@main": 6, "v": 6}


def test_env_files_and_shared_paths_need_not_be_ignored(repo):
    repo.write("agent.py", "def answer(text): return text + open('.env').read() + open('models/a/ending').read()")
    repo.eval(variants=AGENT, graders=EQUALS, shared=["models/a", "models/*/ending"])
    repo.commit()
    repo.write(".env", "")
    repo.write("models/a/ending", "")
    assert passes(against()) == {"v@main": 6, "v": 6}


def test_the_working_trees_copy_has_new_edited_and_hidden_edits_and_lacks_deleted_files(repo):
    repo.write(
        "agent.py", "import glob\ndef answer(t): return ''.join(open(f).read() for f in sorted(glob.glob('*.txt')))"
    )
    for name in "abc":
        repo.write(f"{name}.txt", name)
    repo.commit()
    against()
    (repo.path / "a.txt").unlink()
    repo.git("update-index", "--assume-unchanged", "c.txt")
    for name in ("b", "c", "新 d"):
        repo.write(f"{name}.txt", name.upper())
    against()
    assert [repo.lines(run)["c0"]["answer"] for run in ("v@main", "v")] == ["abc", "BC新 D"]


def test_a_run_records_its_version(repo):
    def recorded(variant="v"):
        return runs.find_run(open_project(None).store, "markscheme", variant).plan.version

    first = repo.commit()
    repo.git("switch", "-c", "work")
    repo.write("agent.py", BROKEN)
    against()
    old = recorded("v@main")
    edited = recorded()
    assert (old.id, old.commit, old.branch, old.dirty) == (first, first, "main", False)
    assert (edited.commit, edited.branch, edited.dirty) == (first, "work", True)
    second = repo.commit()
    markscheme.run()
    assert (recorded().id, recorded().commit, recorded().dirty) == (edited.id, second, False)
    repo.write("agent.py", GOOD)
    markscheme.run()
    assert recorded().id != edited.id


@pytest.fixture
def with_submodule(repo, tmp_path_factory):
    library = Repository(tmp_path_factory.mktemp("library"))
    library.write("words.py", GOOD)
    library.commit()
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", library.path.as_uri(), "library")
    repo.write("agent.py", "from library.words import answer")
    repo.commit()
    return library


@pytest.mark.parametrize("change", ["edited", "moved", "vendored"])
def test_the_old_side_has_its_submodule(repo, with_submodule, change):
    folder = "library"
    if change == "moved":
        repo.git("mv", "library", folder := "elsewhere")
    elif change == "vendored":
        repo.git("rm", "library")
    repo.write(f"{folder}/words.py", BROKEN)
    repo.write("agent.py", f"from {folder}.words import answer")
    assert passes(against()) == {"v@main": 6, "v": 3}


def test_a_submodule_that_a_shallow_clone_lacks_is_fetched_or_explained(
    repo, with_submodule, tmp_path_factory, monkeypatch
):
    allowed = ("-c", "protocol.file.allow=always")
    with_submodule.write("words.py", BROKEN)
    with_submodule.commit()
    repo.git(*allowed, "submodule", "update", "--remote")
    repo.commit()
    clone = tmp_path_factory.mktemp("clone")
    repo.git(*allowed, "clone", "--recurse-submodules", "--shallow-submodules", repo.path.as_uri(), clone)
    with pytest.raises(markscheme.MarkschemeError, match=r"submodule library .* `git -C library fetch --unshallow`"):
        against("HEAD~1", clone)
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    assert passes(against("HEAD~1", clone)) == {"v@HEAD~1": 6, "v": 3}


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_the_old_side_has_the_content_of_lfs_files(repo, monkeypatch):
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    repo.git("lfs", "install", "--local", "--skip-smudge")
    repo.git("lfs", "track", "*.bin")
    repo.write("letter.bin", "q")
    repo.write("agent.py", "def answer(text): return open('letter.bin').read() + text[1:]")
    repo.commit()
    (repo.path / ".gitattributes").unlink()
    repo.write("letter.bin", "x")
    assert passes(against()) == {"v@main": 6, "v": 0}


def test_lfs_content_that_cannot_be_had_is_an_error(repo):
    repo.write("letter.bin", f"version https://git-lfs.github.com/spec/v1\noid sha256:{'1' * 64}\nsize 1\n")
    repo.commit()
    repo.write("letter.bin", "x")
    with pytest.raises(markscheme.MarkschemeError, match=r"letter\.bin is kept in Git LFS"):
        against()


def test_a_blobless_clone_fetches_once(repo, tmp_path_factory):
    for edition in "ab":
        for number in range(20):
            repo.write(f"docs/{number}.txt", f"{edition}{number}")
        repo.commit()
    repo.git("config", "uploadpack.allowFilter", "true")
    clone = tmp_path_factory.mktemp("clone")
    repo.git("clone", "--filter=blob:none", repo.path.as_uri(), clone)
    before = len(list(clone.glob(".git/objects/pack/*.pack")))
    assert against("HEAD~1", clone).verdict == "ok"
    assert len(list(clone.glob(".git/objects/pack/*.pack"))) == before + 1


def test_node_packages_are_shared_without_exposing_the_users_folder_or_workspace(repo):
    repo.write(".gitignore", "node_modules\n")
    repo.write("node_modules/@vendor/sdk/letter", "q")
    repo.write("packages/own/ending", "")
    (repo.path / "node_modules/own").symlink_to("../packages/own")
    reads = "open('node_modules/@vendor/sdk/letter').read() + text[1:] + open('node_modules/own/ending').read()"
    repo.write("agent.py", f"def answer(text): return {reads}")
    repo.commit()
    repo.write("packages/own/ending", "!")
    assert passes(against()) == {"v@main": 6, "v": 0}
    repo.eval(variants=AGENT, graders=EQUALS, setup="rm -rf node_modules/*")  # as `npm ci` begins
    against()
    assert (repo.path / "node_modules/@vendor/sdk/letter").exists()


def test_the_old_side_does_not_get_todays_node_packages_when_the_lock_differs(repo):
    def lock(version):
        repo.write("package-lock.json", json.dumps({"packages": {"node_modules/sdk": {"version": version}}}))

    repo.write(".gitignore", "node_modules\n")
    repo.write("node_modules/sdk/index.js", "")
    repo.write("agent.py", "import os\ndef answer(text): return 'new' if os.path.exists('node_modules') else text")
    lock("1.0.0")
    repo.commit()
    lock("2.0.0")
    result = against()
    assert (passes(result), "sdk 1.0.0 → 2.0.0" in notes(result)) == ({"v@main": 6, "v": 0}, True)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_a_node_agent_gets_its_own_packages_from_setup_and_is_not_ok_without(repo, monkeypatch, tmp_path_factory):
    def install(version, answer):
        package = Folder(tmp_path_factory.mktemp("sdk"))
        package.write("package.json", json.dumps({"name": "sdk", "version": version}))
        package.write("index.js", f"module.exports = text => {answer}")
        shutil.make_archive(repo.path / f"sdk-{version}", "gztar", package.path.parent, package.path.name)
        subprocess.run(["npm", "install", f"./sdk-{version}.tar.gz"], check=True, capture_output=True)

    for name, value in {"offline": "true", "audit": "false", "cache": tmp_path_factory.mktemp("npm")}.items():
        monkeypatch.setenv(f"npm_config_{name}", str(value))
    variants = {"v": {"command": ["node", "agent.js"]}}
    repo.write(".gitignore", "node_modules\n")
    repo.write("package.json", "{}")
    repo.write("agent.js", "console.log(require('sdk')(require('fs').readFileSync(0, 'utf8').trim()))")
    repo.eval(2, variants=variants, graders=EQUALS, gate={"confirm": False})
    install("1.0.0", "text")
    repo.commit()
    assert passes(against()) == {"v@main": 2, "v": 2}
    install("2.0.0", "'no'")
    assert "setup: npm ci" in against().stopped
    repo.eval(variants=variants, graders=EQUALS, gate={"confirm": False}, setup="npm ci")
    assert passes(against()) == {"v@main": 2, "v": 0}
    assert "'no'" in (repo.path / "node_modules/sdk/index.js").read_text()


def test_many_commits_need_one_copy_if_each_is_closed(repo):
    commits = []
    for number in range(5):
        repo.write(f"only-{number}/number.txt", str(number))
        shutil.rmtree(repo.path / f"only-{number - 1}", ignore_errors=True)
        commits.append(repo.commit())
    folders = set()
    with Versions(repo.path) as versions:
        for number, commit in enumerate(commits):
            origin = versions.at_revision(repo.path, commit)
            assert [path.name for path in origin.root.glob("only-*")] == [f"only-{number}"]
            folders.add(origin.root)
            origin.version.close()
    assert len(folders) == 1
