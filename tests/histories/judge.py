"""After each step, hold all that Vestige has said against what it has been told."""

import json
from dataclasses import dataclass
from math import inf

from tests import tiny
from tests.histories.office import FACES, MISSPELT, spelt
from vestige.cases.models import Case
from vestige.certificates import doubts
from vestige.certificates.models import Certificate
from vestige.core import file_storage
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.vault import Shelf, Vault
from vestige.registry.models import ModelVersion, RegisteredModel

_OF_HOLDING = {doubts.FOUND_LATE, doubts.CONTRADICTED, doubts.HELD_NOW}
# With a namesake on a list, Vestige may rightly be less sure than we are.
_NAMESAKES = ("cy-3", "cy-003")


@dataclass(frozen=True)
class Signing:
    identifier: str
    at: int
    in_use: set[str]


class Judge:
    def __init__(self, office):
        self._office, self._truth = office, office.truth
        self.signings, self.not_found, self.doubted, self._plans = {}, {}, set(), set()
        office.after_job = self._check_new_certificates

    def check(self):
        self._check_inventory()
        self._check_new_certificates()
        in_use = self._in_use()
        certificates = Certificate.objects.select_related("case")
        assert {c.case_id for c in certificates} == set(self.signings), "A certificate is lost."
        for certificate in certificates:
            self._check_certificate(certificate, in_use)
        for case in Case.objects.filter(state__in=("not_found", "sealing", "pending")):
            if case.state == "not_found":
                self._check_not_found(case)
            elif spelt(case.pseudonym) in MISSPELT:
                # An erasure takes out the right spelling, so Vestige rightly doubts this one still.
                continue
            elif case.state == "sealing":
                self._check_plan(case)
            else:
                self._check_pending(case, in_use)

    def _in_use(self):
        files = file_storage.files_under(self._office.installation.home.models)
        kept = {tiny.name_in(path.read_bytes()) for path in files}
        return kept.union(*self._truth.fetched.values()) | {
            *self._truth.live.values(),
            *self._truth.deployed.values(),
            *self._office.checkpoints(),
        }

    def _check_inventory(self):
        running = {
            model.name: (self._office.name_of(model.live.sha256), model.profile["threshold"])
            for model in RegisteredModel.objects.all()
        }
        told = {m: (file, self._truth.thresholds[m, file]) for m, file in self._truth.live.items()}
        assert running == told, "The live versions, or their thresholds, are not as told."
        for model, number in ModelVersion.objects.filter(state="live").values_list(
            "model__name", "number"
        ):
            self._truth.ran_at[model, number] = told[model][1]

    def _check_new_certificates(self):
        """At its signing, no doubt excuses a certificate."""
        for certificate in Certificate.objects.exclude(case__in=self.signings):
            identifier, text = _meant_by(certificate.case), certificate.read().decode()
            signing = Signing(identifier, self._truth.now(), self._in_use())
            self.signings[certificate.case_id] = signing
            holding = self._holding(signing.in_use, identifier)
            assert not holding, f"{identifier} is certified, and {holding} may hold them."
            for declared in certificate.content.declarations:
                name = self._office.name_of(declared.sha256)
                is_true = declared.may_hold or not self._truth.may_hold(name, identifier)
                assert is_true, f"The certificate of {identifier} clears {name}."
            if self._is_trained_anew(certificate):
                assert "has been trained anew" in text, "Page one is silent on the new training."
            # A restore can leave a record that has lost its photos, and so shows nobody.
            shown = [other for other, row in self._office.enrolled().items() if row.photos.exists()]
            if FACES[identifier] in map(FACES.get, shown):
                is_owned = "not compared with you" in text or "may have missed you" in text
                assert is_owned, f"{identifier} has a record still."
            assert identifier not in self._office.in_sets(), f"{identifier} is in a set still."
            if FACES[identifier] in map(FACES.get, self._office.in_sets()):
                is_owned = "not searched by face" in text or "may have missed you" in text
                assert is_owned, f"{identifier} is in a set, under another identifier."
            self._check_shards(identifier, signing.in_use)

    def _check_shards(self, identifier, in_use):
        """A tiny model's weights say which faces went into them, so this asks no record."""
        theirs = {
            pseudonym_of(t.identifier) for t in self._truth.trails(identifier) if t.until == inf
        }
        for owner in Shelf.SHARDS.owners():
            people = json.loads(Vault(owner, Shelf.SHARDS).read("people"))
            assert theirs.isdisjoint(people), f"A shard still lists {identifier}."
        for name in in_use if self._office.is_known_everywhere(identifier) else ():
            assert FACES[identifier] not in tiny.learnt_by(name), f"{name} has {identifier}."

    def _check_certificate(self, certificate, in_use):
        signing, shown = self.signings[certificate.case_id], set(doubts.doubts(certificate))
        late = {name for at, name in self._truth.received if at > signing.at}
        holding = self._holding(signing.in_use | in_use | late, signing.identifier, signing.at)
        if holding:
            assert shown & _OF_HOLDING, f"{holding} may hold {signing.identifier}, with no doubt."
            self.doubted.add(certificate.case_id)
        elif not self._is_unsure(signing.identifier):
            assert not shown & _OF_HOLDING, f"{signing.identifier} is doubted for nothing: {shown}"
        if self._is_trained_anew(certificate):
            assert doubts.TRAINED_ANEW in shown, "The link may be back, with no doubt."
        for notice in certificate.case.notices.filter(kind="completed"):
            # A restore loses the words of a letter that is younger than the backup.
            if letter := notice.letter:
                assert all(doubt in letter.body for doubt in shown), "The letter hides a doubt."
            if certificate.revoked_at:
                assert notice.is_withdrawn, "A revoked certificate's letter waits to be sent."

    def _check_not_found(self, case):
        typed, meant, files = spelt(case.claimed), _meant_by(case), self._truth.files
        running = {*self._truth.live.values(), *self._truth.deployed.values()}
        is_named = any(meant in files[name].training.named for name in running)
        is_stored = meant in {*self._office.enrolled(), *self._office.in_sets()}
        is_held = is_stored or (is_named and self._holding(running, meant))
        if case.id not in self.not_found:
            assert not is_held, f"{typed} is told that there is no record of them."
            self.not_found[case.id] = typed
        elif is_held:
            for letter in filter(None, (n.letter for n in case.notices.filter(kind="not_found"))):
                assert "P.S." in letter.body, f"The letter to {typed} still says there is none."

    def _check_plan(self, case):
        """Nobody is put through an erasure from a model that is declared not to hold them."""
        for model_id in () if case.id in self._plans else case.plan.model_ids:
            versions = ModelVersion.objects.filter(model=model_id, state__in=("live", "candidate"))
            identifier, names = (
                _meant_by(case),
                {self._office.name_of(v.sha256) for v in versions},
            )
            assert self._is_unsure(identifier) or self._holding(names, identifier), (
                "A needless plan."
            )
        self._plans.add(case.id)

    def _check_pending(self, case, in_use):
        identifier = _meant_by(case)
        # If a restore has lost all of their photos, the scan cannot show that it would find any.
        has_control = case.stores_finding["result"] != "inconclusive"
        if has_control and not (self._is_unsure(identifier) or self._holding(in_use, identifier)):
            is_due = case.pending_until <= case.filed_at.date() or case.tasks.filter(done_at=None)
            assert is_due, f"{identifier} waits for nothing: {case.stores_finding['summary']}"

    def _holding(self, names, identifier, *erased_at):
        return sorted(name for name in names if self._truth.may_hold(name, identifier, *erased_at))

    def _is_unsure(self, identifier):
        return any(trail.identifier in _NAMESAKES for trail in self._truth.trails(identifier))

    def _is_trained_anew(self, certificate):
        released_at, name_of = self._truth.released_at, self._office.name_of
        return any(
            self._truth.trained_at[erased.name] > released_at[name_of(erased.after_sha256)]
            for erased in certificate.content.erased_models
        )


def _meant_by(case):
    return MISSPELT.get(typed := spelt(case.claimed), typed)
