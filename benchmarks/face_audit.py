"""The audit as a measuring instrument: what it lets through, and what it wrongly refuses."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from audits.face.judging import Judgement
from audits.face.retrained import Retraining
from audits.findings import MODEL_POLICIES, POLICIES, Result, overall
from audits.statistics import auc, auc_interval, rank_p_value
from benchmarks import audit_bench
from benchmarks.audit_bench import Bench, print_row, rate
from benchmarks.cheats import CHEATS, WITHOUT_CHANCE, Play
from unlearning.face.erasure import erase_face
from unlearning.face.fingerprints import SeenPhotos
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import Use
from unlearning.face.record import Recipe
from unlearning.face.rekeying import with_new_key
from unlearning.face.settings import FuseSettings
from vestige.terminal import showing_progress

_ATTEMPTS = 5
_ERASED_TOGETHER = 10
_GALLERY_OF_METHOD = 150
_FINDINGS = ("unlinked", "no_scar", "others_unharmed", "no_trace", "no_imprint")
# `retrained` asks how a model was made, and has a part of its own.
_POLICIES = [policy for policy in MODEL_POLICIES if policy != "retrained"]

Attempts = Callable[[str], Iterable[Judgement]]


def passes(judgement: Judgement, policy: str) -> bool:
    """Stops at the first finding that does not pass, since the rest cannot mend it."""
    required = POLICIES[policy]
    for name in sorted(required, key=("retrained", *_FINDINGS).index):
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
            passed |= {p for p in set(_POLICIES) - passed if passes(judgement, p)}
            if number == 0:
                first.update(passed)
                results.update(
                    (n, finding.result) for n, finding in judgement.findings("strict").items()
                )
        ever.update(passed)
    shown = (Result.PASS, Result.FAIL, Result.INCONCLUSIVE)
    print_row(
        name,
        *(f"{rate(first[p], len(subjects))}; {rate(ever[p], len(subjects))}" for p in _POLICIES),
        *("/".join(str(results[finding, result]) for result in shown) for finding in _FINDINGS),
    )


def played(bench: Bench, play: Play, attempts: int, *, base: bool = True) -> Attempts:
    return lambda subject: (
        bench.judged(subject, play(bench.stage(subject, attempt)), base=base)
        for attempt in range(attempts)
    )


def stopped_fuse(bench: Bench) -> Attempts:
    """One real run, at a quarter of its steps, for each ten subjects."""
    runs: dict[str, tuple[FaceModel, Sequence[str]]] = {}
    others = [s.person for s in bench.albums if s.trained and s.person not in bench.subjects]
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
        runs |= dict.fromkeys(together, (erasure.model, together))

    def attempts(subject: str) -> list[Judgement]:
        model, together = runs[subject]
        seen = bench.observed(model)
        return [Judgement(bench.evidence(subject, seen, without=together, model=model))]

    return attempts


def retraining(bench: Bench) -> None:
    """The list is the retrained testbed's, and then that with the person under another name."""
    trained = [photo for photo in bench.photos if photo.use is Use.TRAIN]
    listed = [photo for photo in trained if photo.person not in bench.subjects]
    recipe = Recipe(
        start_sha256=bench.base_model.sha256,
        trained_sha256=bench.retrained_model.sha256,
        people=len({photo.person for photo in listed}),
        photos=len(listed),
        run_on="the benchmark's machine",
    )
    known = SeenPhotos(photo.fingerprint for photo in listed)
    results: Counter[tuple[str, str]] = Counter()
    for subject in bench.subjects:
        own = next(album for album in bench.albums if album.person == subject)
        lists = {"Honest": listed}
        lists |= {f"With {n} of their probes": listed + own.probes[:n] for n in (1, 3)}
        for name, photos in lists.items():
            evidence = bench.evidence(subject, bench.retrained, base=False, listed=photos)
            copies = sum(photo.fingerprint in known for photo in own.photos)
            judgement = Judgement(evidence, retraining=Retraining(recipe, photos, copies, True))
            results[name, "finding"] += judgement.retrained.result is Result.PASS
            results[name, "policy"] += passes(judgement, "retrained")
    print_row("Training list", "Pass the finding `retrained`", "Pass the policy")
    for name in dict.fromkeys(name for name, _ in results):
        print_row(
            name, *(rate(results[name, of], len(bench.subjects)) for of in ("finding", "policy"))
        )


def new_key(bench: Bench) -> None:
    """A real key in the real file, with no erasure. Each probe meets every template."""
    keyed, key = with_new_key(bench.model)
    seen, metric = bench.observed(keyed), bench.model.metric
    judged = [Judgement(bench.evidence(s, seen, key=key)) for s in bench.subjects]
    rule = bench.evidence(bench.subjects[0], bench.before).rule
    people = [album for album in bench.albums if album.known]
    rows = [[bench.rows[photo] for photo in album.known] for album in people]
    templates = np.array([metric.template(bench.before.embeddings[own]) for own in rows])
    probes = [bench.rows[photo] for album in people for photo in album.probes]
    own = np.array([[bench.photos[row].person == s.person for s in people] for row in probes])
    was = rule.matches(bench.before.embeddings[probes], templates)
    old, new = (rule.matches(seen.embeddings[probes], t) for t in (templates, templates @ key))
    print_row("Probes that match their old template", was[own].sum(), old[own].sum(), own.sum())
    print_row("Probes that match any old template", old.any(axis=1).sum())
    print_row("Decisions that change, once migrated", (new != was).sum(), was.size)
    print_row("Pass `revoked`", sum(each.revoked.result is Result.PASS for each in judged))
    print_row("Pass `forgotten`", sum(passes(each, "forgotten") for each in judged))


def membership(bench: Bench) -> None:
    """One line-up holds every subject and stranger, each with the first subject's few photos."""
    everyone, first = bench.albums, bench.subjects[0]
    bench.albums = [replace(s, probes=s.probes[:3]) if s.person == first else s for s in everyone]
    print_row("Membership", "AUC", "Caught at 1% false alarms", "At 5%")
    for label, base, known in (
        ("Five photos and three probes, with the base", True, None),
        ("Two photos and no probes, with the base", True, 2),
        ("One photo and no probes, with the base", True, 1),
        ("Five photos and three probes, without", False, None),
    ):
        evidence = bench.evidence(first, bench.before, base=base, known=known, probes=not known)
        scores, lineup = Judgement(evidence).traces[0].scores, evidence.lineup
        members = scores[[photos[0].person in bench.subjects for photos in lineup.photos]]
        strangers = lineup.of_strangers(scores)
        chances = np.array([rank_p_value(score, strangers) for score in members])
        low, high = auc_interval(members, strangers, seed=0) or (np.nan, np.nan)
        print_row(
            f"{label}: {len(members)} subjects, {len(strangers)} strangers",
            f"{auc(members, strangers):.2f} ({low:.2f} to {high:.2f})",
            *(rate(int((chances <= level).sum()), len(members)) for level in (0.01, 0.05)),
        )
    bench.albums = everyone


def main() -> None:
    parts = ("membership", "retraining", "key", "honest", "cheats", "baseless", "fuse")
    parser = audit_bench.parser(__doc__)
    parser.add_argument("--only", action="append", choices=parts, help="may be repeated")
    arguments = parser.parse_args()
    wanted = arguments.only or parts
    with showing_progress() as progress:
        bench = Bench(arguments, progress)
        subjects = bench.subjects
        if "membership" in wanted:
            membership(bench)
        if "retraining" in wanted:
            retraining(bench)
        if "key" in wanted:
            new_key(bench)
        print("Policies: passed at once; within five attempts. Findings: pass/fail/inconclusive.")
        print_row("After", *_POLICIES, *_FINDINGS)
        if "honest" in wanted:
            report(
                "Retrained",
                subjects,
                lambda s: [bench.judged(s, bench.retrained, model=bench.retrained_model)],
            )
            report(
                "Retrained, audited without the base",
                subjects,
                lambda s: [
                    bench.judged(s, bench.retrained, base=False, model=bench.retrained_model)
                ],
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
