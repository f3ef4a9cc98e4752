"""What an outside auditor needs to repeat a recogniser's audit, and its retraining."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from uuid import uuid4

from audits.minimums import TOLERANCE
from unlearning.face.keys import key_file
from unlearning.face.people import Use
from unlearning.face.record import Recipe
from unlearning.face.shards.store import INDEX, file_name
from vestige.gallery import model_keys, vectors
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.kinds import recogniser_inputs
from vestige.kinds.base import Files, command_line
from vestige.kinds.training_data import contents_of
from vestige.registry import services as registry
from vestige.registry.shards import Sharding, VaultShards
from vestige.reviews.models import AuditReport

_UNLIKE = """ The erasure's own record is left out, so the new report
says that the test photos' independence is only declared. Semantic Residual is not run."""
_RETRAINING = """

That audit cannot show how the model was made. To check that, train it again, and audit the result:

{erase}
{audit}

With {recipe.run_on}, the file has the SHA-256
{recipe.trained_sha256}.
That is the file under review, but for any new key, which changes only its last layer.
Other hardware or software gives other bytes, and should give the same findings."""
_SHARDS = "shards"
_EXACT = """

That audit merges the shards in the folder `shards` again, which gives the same bytes on any
machine. It also trains the person's shard and one other again, from photos that are here.
They were trained with: {machines}.
There they come out byte for byte. Elsewhere each must lie within {tolerance:.0%} of its change."""
_INCOMPLETE = """
Your file will differ all the same: somebody whom it was trained on has since asked to be erased or
restricted, and their photos are left out."""


def audit_flags(report: AuditReport) -> dict[str, object]:
    key = {"key": "key.npy"} if report.erasure.get("has_new_key") else {}
    flags = _audit_of(report, f"after{report.candidate.model.suffix}") | key
    if report.candidate.sharding:
        flags["shard-folder"] = _SHARDS
        flags["listed-as"] = set(recogniser_inputs.labels_of(report.case))
        flags["someone-else"] = recogniser_inputs.ruled_different(report.case)
    return flags


def note(report: AuditReport) -> str:
    if sharding := Sharding.of(report.candidate):
        machines = sorted({each.shard.run_on for each in sharding.shards.values()} - {""})
        return _UNLIKE + _EXACT.format(machines="; ".join(machines), tolerance=TOLERANCE)
    if not report.erasure.get("recipe"):
        return _UNLIKE
    erasure, suffix = report.erasure, report.candidate.model.suffix
    flags = {"model": f"before{suffix}", "people": "training.csv", "out": f"again{suffix}"}
    flags |= {"method": erasure["method"], "seed": erasure["seed"]}
    settings = [("set", f"{n}={v}") for n, v in erasure["settings"].items() if v is not None]
    used, stored = (
        recogniser_inputs.Used.read(report),
        recogniser_inputs.photos_for(report.candidate.model.live, report.case),
    )
    gone = used.by_erasure - set(stored.values_list("id", flat=True)) or (
        len(used.read_again(report.candidate.model)) < sum(map(len, used.sources.values()))
    )
    return _UNLIKE + (_RETRAINING + _INCOMPLETE * bool(gone)).format(
        erase=command_line("erase", "face", [*(flags | _shared(report)).items(), *settings]),
        audit=command_line("audit", "face", _audit_of(report, f"again{suffix}").items()),
        recipe=Recipe.model_validate(erasure["recipe"]),
    )


def _audit_of(report: AuditReport, after: str) -> dict[str, object]:
    return {
        "before": f"before{report.candidate.model.suffix}",
        "after": after,
        "people": "people.csv",
        "templates": "templates.json",
        "policy": report.content.policy,
        **_shared(report),
    }


def _shared(report: AuditReport) -> dict[str, object]:
    model = report.candidate.model
    return {
        **({"base": f"base{model.suffix}"} if model.base_sha256 else {}),
        "subject": report.case.person_id,
        **{name: value for name, value in model.profile.items() if value is not None},
    }


def _table(rows: Iterable[Sequence[str]]) -> bytes:
    csv.writer(manifest := io.StringIO()).writerows([("path", "person", "use"), *rows])
    return manifest.getvalue().encode()


def files(report: AuditReport) -> Files:
    case, model = report.case, report.candidate.model
    yield f"before{model.suffix}", registry.read_weights(model.live)
    yield f"after{model.suffix}", registry.read_weights(report.candidate)
    if model.base_sha256:
        yield f"base{model.suffix}", registry.read_base(model)
    if (key := model_keys.of_candidate(model.id, report.candidate.sha256)) is not None:
        yield "key.npy", key_file(key)
    with vectors.open_store() as store:
        templates = recogniser_inputs.templates_in_use(store, case, model.id)
    yield "templates.json", json.dumps({p: t.tolist() for p, t in templates.items()}).encode()
    if sharding := Sharding.of(report.candidate):
        shards, labels = VaultShards(sharding), recogniser_inputs.labels_of(case)
        index = shards.index.adding("erased", map(sharding.recipe.tag, labels))
        yield f"{_SHARDS}/{INDEX}", index.model_dump_json(indent=1).encode()
        yield from (
            (f"{_SHARDS}/{file_name(name)}", shards.read(name)) for name in sorted(index.files)
        )
    yield from _photos(report)


def _photos(report: AuditReport) -> Files:
    case, used, rows, training = report.case, recogniser_inputs.Used.read(report), [], []
    trained = recogniser_inputs.trained_on(report.candidate.model.live)
    uses = recogniser_inputs.uses_of_subject(case, report.candidate.model)
    for photo in recogniser_inputs.photos_for(report.candidate.model.live, case):
        person, use = str(photo.person_id), uses.get(photo.id, Use(photo.use))
        if content := Vault(photo.person_id).find(photo.vault_name):
            rows.append((f"photos/{photo.id}", person, _declared(use, trained.get(person))))
            if photo.id in used.by_erasure:
                training.append((rows[-1][0], person, recogniser_inputs.for_the_method(use)))
            yield rows[-1][0], content
    for name, content in case.evidence.photos().items():
        if name in used.supplied:
            rows.append((f"photos/{name}", str(case.person_id), Use.HOLDOUT))
            yield rows[-1][0], content
    names = {key: str(id) for key, id in Person.objects.values_list("pseudonym", "id")}
    sources = used.read_again(report.candidate.model) if used.sources else []
    for source, content in contents_of(s for s in sources if not isinstance(s.origin, Photo)):
        person = names.setdefault(source.pseudonym, str(uuid4()))
        rows.append((f"photos/{uuid4()}", person, Use.TRAIN))
        training.append(rows[-1])
        yield rows[-1][0], content
    yield "people.csv", _table(rows)
    if report.erasure.get("recipe"):
        yield "training.csv", _table(training)


def _declared(use: Use, is_trained: bool | None) -> Use:
    """A manifest says by its uses what the installation knows from declarations."""
    if use.audit_only or (is_trained and use is Use.ENROLLED):
        return use
    return {True: Use.TRAIN, False: Use.ENROLLED, None: Use.UNKNOWN}[is_trained]
