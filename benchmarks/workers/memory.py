"""One worker's resident memory after each erasure from a model, which is three jobs."""

import argparse
import time
from pathlib import Path

import psutil

from benchmarks.workers.running import install, workers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="a new folder for the installation")
    parser.add_argument("--jobs", type=int, default=51)
    arguments = parser.parse_args()
    install(arguments.home)
    from benchmarks.workers.office import Office, demo_members
    from vestige.cases.models import Case
    from vestige.jobs.models import Job

    office, members = Office(), demo_members()
    with workers(1, arguments.home) as (worker,):
        process = psutil.Process(worker.process.pid)
        for member in members:
            office.file(member)
            while Case.objects.open().exists():
                office.tend()
                time.sleep(0.5)
            time.sleep(2)  # The job's thread tidies up after the request has closed.
            jobs, megabytes = Job.objects.count(), process.memory_info().rss / 1e6
            print(f"{jobs} jobs: {megabytes:.0f} MB, {process.num_fds()} open files", flush=True)
            if jobs >= arguments.jobs:
                break


if __name__ == "__main__":
    main()
