import gc


def main() -> None:
    # Imports make no garbage, and collecting during them is a tenth of a short command's time.
    gc.disable()
    from routines.cli.main import cli

    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    try:
        cli(prog_name="routines")
    finally:
        gc.freeze()  # Nor is there anything worth collecting at exit.


if __name__ == "__main__":
    main()
