"""The worker's part of a search for somebody: it asks other systems, and embeds sent photos."""

from contextlib import suppress

from vestige.cases.discovery import discover
from vestige.cases.leads import has_record, leads_of
from vestige.cases.models import Case, State
from vestige.core.errors import InputError
from vestige.gallery import vectors
from vestige.gallery.descriptions import Description
from vestige.jobs.leases import Lease
from vestige.ledger.actions import Action
from vestige.registry.models import RegisteredModel
from vestige.training_sets import sets
from vestige.workflow.casework.matching import records
from vestige.workflow.casework.systems import enquiries
from vestige.workflow.enrolment.embeddings import Describer, describe_for
from vestige.workflow.training_sets.faces import refresh_sets


def search(lease: Lease) -> None:
    case, models = lease.case, list(RegisteredModel.objects.recognisers())
    if sets.unready() or any(model.is_reindexing for model in models):
        lease.put_off("Waiting for photos to be indexed")
        return
    # Neither an erasure nor "no record" follows while a set cannot be read, so this may go on.
    unread = [
        f"{name} was searched as last indexed. {why}" for name, why in refresh_sets(lease).items()
    ]
    sent = _described(case, models, lease)
    if case.person_id:
        with vectors.open_store() as store:
            describe_for(models, case.person_id, store)
    identifier, answers = case.file.details().identifier, enquiries.Answers()
    if identifier and not case.person_id:
        lease.report("Asking the connected systems", 0.5)
        answers = enquiries.ask_all(identifier, lease.job.settings["site"])
    with lease.fenced():
        if (case := Case.objects.locked(case.id)).state == State.RECEIVED:
            for name, description in sent.items():
                case.evidence.keep_searched(name, description)
            if case.file.details().identifier == identifier and not case.person_id:
                _match_if_found(case, identifier, answers, lease)
    found = len(discover(case).undecided) if case.state == State.RECEIVED else 0
    with lease.ending():
        faces = sum(bool(description.faces) for description in sent.values())
        note = "\n".join([*answers.lines, *unread]) * case.file.exists()
        case.log(Action.SEARCH_ENDED, note=note, photos=len(sent), faces=faces, candidates=found)


def _described(case: Case, models: list[RegisteredModel], lease: Lease) -> dict[str, Description]:
    photos = case.evidence.photos()
    described = {name: Description() for name in photos}
    for model in models if photos else ():
        lease.report("Reading the photos that were sent", 0)
        describer = Describer(model)
        for name, content in photos.items():
            described[name].spaces[model.id] = model.space
            with suppress(InputError):
                describer.add_to(described[name], content)
    return described


def _match_if_found(case: Case, identifier: str, answers: enquiries.Answers, lease: Lease) -> None:
    given = lease.job.settings
    is_held = answers.holding or has_record(case) or leads_of(case).are_theirs
    is_taken = Case.objects.open().filter(pseudonym=case.claimed).exists()
    if identifier and (is_held or given["open_record"]) and not is_taken:
        site = given["site"] or ("" if given["open_record"] else answers.only_site)
        records.adopt(case, identifier, site)
        case.save()
