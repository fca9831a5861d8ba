import subprocess
import sys

import markscheme


def test_prune_is_refused_while_a_run_uses_the_store(folder, server):
    def prune():
        return subprocess.run([sys.executable, "-m", "markscheme", "prune", "--keep", "1"], capture_output=True)

    folder.eval(1, variants={"v": server.model()}, graders={"g": {"check": "equals"}})
    markscheme.run()
    tried = []
    server.reply = lambda request: tried.append(prune()) or request.user
    assert markscheme.run(fresh=True).exit_code == 0
    assert [(done.returncode, b"Another command is using" in done.stderr) for done in tried] == [(2, True)]
    assert len(markscheme.runs()) == 2
    assert (prune().returncode, len(markscheme.runs())) == (0, 1)
