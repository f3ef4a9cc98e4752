"""How well the audit tells an edited copy of a photo from another photo of the same person."""

import io
from collections.abc import Callable
from itertools import combinations

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from unlearning.errors import InputError
from unlearning.face import fingerprints
from unlearning.face.alignment import DlibAligner
from unlearning.face.crops import DLIB_CROP
from unlearning.face.orl import orl_photos
from unlearning.face.people import FacePhoto, Use, by_person

EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "recompressed": lambda image: image,
    "doubled": lambda image: ImageOps.scale(image, 2),
    "shrunk to 80%": lambda image: ImageOps.scale(image, 0.8),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.15),
    "mirrored": ImageOps.mirror,
    "cropped": lambda image: image.crop((5, 3, 90, 108)),
    "tilted 5 degrees": lambda image: image.rotate(5, Image.Resampling.BICUBIC),
}


def report(name: str, pairs: list[tuple[FacePhoto, FacePhoto]]) -> None:
    bits = np.array(
        [fingerprints.SeenPhotos([a.fingerprint]).distance(b.fingerprint) for a, b in pairs]
    )
    correlations = np.array([fingerprints.shot_correlation(a.crop, b.crop) for a, b in pairs])
    by_hash = bits <= fingerprints.NEAR_DUPLICATE_BITS
    by_either = by_hash | (correlations >= fingerprints.SAME_SHOT_CORRELATION)
    print(f"| {name} | {len(pairs)} | {by_hash.mean():.1%} | {by_either.mean():.1%} |")


def main() -> None:
    align = DlibAligner(DLIB_CROP)

    def read(content: bytes, person: str) -> FacePhoto:
        return FacePhoto.from_file(content, person=person, use=Use.UNKNOWN, align=align)

    originals = {source: read(source.content, source.person) for source in orl_photos()}
    print("| Pairs | Count | Caught by the hash | By the hash or the overlay |\n|---|---|---|---|")
    for name, edit in EDITS.items():
        pairs = []
        for source, original in originals.items():
            saved = io.BytesIO()
            edit(Image.open(io.BytesIO(source.content))).save(saved, "JPEG", quality=70)
            try:
                pairs.append((original, read(saved.getvalue(), source.person)))
            except InputError:
                continue  # Without a face it could not be a probe.
        report(name, pairs)
    people = by_person(originals.values()).values()
    report("two photos of one person", [pair for p in people for pair in combinations(p, 2)])


if __name__ == "__main__":
    main()
