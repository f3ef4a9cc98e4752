"""Push requests through two workers that are killed at random, then verify all that came out."""

import argparse
import random
import sys
import time
from collections import Counter
from pathlib import Path

from django.conf import settings

from benchmarks.workers.running import install, workers
from unlearning.face.manifest import read_folder
from unlearning.face.people import Use
from vestige.certificates.verifying import verify_certificate
from vestige.core.file_storage import files_in
from vestige.ledger.actions import Action

_OPEN_AT_ONCE = 24
_BYSTANDERS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lfw", type=Path)
    parser.add_argument("home", type=Path, help="a new folder for the installation")
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--erasures", type=int, default=20, help="of them, from the model")
    parser.add_argument("--kill-every", type=float, default=60, help="seconds, on average")
    arguments = parser.parse_args()
    install(arguments.home, VESTIGE_LEASE_SECONDS="20")
    from benchmarks.workers.office import Office, demo_members, newcomers
    from vestige.cases.models import Case

    office, members, chance = Office(), iter(demo_members()), random.Random(0)
    photos = list({listing.person: listing.path for listing in read_folder(arguments.lfw)}.values())
    # An erasure needs others to keep the model working for, and all the members may go.
    list(newcomers(photos[-_BYSTANDERS:], Use.UNKNOWN))
    strangers = newcomers(photos[:-_BYSTANDERS], Use.ENROLLED)
    turns = set(chance.sample(range(arguments.requests), arguments.erasures))
    subjects = (next(members if n in turns else strangers) for n in range(arguments.requests))
    started, kills, is_open = time.monotonic(), 0, Case.objects.open()
    next_kill = started + chance.expovariate(1 / arguments.kill_every)
    with workers(2, arguments.home) as both:
        while True:
            if is_open.count() < _OPEN_AT_ONCE and (subject := next(subjects, None)):
                office.file(subject)
            elif is_open.exists():
                time.sleep(0.5)
            else:
                break
            office.tend()
            if any(worker.process.poll() is not None for worker in both):
                sys.exit("A worker ended by itself.")
            if time.monotonic() > next_kill:
                (doomed := chance.choice(both)).kill()
                doomed.start()
                kills += 1
                next_kill = time.monotonic() + chance.expovariate(1 / arguments.kill_every)
    print(f"{(time.monotonic() - started) / 60:.1f} minutes, {kills} kills")
    print(f"Started again by hand: {dict(office.by_hand)}")
    _verify(arguments.requests, arguments.erasures)


def _verify(requests: int, erasures: int) -> None:
    from vestige.certificates.models import Certificate
    from vestige.jobs.models import Job
    from vestige.ledger.models import Entry
    from vestige.recovery import checkpoints
    from vestige.registry.models import RegisteredModel
    from vestige.registry.services import check_weights

    trust = settings.HOME.trust_root.read_bytes()
    statements = [
        verify_certificate(certificate.read(), trust=trust).statement
        for certificate in Certificate.objects.all()
    ]
    counts = {
        "certificates that verify": len(statements),
        "requests that they name": len({statement.request_id for statement in statements}),
        "files": len(files_in(settings.HOME.certificates)),
        "ledger entries of an issue": Entry.objects.filter(
            action=Action.CERTIFICATE_ISSUED
        ).count(),
    }
    erased = [statement.erased_model for statement in statements if statement.erased_model]
    steps = sorted({(m.version, m.before_sha256, m.after_sha256) for m in erased})
    check_weights(live := RegisteredModel.objects.get().live)
    made = [live.model.versions.get(number=1).sha256, *(after for *_, after in steps)]
    is_one_line = made == [*(before for _, before, _ in steps), live.sha256]
    print(counts, dict(Counter(statement.opinion for statement in statements)))
    print(f"{len(erased)} erased from the model, in {len(steps)} versions")
    print(f"Each was made from the one before: {is_one_line}")
    print(f"Jobs by their tries: {dict(Counter(Job.objects.values_list('tries', flat=True)))}")
    print(f"The ledger holds up to entry {checkpoints.check()[0]:,}.")
    if set(counts.values()) != {requests} or len(erased) != erasures or not is_one_line:
        sys.exit(1)


if __name__ == "__main__":
    main()
