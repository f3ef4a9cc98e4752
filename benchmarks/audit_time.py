"""Time `vestige audit face` on a whole testbed, with its base, its decoder and the HTML file."""

import sys
from dataclasses import replace
from pathlib import Path

from PIL import Image

from benchmarks import audit_bench, lfw, lfw_testbeds
from benchmarks.audit_bench import Bench
from benchmarks.processes import measure
from benchmarks.semantic_residual import decoder_for, decoder_path
from unlearning.face.manifest import write_manifest
from vestige.core.exit_codes import Exit
from vestige.terminal import showing_progress


def aligned_manifest(bench: Bench) -> Path:
    folder = bench.work / "aligned"
    if not (folder / "people.csv").exists():
        folder.mkdir(exist_ok=True)
        listings = [
            replace(listing, path=folder / f"{number}.bmp")
            for number, listing in enumerate(bench.split.listings)
        ]
        faces = lfw.faces(bench.split.listings, bench.work, bench.model.crop_shape, bench.progress)
        for listing, face in zip(listings, faces, strict=True):
            Image.fromarray(face.crop).save(listing.path)
        write_manifest(folder / "people.csv", listings)
    return folder / "people.csv"


def main() -> None:
    with showing_progress() as progress:
        bench = Bench(audit_bench.parser(__doc__).parse_args(), progress)
        lfw_testbeds.built(bench.name, bench.split, bench.work, progress, retrained=True)
        decoder_for(bench, None)
        flags = {
            "before": bench.work / f"{bench.name}.onnx",
            "after": bench.work / f"{bench.name}-retrained.onnx",
            "base": bench.work / "base.onnx",
            "decoder": decoder_path(bench, None),
            "people": aligned_manifest(bench),
            "subject": bench.subjects[0],
            "html": bench.work / f"{bench.name}-report.html",
        }
    command = [sys.executable, "-m", "vestige", "audit", "face", "--aligned"]
    command += [f"--{name}={value}" for name, value in flags.items()]
    cost = measure(command, statuses=(Exit.DONE, Exit.FAILED, Exit.INCONCLUSIVE))
    print(f"\nOne audit of {len(bench.photos):,} aligned photos: {cost}")


if __name__ == "__main__":
    main()
