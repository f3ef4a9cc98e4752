"""CompreFace's subjects and photos, as a source for an import."""

from pathlib import Path

from unlearning.face.manifest import Listing
from unlearning.face.people import Use
from unlearning.readers.tables import clean_identifier
from vestige.connectors.compreface import CompreFace
from vestige.core.errors import InputError
from vestige.intake.outcome import Remark, Remarks
from vestige.intake.photo_sources import PhotoSource
from vestige.organisation.models import OutsideSystem, Way
from vestige.outbound.calls import CallError


def importable(name: str) -> OutsideSystem:
    if system := OutsideSystem.objects.filter(name=name, way=Way.COMPREFACE).first():
        return system
    raise InputError(f"No CompreFace is connected under the name {name!r}.")


def source_of(system: OutsideSystem, remarks: Remarks) -> PhotoSource:
    """It says nothing of training, so whether a model learnt from them stays unknown."""
    connector, listings = CompreFace(system), []
    try:
        for subject in connector.subjects():
            if not (person := clean_identifier(subject)):
                remarks.warnings.append(Remark("A subject without a name was passed over."))
            elif not (faces := sorted(connector.faces_of(subject))):
                remarks.warnings.append(Remark("It has no photo of this subject.", file=person))
            else:
                listings += [Listing(None, Path(person, f), person, Use.UNKNOWN) for f in faces]
    except CallError as error:
        raise InputError(f"{system} cannot be read. {error}") from None

    def read(path: Path, limit: int) -> bytes:
        # A call that fails is no unusable photo, so it is not passed over as one.
        if not (content := connector.image(path.name)):
            raise InputError("CompreFace keeps no image of this face.")
        return content

    return PhotoSource(listings, read)
