"""The `slotsim` command, and `python -m slotsim`."""

import gc


def main() -> None:
    # What the imports make lives to the end, and to collect among it takes a fifth of the start.
    gc.disable()
    from slotsim import cli

    gc.freeze()
    gc.enable()
    cli.main()


if __name__ == "__main__":
    main()
