"""Erase each of the demo's 20 members in turn with FUSE, and audit each erasure."""

import argparse
import statistics
import time

from audits.face.audit import audit_face
from unlearning.face.erasure import erase_face
from unlearning.face.orl import MEMBERS
from unlearning.face.orl_testbed import fine_tuned_model, orl_faces


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", nargs="*", type=int, default=range(1, MEMBERS + 1))
    numbers = parser.parse_args().people
    model = fine_tuned_model()
    photos = orl_faces(model)
    seconds = []
    print("subject  unlinked  matched/negated/aligned  others  probes lost  V_f  V_uc")
    for subject in (f"orl-{number:02}" for number in numbers):
        started = time.perf_counter()
        # The seed of a request's first attempt.
        erasure = erase_face(model, photos, subjects=[subject], method="fuse", seed=1)
        seconds.append(time.perf_counter() - started)
        report = audit_face(
            model, erasure.model, photos, subject=subject, policy="strict", record=erasure.record
        )
        link, others = report.findings["unlinked"], report.findings["others_unharmed"]
        rate = others.figures["match_rate"]
        print(
            subject,
            link.result,
            "/".join(link.figures[f"matched_{w}"].shown for w in ("direct", "negated", "aligned")),
            others.result,
            round(((rate.before or 0) - rate.value) * (rate.sample or 0)),
            report.verification["v_f"].shown,
            report.verification["v_uc"].shown,
            flush=True,
        )
    print(f"Median time to erase, indexing included: {statistics.median(seconds):.1f} s")


if __name__ == "__main__":
    main()
