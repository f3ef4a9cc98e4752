"""How often the search for a second enrolment finds one, and how often it asks in vain."""

import numpy as np

from audits.face.lookalikes import least_cosine
from benchmarks.audit_bench import Bench, parser, rate
from unlearning.face.arrays import unit
from vestige.terminal import showing_progress

_SAMPLED_PEOPLE = 300


def main() -> None:
    with showing_progress() as progress:
        bench = Bench(parser(__doc__).parse_args(), progress)
        faces = unit(bench.before.embeddings[: len(bench.photos)])
        rule = bench.evidence(bench.subjects[0], bench.before, base=False).rule
    owners = np.array([photo.person for photo in bench.photos])
    sampled = np.isin(
        owners, np.random.default_rng(0).permutation(np.unique(owners))[:_SAMPLED_PEOPLE]
    )
    for is_scaled in (False, True):
        found, in_vain = [], []
        for album in (album for album in bench.albums if album.person in bench.subjects):
            known, probes = ([bench.rows[p] for p in part] for part in (album.known, album.probes))
            template, others = faces[known].mean(axis=0), owners != album.person
            cosines = (faces @ unit(template)).astype(np.float64)
            hits = rule.matches(faces, template[None])[:, 0]
            if is_scaled:
                hits &= cosines >= least_cosine(cosines[others & sampled], len(faces))
            found.append(hits[probes])
            in_vain.append(len(set(owners[hits & others])))
        photos = np.concatenate(found)
        print(
            f"{'Scaled to' if is_scaled else 'Rule alone, among'} {len(faces)} photos: "
            f"one photo is found {rate(int(photos.sum()), len(photos))}, "
            f"a record of three {rate(sum(any(hits[:3]) for hits in found), len(found))}; "
            f"{np.mean(in_vain):.2f} other records a request."
        )


if __name__ == "__main__":
    main()
