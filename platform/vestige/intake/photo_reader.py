"""Read one person's photos from a source, and say which cannot be used."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from unlearning.face.alignment import Aligner
from unlearning.face.manifest import Listing
from unlearning.face.people import FacePhoto, Use
from unlearning.files import MEGABYTE
from vestige.core.errors import InputError
from vestige.intake.outcome import Remark, Remarks
from vestige.intake.photo_sources import PhotoSource

MAX_PHOTOS_OF_A_PERSON = 1000
MAX_BYTES_OF_A_PERSON = 2000 * MEGABYTE


@dataclass
class Reading:
    """Each new face with its file, and the hash and listed use of each file that is stored."""

    new: list[tuple[FacePhoto, bytes]] = field(default_factory=list)
    known: list[tuple[bytes, Use]] = field(default_factory=list)


@dataclass(frozen=True)
class PhotoReader:
    source: PhotoSource
    align: Aligner
    remarks: Remarks
    skip_unusable: bool

    def read(self, listings: Sequence[Listing], held: Collection[bytes] = ()) -> Reading | None:
        """`held` has the SHA-256 of the files that are stored.

        None if a photo is unusable: a second run then gives what a clean first one would have.
        """
        if len(listings) > MAX_PHOTOS_OF_A_PERSON:
            raise InputError(f"A person has at most {MAX_PHOTOS_OF_A_PERSON:,} photos.")
        reading, size, is_whole = Reading(), 0, True
        for listing in listings:
            try:
                content = self.source.read(listing)
                if (digest := hashlib.sha256(content).digest()) in held:
                    reading.known.append((digest, listing.use))
                else:
                    reading.new.append((self._face(listing, content), content))
                    size += len(content)
            except InputError as error:
                is_whole = self.skip_unusable
                said = self.remarks.warnings if self.skip_unusable else self.remarks.errors
                said.append(remark_on(listing, str(error)))
            if size > MAX_BYTES_OF_A_PERSON:
                limit = MAX_BYTES_OF_A_PERSON // MEGABYTE
                raise InputError(f"A person's photos come to at most {limit:,} MB at a time.")
        return reading if is_whole else None

    def _face(self, listing: Listing, content: bytes) -> FacePhoto:
        face = FacePhoto.from_file(content, person="", use=listing.use, align=self.align)
        if (seen := 1 + len(face.others)) > 1:
            message = f"It shows {seen} faces. The most central one is taken to be the person's."
            self.remarks.warnings.append(remark_on(listing, message))
        return face


def remark_on(listing: Listing, message: str) -> Remark:
    return Remark(message, listing.line, listing.path.name if listing.line else str(listing.path))
