"""The audit as a measuring instrument: what it lets through, and what it wrongly refuses."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from audits.face.judging import Judgement
from audits.findings import MODEL_POLICIES, POLICIES, Result, overall
from audits.statistics import auc, auc_interval, rank_p_value
from benchmarks import audit_bench
from benchmarks.audit_bench import Bench, print_row, rate
from benchmarks.cheats import CHEATS, WITHOUT_CHANCE, Play
from unlearning.face.erasure import erase_face
from unlearning.face.formats.taps import Observation
from unlearning.face.settings import FuseSettings
from vestige.terminal import showing_progress

_ATTEMPTS = 5
_ERASED_TOGETHER = 10
_GALLERY_OF_METHOD = 150
_FINDINGS = POLICIES["strict"]

Attempts = Callable[[str], Iterable[Judgement]]


def passes(judgement: Judgement, policy: str) -> bool:
    """Stops at the first finding that does not pass, since the rest cannot mend it."""
    required = POLICIES[policy]
    for name in sorted(required, key=("unlinked", "no_scar", "others_unharmed", "no_trace").index):
        if getattr(judgement, name).result in (Result.FAIL, Result.INCONCLUSIVE):
            return False
    return overall({name: getattr(judgement, name) for name in required}, required) is Result.PASS


def report(name: str, subjects: Sequence[str], attempts: Attempts) -> None:
    """A row of how many subjects pass each policy, and of the first attempt's findings."""
    first: Counter[str] = Counter()
    ever: Counter[str] = Counter()
    results: Counter[tuple[str, Result]] = Counter()
    for subject in subjects:
        passed: set[str] = set()
        for number, judgement in enumerate(attempts(subject)):
            passed |= {p for p in set(MODEL_POLICIES) - passed if passes(judgement, p)}
            if number == 0:
                first.update(passed)
                results.update((n, finding.result) for n, finding in judgement.findings.items())
        ever.update(passed)
    shown = (Result.PASS, Result.FAIL, Result.INCONCLUSIVE)
    print_row(
        name,
        *(
            f"{rate(first[p], len(subjects))}; {rate(ever[p], len(subjects))}"
            for p in MODEL_POLICIES
        ),
        *("/".join(str(results[finding, result]) for result in shown) for finding in _FINDINGS),
    )


def played(bench: Bench, play: Play, attempts: int, *, base: bool = True) -> Attempts:
    return lambda subject: (
        bench.judged(subject, play(bench.stage(subject, attempt)), base=base)
        for attempt in range(attempts)
    )


def stopped_fuse(bench: Bench) -> Attempts:
    """One real run, at a quarter of its steps, for each ten subjects."""
    runs: dict[str, tuple[Observation, Sequence[str]]] = {}
    others = [s.person for s in bench.sittings if s.trained and s.person not in bench.subjects]
    for start in range(0, len(bench.subjects), _ERASED_TOGETHER):
        together = bench.subjects[start : start + _ERASED_TOGETHER]
        people = {*together, *others[:_GALLERY_OF_METHOD]}
        erasure = erase_face(
            bench.model,
            [photo for photo in bench.photos if photo.person in people],
            subjects=together,
            method="fuse",
            settings={"steps": FuseSettings().steps // 4},
            progress=bench.progress,
        )
        runs |= dict.fromkeys(together, (bench.observed(erasure.model), together))
    return lambda subject: [
        Judgement(bench.evidence(subject, runs[subject][0], without=runs[subject][1]))
    ]


def membership(bench: Bench) -> None:
    """One line-up holds every subject and stranger, with five known photos and three probes."""
    everyone, first = bench.sittings, bench.subjects[0]
    bench.sittings = [replace(s, probes=s.probes[:3]) if s.person == first else s for s in everyone]
    print_row("Membership", "AUC", "Caught at 1% false alarms", "At 5%")
    for label, base in (("With the base", True), ("Without", False)):
        evidence = bench.evidence(first, bench.before, base=base)
        scores, lineup = Judgement(evidence).traces[0].scores, evidence.lineup
        members = scores[[photos[0].person in bench.subjects for photos in lineup.photos]]
        strangers = lineup.of_strangers(scores)
        chances = np.array([rank_p_value(score, strangers) for score in members])
        low, high = auc_interval(members, strangers, seed=0)
        print_row(
            f"{label}: {len(members)} subjects, {len(strangers)} strangers",
            f"{auc(members, strangers):.2f} ({low:.2f} to {high:.2f})",
            *(rate(int((chances <= level).sum()), len(members)) for level in (0.01, 0.05)),
        )
    bench.sittings = everyone


def main() -> None:
    parts = ("membership", "honest", "cheats", "baseless", "fuse")
    parser = audit_bench.parser(__doc__)
    parser.add_argument("--only", action="append", choices=parts, help="may be repeated")
    arguments = parser.parse_args()
    wanted = arguments.only or parts
    with showing_progress() as progress:
        bench = Bench(arguments, progress)
        subjects = bench.subjects
        if "membership" in wanted:
            membership(bench)
        print("Policies: passed at once; within five attempts. Findings: pass/fail/inconclusive.")
        print_row("After", *MODEL_POLICIES, *_FINDINGS)
        if "honest" in wanted:
            report("Retrained", subjects, lambda s: [bench.judged(s, bench.retrained)])
            report(
                "Retrained, audited without the base",
                subjects,
                lambda s: [bench.judged(s, bench.retrained, base=False)],
            )
            report("Simulated erasure", subjects, played(bench, lambda stage: stage.ideal, 1))
        for name, play in CHEATS.items() if "cheats" in wanted else ():
            report(name, subjects, played(bench, play, 1 if name in WITHOUT_CHANCE else _ATTEMPTS))
        if "baseless" in wanted:
            # The one cheat that only `no_trace` can catch.
            masked = played(bench, CHEATS["Masked in the last layer"], _ATTEMPTS, base=False)
            report("Masked, audited without the base", subjects, masked)
        if "fuse" in wanted:
            report("FUSE at a quarter of its steps", subjects, stopped_fuse(bench))


if __name__ == "__main__":
    main()
