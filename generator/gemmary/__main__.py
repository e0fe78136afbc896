"""The `gemmary` command's entry point."""

import gc
import signal


def run() -> None:
    # Until a command starts there is nothing to tidy, so Ctrl-C may simply end the process.
    if (handler := signal.getsignal(signal.SIGINT)) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Nothing here makes cycles worth finding, and looking takes a third of a large `check`.
    gc.set_threshold(100_000)
    from gemmary.cli.main import main

    try:
        signal.signal(signal.SIGINT, handler)
        main()
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        gc.freeze()


if __name__ == "__main__":
    run()
