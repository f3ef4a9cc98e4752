"""The demo's worker. It leaves the chores to the demo's own process, which prints the mail."""

import gc

from django.conf import settings

from vestige.startup import start

if __name__ == "__main__":
    gc.set_threshold(100_000)  # As the command line does, to import torch sooner.
    start()
    from vestige.jobs.models import Queue
    from vestige.worker.process import work

    # Or it would leave its notices to be sent by hand.
    settings.SENDS_MAIL = True
    work(Queue.values)
