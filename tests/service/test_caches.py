"""What an audit keeps for the next one is people's data, and goes with them."""

import zipfile

import pytest

from tests.service.steps import MEMBER, OTHER_MEMBER, approved, decide, user, work
from unlearning.face.fingerprints import fingerprint
from unlearning.face.formats.dlib_model import DlibModel
from unlearning.progress import silent
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.gallery.vault import CACHE, Shelf, Vault
from vestige.recovery import backups
from vestige.registry.models import RegisteredModel
from vestige.workflow.registry import new_keys


def vault_of(identifier):
    return Vault(Person.objects.get(pseudonym=pseudonym_of(identifier)).id)


def cached(identifier):
    return [name for name in vault_of(identifier).names() if name.startswith(CACHE)]


@pytest.mark.slow
def test_a_photo_is_aligned_once_and_a_damaged_cache_is_made_again(case, monkeypatch):
    assert (len(cached(OTHER_MEMBER)), cached(MEMBER)) == (1, [])
    decide(case, "accept")
    work(case)
    vault, (name,) = vault_of("orl-03"), cached("orl-03")
    crops = vault.read(name)
    next(Shelf.PEOPLE.folder.glob(f"{vault._owner}/{name}")).write_bytes(b"damaged")
    decoded = []
    monkeypatch.setattr(
        "unlearning.face.people.fingerprint",
        lambda pixels, real=fingerprint: decoded.append(pixels) or real(pixels),
    )
    assert work(approved(OTHER_MEMBER)).state == "in_review"
    assert (len(decoded), vault.read(name)) == (10, crops)


def test_no_backup_holds_a_cache_and_a_revoked_photo_takes_it_along(case, tmp_path):
    backups.back_up(backup := tmp_path / "backup.zip", silent)
    assert not any(CACHE in name for name in zipfile.ZipFile(backup).namelist())
    vault, (name,) = vault_of(OTHER_MEMBER), cached(OTHER_MEMBER)
    path = Shelf.PEOPLE.folder / str(vault._owner) / name
    snapshot = path.read_bytes()
    vault.revoke(["photo-misfiled"])
    assert not path.exists()
    path.write_bytes(snapshot)
    assert vault.find(name) is None


@pytest.mark.thorough
@pytest.mark.real
def test_a_later_audit_embeds_less_and_a_new_key_drops_the_old_embeddings(case, monkeypatch):
    first, looked_at, observe = case.reports.get(), [], DlibModel.observe

    def counted(model, crops, depths):
        looked_at.append(len(crops))
        return observe(model, crops, depths)

    monkeypatch.setattr(DlibModel, "observe", counted)
    decide(case, "again")
    work(case)
    again = case.reports.latest("created_at")
    assert (again.run, looked_at) == (2, [10, 5, 5] * 2)
    for name, finding in first.body["findings"].items():
        theirs = again.body["findings"][name]
        assert theirs["result"] == finding["result"]
        for figure, was in finding["figures"].items():
            assert theirs["figures"][figure]["value"] == pytest.approx(was["value"], abs=1e-3)

    assert len(cached(OTHER_MEMBER)) == 3
    decide(case, "qualify" if again.body["result"] != "pass" else "accept")
    work(case)
    new_keys.request(actor=user("engineer"), model=RegisteredModel.objects.get())
    work()
    assert ["crops" in name for name in cached(OTHER_MEMBER)] == [True]
