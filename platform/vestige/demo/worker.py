"""The demo's worker. It leaves the chores to the demo's own process, which prints the mail."""

from django.conf import settings

from vestige.core.garbage import collect_rarely
from vestige.startup import start

if __name__ == "__main__":
    collect_rarely()
    start()
    from vestige.jobs.models import Queue
    from vestige.worker.process import work

    # Or it would leave its notices to be sent by hand.
    settings.SENDS_MAIL = True
    work(Queue.values)
