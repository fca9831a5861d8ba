"""The command line as a whole process. It imports nothing slow before it can handle Ctrl-C."""

import os
import signal
import sys
import threading

_STOPPED = b"\nStopped. No call is paid for twice. To go on, run the same command with --resume.\n"


def run_program() -> None:
    # An exception raised inside an import can be lost, or turn into another error, so these handlers exit.
    command = sys.argv[1:2]
    audits_prompt = command == ["audit"] and "--prompt" in sys.argv
    calls_models = (command in (["run"], ["rejudge"], ["blame"]) or audits_prompt) and "--dry-run" not in sys.argv

    def stop(number: int, frame: object) -> None:
        if calls_models:
            os.write(2, _STOPPED if command == ["run"] else b"\nStopped.\n")
        os._exit(3 if calls_models else 128 + number)

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    from markscheme.cli import common, main

    if not calls_models:  # those commands keep the handler until their work begins
        for number, handler in before.items():
            signal.signal(number, handler)
    common.STDOUT.may_reserve = True
    try:
        main()
    except SystemExit as exit:
        if threading.active_count() > 1:  # Python also waits for the daemon threads of a pool
            from markscheme.cli.signals import exit_despite_threads

            exit_despite_threads(exit.code if isinstance(exit.code, int) else int(exit.code is not None))
        raise
    finally:
        common.STDOUT.close()
