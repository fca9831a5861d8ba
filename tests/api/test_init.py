import os
import pty

from repositories import Repository

AGENT = """
def _helper(text): ...
def look_up(order): ...
def two(question, user): ...
def answer(question, tone="kind"):
    import openai
    return "words that a right answer has"
"""


def with_an_agent(folder):
    repository = Repository(folder.path)
    repository.write("shop/desk.py", AGENT)
    repository.write("shop/broken.py", "import openai\ndef (")
    repository.write("plain.py", "def ask(question): ...")
    repository.write("tests/test_desk.py", AGENT)
    repository.commit()
    return repository


def test_an_eval_of_ones_own_agent_finds_an_edit_that_breaks_it(folder):
    repository = with_an_agent(folder)
    assert "markscheme run --baseline git:HEAD" in folder.cli("init", "--agent", "shop.desk:answer").out
    repository.commit()
    assert folder.cli("run", "--baseline", "git:HEAD").code == 0
    repository.write("shop/desk.py", AGENT.replace("right", "wrong"))
    assert folder.cli("run", "--baseline", "git:HEAD").code == 1


def test_a_terminal_is_asked_which_function_is_the_agent(folder):
    with_an_agent(folder)
    ours, theirs = pty.openpty()
    os.write(ours, b"2\n")
    assert folder.spawn("init", stdin=theirs, stdout=theirs, stderr=theirs).wait(60) == 0
    shown = os.read(ours, 10_000).decode()
    os.close(ours)
    os.close(theirs)
    assert [line.split()[-1] for line in shown.splitlines() if "shop." in line] == [
        "shop.desk:answer",
        "shop.desk:look_up",
    ]
    assert '"shop.desk:look_up"' in (folder.path / "markscheme.yaml").read_text()


def test_a_script_gets_the_example_and_is_told_of_the_agent(folder):
    with_an_agent(folder)
    assert "markscheme init --agent shop.desk:answer" in folder.cli("init").out
    assert (folder.path / "helpdesk.py").exists()


def test_a_file_name_is_refused_as_an_agent_and_nothing_is_written(folder):
    ran = folder.cli("init", "--agent", "agent.py")
    assert (ran.code, "module:function" in ran.err, list(folder.path.iterdir())) == (2, True, [])
