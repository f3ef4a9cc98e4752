"""Build a large installation, and measure requests and pages in it."""

import argparse
import os
from pathlib import Path

from vestige.core.garbage import collect_rarely
from vestige.startup import start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["grow", "alone", "many", "pages", "survey"])
    parser.add_argument("home", type=Path, help="the installation's folder")
    parser.add_argument("--size", type=int, default=100_000, help="people, and certificates")
    parser.add_argument("--requests", type=int, default=1000, help="for the step many")
    parser.add_argument("--only", nargs="+", default=[], help="kinds of thing to survey")
    arguments = parser.parse_args()
    os.environ["VESTIGE_HOME"] = str(arguments.home)
    os.environ["VESTIGE_DATABASE_URL"] = os.environ.get("VESTIGE_TEST_DATABASE_URL", "")
    collect_rarely()
    start()
    from benchmarks.estate import caseload, pages, requests

    match arguments.step:
        case "grow":
            caseload.grow(arguments.size)
        case "alone":
            requests.alone()
        case "many":
            requests.many(arguments.requests, arguments.home.parent)
        case "pages":
            pages.time_all()
        case "survey":
            from benchmarks.estate import survey

            survey.time_all(arguments.size, arguments.only, arguments.home.parent)


if __name__ == "__main__":
    main()
