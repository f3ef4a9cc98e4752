"""Train a testbed's decoder, and measure Semantic Residual where the true answer is known."""

import time
from pathlib import Path

import numpy as np

from audits.face.decoder.base import Decoder
from audits.face.decoder.loading import load_decoder
from audits.face.decoder.training import train_decoder
from audits.face.identity_gain import StrangerBaseline
from audits.face.reconstruction import reconstruct
from audits.face.residual import STRANGERS, SUBJECT_PHOTOS, baseline_people
from audits.statistics import middle_95, ratio_interval
from benchmarks import audit_bench, lfw
from benchmarks.audit_bench import Bench, print_row, rate
from unlearning.files import write_atomically
from vestige.terminal import showing_progress

_CONDITIONS = (
    "Unchanged model",
    "Unchanged model, one known photo fewer",
    "Retrained",
    "Simulated erasure",
    "A stranger's embedding",
)


def decoder_path(bench: Bench, steps: int | None) -> Path:
    return bench.work / f"{bench.name}-decoder{'' if steps is None else steps}.safetensors"


def decoder_for(bench: Bench, steps: int | None) -> Decoder:
    """Its pool leaves out all subjects, and is filled up with people who have one photo."""
    path = decoder_path(bench, steps)
    if not path.exists():
        split = bench.split
        subjects = {*split.development, *split.evaluation}
        listings = [x for x in split.listings + split.onlookers if x.person not in subjects]
        photos = lfw.faces(listings, bench.work, bench.model.crop_shape, bench.progress)
        started = time.perf_counter()
        decoder = train_decoder(
            bench.model,
            photos,
            settings={} if steps is None else {"steps": steps},
            checkpoint=path.with_suffix(".checkpoint"),
            progress=bench.progress,
        )
        print(
            f"Trained on {len(decoder.record.pool)} people for {decoder.record.settings.steps} "
            f"steps, in {time.perf_counter() - started:.0f} s"
        )
        write_atomically(path, decoder.content)
    return load_decoder(path)


def measure(bench: Bench, decoder: Decoder) -> None:
    first = bench.evidence(bench.subjects[0], bench.before)
    baseline = StrangerBaseline(decoder, baseline_people(first, decoder), seed=0)
    wins, interval = baseline.control()
    low, high = interval or (np.nan, np.nan)
    print(f"Control: {wins:.0%} ({low:.0%} to {high:.0%})")
    template, strangers = bench.model.metric.template, first.references[STRANGERS:]
    gains, ratios, shown, matched = [], [], 0, []
    for number, subject in enumerate(bench.subjects):
        retrained = bench.evidence(subject, bench.retrained)
        ideal = bench.evidence(subject, bench.stage(subject, 0).ideal).subject.after
        own, stranger = retrained.subject, strangers[number].before
        known = (own.before.known, own.before.known[1:], own.after.known, ideal.known)
        templates = np.array([template(rows) for rows in (*known, stranger.known)])
        measured = baseline.gains(own.album.probes[:SUBJECT_PHOTOS], templates)
        gains.append(measured.values)
        ratios.append(np.minimum(1, measured.errors[0] / measured.errors))
        shown += measured.surviving_interval(seed=0) is not None
        _, figures = reconstruct(retrained, decoder, bench.model, templates[[0, -1]])
        drawn = figures["reconstructions_matched"]
        matched.append((drawn.before or 0, drawn.value, drawn.sample or 0))
        bench.progress("Measuring", (number + 1) / len(bench.subjects))

    old = np.array(gains)[:, 0]
    print_row("Embedding", "Pooled", "Middle 95% of people", "The paper's ratio")
    for name, new, ratio in zip(_CONDITIONS, np.transpose(gains), np.mean(ratios, 0), strict=True):
        pooled = "{:.2f} ({:.2f} to {:.2f})".format(
            new.sum() / old.sum(), *ratio_interval(new, old, 0) or (np.nan, np.nan)
        )
        print_row(name, pooled, "{:.2f} to {:.2f}".format(*middle_95(new / old)), f"{ratio:.3f}")
    print(f"Mean gain: {old.mean():.2e}. Subjects whose own G_f is shown: {rate(shown, len(old))}")
    own_faces, strangers_faces, faces = np.sum(matched, axis=0)
    print(
        f"Reconstructions taken for the subject: {own_faces / faces:.0%} from their embedding, "
        f"{strangers_faces / faces:.0%} from a stranger's"
    )


def main() -> None:
    parser = audit_bench.parser(__doc__)
    parser.add_argument("--steps", type=int, help="0 leaves the linear denoiser alone")
    arguments = parser.parse_args()
    with showing_progress() as progress:
        bench = Bench(arguments, progress)
        measure(bench, decoder_for(bench, arguments.steps))


if __name__ == "__main__":
    main()
