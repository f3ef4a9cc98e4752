"""Index LFW where it lies, and search it with selfies, also among a million vectors."""

import argparse
from pathlib import Path

from benchmarks.workers.running import install


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="LFW: a folder for each person")
    parser.add_argument("home", type=Path, help="a new folder for the installation")
    parser.add_argument("--vectors", type=int, default=1_000_000)
    arguments = parser.parse_args()
    install(arguments.home, VESTIGE_TRAINING_FOLDERS=str(photos := arguments.photos.resolve()))
    from benchmarks.training_set import indexing, searching

    training_set = indexing.measure(photos)
    searching.measure_finding(training_set)
    searching.pad(training_set, arguments.vectors)
    searching.measure_time(photos)


if __name__ == "__main__":
    main()
