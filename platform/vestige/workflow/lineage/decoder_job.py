"""Train a model's decoder on the people who are enrolled."""

from vestige.gallery.faces import read_faces
from vestige.gallery.models import Person, Photo
from vestige.jobs.leases import Lease
from vestige.kinds.loading import open_version
from vestige.reviews import decoders


def train(lease: Lease) -> None:
    """No checkpoint is kept, since it would be personal data that no erasure knows of."""
    # diffusers takes seconds to import, and most workers never need it.
    from audits.face.decoder.training import train_decoder

    model = lease.model
    lease.report("Opening the vault", 0)
    opened = open_version(model.live)
    people = Person.objects.filter(state=Person.State.ENROLLED)
    pseudonyms = {str(person.id): person.pseudonym for person in people}
    faces = read_faces(Photo.objects.filter(person__in=people), opened.aligner())
    faces = [face for face in faces if face.person in pseudonyms]
    decoder = train_decoder(opened, faces, settings=lease.job.settings, progress=lease.report)
    with lease.ending():
        decoders.add(model, decoder.content, [pseudonyms[name] for name in decoder.record.pool])
