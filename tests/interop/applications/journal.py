"""The file, named by JOURNAL, in which jobs note that they ran."""

import os


def note(run: str) -> None:
    # One short append is atomic, so workers need no lock.
    with open(os.environ["JOURNAL"], "a") as journal:
        journal.write(f"{run}\n")
