"""Each side of a git baseline has the packages that its own files name. They are small wheels that the tests make."""

import subprocess
import sys
import zipfile

import pytest
from repositories import BROKEN, GOOD, against, notes, passes
from uv import find_uv_bin


@pytest.fixture
def wheel(repo, tmp_path_factory, monkeypatch):
    """Makes a wheel that uv can find, and with `installed` puts it on the import path too."""
    wheels = tmp_path_factory.mktemp("wheels")
    site = tmp_path_factory.mktemp("environment") / "site-packages"
    site.mkdir()
    sys.path.append(str(site))
    monkeypatch.setenv("MARKSCHEME_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    for name, value in {"FIND_LINKS": wheels, "OFFLINE": 1, "CACHE_DIR": tmp_path_factory.mktemp("uv")}.items():
        monkeypatch.setenv(f"UV_{name}", str(value))

    def make(name, version, code, requires=(), installed=False):
        info = f"{name}-{version}.dist-info"
        needs = "".join(f"Requires-Dist: {line}\n" for line in requires)
        files = {
            f"{name}.py": code,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(wheels / f"{name}-{version}-py3-none-any.whl", "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
            if installed:
                archive.extractall(site)
        return wheels / f"{name}-{version}-py3-none-any.whl"

    repo.write("agent.py", "from shopsdk import answer")
    return make


def poetry_lock(version):
    other_platform = f'name = "elsewhere"\nversion = "{version}"\nmarkers = "sys_platform == \'nowhere\'"'
    return f'[[package]]\nname = "shopsdk"\nversion = "{version}"\n\n[[package]]\n{other_platform}\n'


FILES = {
    "requirements.txt": lambda version: (
        f"\ufeff# pins\r\nShopSDK=={version} \\\r\n  --hash=sha256:00\r\n-e .\r\nprivate\r\n"
    ),
    "requirements/base.txt": lambda version: f"shopsdk=={version}  # pinned\nelsewhere=={version}; os_name == 'none'",
    "pyproject.toml": lambda version: f'[project]\ndependencies = ["shopsdk=={version}"]',
    "poetry.lock": poetry_lock,
    "Pipfile.lock": lambda version: f'{{"default": {{"shopsdk": {{"version": "=={version}"}}}}}}',
    "pylock.toml": lambda version: f'[[packages]]\nname = "shopsdk"\nversion = "{version}"',
}


@pytest.mark.parametrize("name", FILES)
def test_a_bump_that_breaks_the_agent_is_a_regression(repo, wheel, name):
    wheel("shopsdk", "1.0", GOOD)
    wheel("shopsdk", "2.0", BROKEN, installed=True)
    repo.write(name, FILES[name]("1.0"))
    repo.commit()
    repo.write(name, FILES[name]("2.0"))
    result = against()
    assert (result.verdict, passes(result)) == ("regressed", {"v@main": 6, "v": 3})
    assert "Packages differ from those of main" in notes(result)
    assert "shopsdk 1.0 → 2.0." in notes(result)


def test_a_bump_in_uv_lock_that_is_not_installed_yet_is_measured_and_cached(repo, wheel):
    def lock(version):
        settings = f'name = "app"\nversion = "0"\nrequires-python = ">=3.11"\ndependencies = ["shopsdk=={version}"]'
        repo.write("pyproject.toml", f"[project]\n{settings}")
        subprocess.run([find_uv_bin(), "lock", "--python", sys.executable], check=True, capture_output=True)

    wheel("shopsdk", "1.0", GOOD, installed=True)
    newer = wheel("shopsdk", "2.0", BROKEN)
    lock("1.0")
    repo.commit()
    lock("2.0")
    assert passes(against()) == {"v@main": 6, "v": 3}
    newer.unlink()
    assert passes(against()) == {"v@main": 6, "v": 3}


def test_an_earlier_release_gets_what_it_needs_and_keeps_the_installed_release_of_the_rest(repo, wheel):
    wheel("shopsdk", "1.0", "from shophelper import answer\nimport shopcommon", ["shophelper", "shopcommon"])
    wheel("shopsdk", "2.0", BROKEN, installed=True)
    wheel("shophelper", "1.0", GOOD)
    wheel("shopcommon", "1.0", "", installed=True)
    wheel("shopcommon", "9.0", "raise ImportError")
    repo.write("requirements.txt", "shopsdk<2")
    repo.commit()
    repo.write("requirements.txt", "shopsdk>=2")
    assert passes(against()) == {"v@main": 6, "v": 3}


def test_wheels_that_are_kept_in_the_repository(repo, wheel):
    for version, code in (("1.0", GOOD), ("2.0", BROKEN)):
        repo.commit()
        made = wheel("shopsdk", version, code)
        made.rename(repo.path / made.name)
        repo.write("requirements.txt", f"./{made.name}")
    assert passes(against()) == {"v@main": 6, "v": 3}


def test_a_package_that_the_change_added_is_absent_from_the_old_side(repo, wheel):
    wheel("shopsdk", "1.0", BROKEN, installed=True)
    repo.write("agent.py", f"try:\n    from shopsdk import answer\nexcept ImportError:\n    {GOOD}")
    repo.write("requirements.txt", "")
    repo.commit()
    repo.write("requirements.txt", "shopsdk")
    assert passes(against()) == {"v@main": 6, "v": 3}


def test_a_pin_of_a_package_that_was_needed_all_along_does_not_hide_it(repo, wheel):
    wheel("shopsdk", "1.0", "from shophelper import answer", ["shophelper"], installed=True)
    wheel("shophelper", "1.0", GOOD, installed=True)
    repo.write("requirements.txt", "shopsdk")
    repo.commit()
    repo.write("requirements.txt", "shopsdk>=1\nshophelper<2")
    result = against()
    assert (result.verdict, "Both allow the installed release of shopsdk" in notes(result)) == ("ok", True)


def test_a_worker_needs_none_of_our_own_dependencies(repo, wheel):
    ours = ("pydantic", "pydantic_core", "numpy", "psutil")
    for name in ours:
        wheel(name, "0.0.1", "raise ImportError")
    repo.write("agent.py", "def answer(text): return {'answer': text, 'trace': ({'role': 'user', 'content': text},)}")
    repo.write("requirements.txt", "".join(f"{name}==0.0.1\n" for name in ours))
    repo.commit()
    repo.write("requirements.txt", "")
    assert passes(against()) == {"v@main": 6, "v": 6}


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("requirements.txt", "shopsdk==1.0", "shopsdk==2.0"),
        ("uv.lock", "1", "2"),
        ("pixi.lock", "1", "2"),
        ("requirements.txt", "a b", "a c"),
        ("requirements.txt", "-r gone.txt", ""),
    ],
)
def test_packages_that_cannot_be_installed_are_never_ok(repo, wheel, name, old, new):
    wheel("shopsdk", "2.0", GOOD, installed=True)
    repo.write(name, old)
    repo.commit()
    assert against().verdict == "ok"
    repo.write(name, new)
    result = against()
    assert (result.verdict, "requires cannot be installed" in result.stopped) == ("inconclusive", True)
