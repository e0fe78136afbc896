import gc


def run() -> None:
    # Nothing here makes cycles worth finding, and looking takes a third of a large `check`.
    gc.set_threshold(100_000)
    from gemmary.cli.main import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
