"""The jobs that work on a model, and on no case."""

from unlearning.face.formats import read_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.profile import Profile, parse_profile
from unlearning.face.rekeying import with_new_key
from unlearning.onnx_file import MAX_BYTES
from vestige.core.errors import ConflictError
from vestige.gallery import model_keys
from vestige.gallery.faces import read_faces
from vestige.gallery.models import Person, Photo
from vestige.intake import uploads
from vestige.intake.training_lists import HandedList
from vestige.jobs.leases import Lease
from vestige.kinds.loading import open_version
from vestige.provenance.record import Making
from vestige.registry import services as registry
from vestige.registry import shards
from vestige.registry.models import RegisteredModel
from vestige.registry.services import Origin
from vestige.registry.shards import Sharding
from vestige.reviews import decoders
from vestige.workflow import provenance
from vestige.workflow.enrolment.embeddings import reindex
from vestige.workflow.registry import builds, new_keys, releases, versions
from vestige.workflow.registry.forms import check_start_is_stated, handed_list
from vestige.workflow.registry.registration import Search, keep_base, register_model


def register(lease: Lease) -> None:
    given = lease.job.settings
    lease.report("Checking the model", 0)
    profile = parse_profile(given["profile"])
    opened = uploaded(given["file"], profile)
    # A worker may have died after this step.
    same = RegisteredModel.objects.filter(name=given["name"], versions__sha256=opened.sha256)
    if not (model := same.filter(versions__created_at__gt=lease.job.created_at).first()):
        model = register_model(
            name=given["name"],
            opened=opened,
            search=Search(given["search"]),
            base=uploaded(given["base"], profile) if given["base"] else None,
            handed=handed_list(given),
            actor=lease.job.requested_by,
        ).model
    finish(lease, model, f"{model} is registered.")


def take_generator(lease: Lease) -> None:
    """A new one, or a fresh version of the job's model."""
    # diffusers takes seconds to import.
    from vestige.workflow.registry import generators

    given, model = lease.job.settings, lease.job.model
    lease.report("Checking the model", 0)
    name = model.name if model else given["name"]
    with uploads.opened(given["file"]) as file, generators.unpacked(file) as opened:
        # A worker may have died after this step.
        taken = generators.made_from(opened) if lease.job.tries > 1 else None
        if taken and taken.name == name and taken.live.created_at > lease.job.created_at:
            pass
        elif model is None:
            taken = generators.register_generator(name=name, opened=opened).model
        else:
            check_start_is_stated(given)
            taken = generators.admit_generator(
                model,
                opened=opened,
                handed=handed_list(given) or HandedList(),
                began_from=given["base"] and uploads.sha256_of(given["base"]),
                actor=lease.job.requested_by,
            ).model
    admitted = f"Version {taken.live.number} is admitted, and live."
    finish(lease, taken, admitted if model else f"{taken} is registered.")


def give_base(lease: Lease) -> None:
    model = lease.model
    base, live = uploaded(lease.job.settings["base"], model.run_as), open_version(model.live)
    if model.is_in_shards and base.sha256 != model.base_sha256:
        raise ConflictError(f"The shards of {model} were trained from its base, so that must stay.")
    with lease.ending(outcome=f"{model} has its base model."):
        keep_base(model, base, live, lease.job.requested_by)


def attach_build(lease: Lease) -> None:
    given, model = lease.job.settings, lease.model
    lease.report("Checking the build", 0)
    version, build = model.versions.get(id=given["version"]), uploaded(given["file"], model.run_as)
    outcome = builds.attach(version, given["name"], build, lease.job.requested_by)
    with lease.ending(outcome=outcome):
        pass


def index_anew(lease: Lease) -> None:
    finish(lease, lease.model, f"Version {lease.model.live.number} is live.")


def renew_key(lease: Lease) -> None:
    model = lease.model
    # A worker may have died after the release.
    if not model.versions.filter(origin=Origin.KEY, created_at__gt=lease.job.created_at).exists():
        lease.report("Folding in a new key", 0)
        keyed, key = with_new_key(open_version(live := model.live))
        with lease.fenced():
            registry.lock(model)
            new_keys.check_may_take_key(model)
            version = registry.add_version(model, keyed.content, Origin.KEY, live)
            shards.give(version, Sharding.of(live))
            model_keys.keep_for_candidate(model.id, version.sha256, key)
            registry.release(version)
            entry = new_keys.begin(version, lease.job.requested_by)
            provenance.add_descent(entry, version.sha256, Making.BUILD, live.sha256)
            releases.offer(model)
    new_keys.migrate(model, lease.report)
    new_keys.destroy_spent()
    versions.destroy_unheld()
    with lease.ending(outcome=f"Version {model.live.number} is live, with a new key."):
        pass


def finish(lease: Lease, model: RegisteredModel, outcome: str, *, reindexing: bool = True) -> None:
    indexed = list(RegisteredModel.objects.recognisers().filter(id=model.id)) * reindexing
    faults = reindex(indexed, lease.report)[1] if indexed else []
    versions.destroy_unheld()
    unread = f" It could not read {len(faults)} photos." if faults else ""
    with lease.ending(outcome=outcome + unread):
        pass


def uploaded(upload: str, profile: Profile) -> FaceModel:
    return read_model(uploads.read(upload, limit=MAX_BYTES), profile)


def make_decoder(lease: Lease) -> None:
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
