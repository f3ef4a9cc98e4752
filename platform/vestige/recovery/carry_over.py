"""Turn the rows of release 0.1.0 into entries. What they cannot tell stays unknown.

A migration calls this, and so does a restore that replays that release's journal. So it takes
its tables from `apps`, reads only columns that 0.1.0 had, and may run twice.
"""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from django.apps.registry import Apps

from vestige.cases.case_file import CaseFile
from vestige.gallery.identifiers import identifier_of
from vestige.provenance.models import AS_BASE
from vestige.provenance.near_misses import spelling_keys_of
from vestige.provenance.record import Making, Relation, Status
from vestige.recovery import journal, journal_files

Row = Mapping[str, Any]
_NAMESPACE = uuid.UUID("5f0c2a44-6f0e-4c57-9a53-0b6f3c1d7e10")
_MAY_DECLARE = ("person.photos_added", "person.uses_changed")
_RELEASED = ("live", "superseded")


def carry_over(
    apps: Apps, database: str, memberships: Iterable[Row], cases: Collection[uuid.UUID] | None
) -> None:
    """`cases` are the requests that 0.1.0 wrote, or None if all are."""
    old = _Old(apps, database)
    approved = [
        case
        for case in old.rows("cases.Case", frozen_plan__isnull=False)
        if cases is None or case["id"] in cases
    ]
    old.carry_versions()
    old.carry_memberships(memberships)
    for case in approved:
        old.carry_case(case)
    old.carry_spellings()
    old.save()


class _Old:
    def __init__(self, apps: Apps, database: str) -> None:
        self._apps, self._database = apps, database
        self._new = defaultdict[str, dict[object, dict[str, Any]]](dict)
        self._models = {row["id"]: row for row in self.rows("registry.RegisteredModel")}
        self._versions = {str(row["id"]): row for row in self.rows("registry.ModelVersion")}
        self._people = {str(row["id"]): row["pseudonym"] for row in self.rows("gallery.Person")}
        self._known = {row["weights"] for row in self.rows("provenance.Descent")}
        self._enrolled_at = self._times_of("person.enrolled")

    def rows(self, table: str, **conditions: object) -> list[Row]:
        rows = self._apps.get_model(table)._base_manager.using(self._database)
        return list(rows.filter(**conditions).values())

    def carry_versions(self) -> None:
        methods = {
            str(report["candidate_id"]): report["erasure"].get("method")
            for report in self.rows("reviews.AuditReport", run=1)
        }
        for key, version in self._versions.items():
            if version["sha256"] not in self._known:
                making = Making.TRAINING
                if version["origin"] == "erasure":
                    making = Making.RETRAINING if methods.get(key) == "retrain" else Making.ERASURE
                parent = self._versions.get(str(version["parent_id"]), {}).get("sha256", "")
                self._descent(version["sha256"], parent, making, version["created_at"])
        for receipt in self.rows("registry.Receipt"):
            source = self._versions[str(receipt["version_id"])]["sha256"]
            if receipt["sha256"] not in (source, *self._known):
                self._descent(receipt["sha256"], source, Making.BUILD, receipt["at"])
        for entry in self.rows("ledger.Entry", action="model.base_kept"):
            if (base := json.loads(entry["details"])["sha256"]) not in self._known:
                self._descent(base, "", Making.TRAINING, entry["at"])
                self._add(
                    "TrainingList", entry["at"], weights=base, source=AS_BASE, is_complete=True
                )

    def carry_memberships(self, memberships: Iterable[Row]) -> None:
        declared, doubted = defaultdict[str, dict[str, Row]](dict), self._declared_since()
        for row in memberships:
            declared[str(row["person_id"])][str(row["version_id"])] = row
        for person in declared.keys() & self._people.keys():
            for key in declared[person].keys() & self._versions.keys():
                row, version = declared[person][key], self._versions[key]
                if row["status"] == Status.TRAINED:
                    self._row(version, row["source"], self._people[person], True)
                elif row["status"] == Status.NOT_TRAINED:
                    self._carry_use(person, version, declared[person])
                    if doubted.isdisjoint((person, version["model_id"])):
                        self._row(version, row["source"], self._people[person], False)

    def _declared_since(self) -> set[object]:
        """The models and people of which a backup lacks a declaration, as the journal shows."""
        entries = self._apps.get_model("ledger.Entry")._base_manager.using(self._database)
        if not (head := entries.last()) or journal.last_entry()[0] <= head.pk:
            return set()
        journalled = (entry for file in journal_files.read("ledger/*") for entry in file["entries"])
        later = [
            (e["action"], json.loads(e["details"])) for e in journalled if e["sequence"] > head.pk
        ]
        weights = {said["sha256"] for action, said in later if action == "membership.declared"}
        return {
            *(v["model_id"] for v in self._versions.values() if v["sha256"] in weights),
            *(said["person"] for action, said in later if action in _MAY_DECLARE),
        }

    def _carry_use(self, person: str, version: Row, declared: Collection[str]) -> None:
        """An erasure trained on whoever was enrolled and not yet declared."""
        line = [version]
        while parent := self._versions.get(str(line[-1]["parent_id"])):
            line.append(parent)
        is_first = not any(str(ancestor["id"]) in declared for ancestor in line[1:])
        since = self._enrolled_at.get(person)
        for each in line if is_first and since else ():
            if each["origin"] == "erasure" and each["created_at"] > since:
                source = f"The erasure that made version {each['number']} could use their photos"
                self._row(each, source, self._people[person], True, is_own_run=True)

    def carry_case(self, case: Row) -> None:
        joined = self.rows("cases.Case", joined_to=case["id"])
        theirs, at = [each["pseudonym"] for each in (case, *joined)], case["filed_at"]
        for other in theirs[1:]:
            self._add("Ruling", at, one=theirs[0], other=other, relation=Relation.SAME_PERSON)
        for report in self.rows("reviews.AuditReport", case=case["id"]):
            after = self._versions[str(report["candidate_id"])]
            before = self._versions[str(after["parent_id"])]
            for strand in theirs if after["state"] in _RELEASED else ():
                self._add(
                    "Erasure",
                    after["created_at"],
                    strand=strand,
                    before=before["sha256"],
                    after=after["sha256"],
                    reference=f"ER-{case['id'].hex[:8].upper()}",
                )
        if case["frozen_plan"].get("has_record", True):
            for version, source, is_trained in self._said_of(case):
                for pseudonym in theirs:
                    self._row(version, source, pseudonym, is_trained)

    def _said_of(self, case: Row) -> list[tuple[Row, str, bool]]:
        """Their rows went with the person. The plan and the certificate show what those said."""
        by_name = {
            (self._models[version["model_id"]]["name"], version["number"]): version
            for version in self._versions.values()
            if self._models[version["model_id"]]["format"] != "diffusers"
        }
        said = [
            (version, declared["source"], declared["membership"] == Status.TRAINED)
            for declared in case["frozen_plan"]["declarations"]
            if declared["membership"] in (Status.TRAINED, Status.NOT_TRAINED)
            and (version := by_name.get((declared["model"], declared["version"])))
        ]
        # Admission checked a complete list against everybody who had been erased.
        said += [
            (version, version["declared_in"], False)
            for version in self._versions.values()
            if version["origin"] == "training" and version["sha256"] not in self._known
            if case["closed_at"] and version["created_at"] > case["closed_at"]
        ]
        for certificate in self.rows("certificates.Certificate", case=case["id"]):
            statement = certificate["statement"]
            # Of a merged record, only the live version's row was ever looked at.
            search = statement["search"]
            if not (search["records_joined"] or search["records_with_misfiled_photos"]):
                said += [
                    (version, "Declared when their certificate was issued", False)
                    for copy in (*statement["held_versions"], *statement["deployments"])
                    if (version := by_name.get((copy["model"], copy["version"])))
                ]
        return said

    def carry_spellings(self) -> None:
        approved = self.rows("cases.Case", person_id__isnull=False)
        records = self._people | {str(each["person_id"]): each["pseudonym"] for each in approved}
        for person, at in self._times_of("person.consented").items():
            if person in records:
                self._add("Return", at, pseudonym=records[person])
        spelt = {row["pseudonym"] for row in self.rows("provenance.Spelling")}
        identifiers = dict.fromkeys(set(records.values()) - spelt, "")
        for person, pseudonym in self._people.items():
            if identifiers.get(pseudonym) == "":
                identifiers[pseudonym] = identifier_of(uuid.UUID(person)) or ""
        for case in approved:
            if identifiers.get(case["pseudonym"]) == "":
                identifiers[case["pseudonym"]] = CaseFile(case["id"]).details().identifier
        for pseudonym, identifier in identifiers.items():
            for key in spelling_keys_of(identifier) if identifier else [""]:
                row = {"key": key, "pseudonym": pseudonym, "sequence": 0}
                self._new["Spelling"][key, pseudonym] = row

    def save(self) -> None:
        for name, rows in self._new.items():
            table = self._apps.get_model("provenance", name)
            table._base_manager.using(self._database).bulk_create(
                (table(**row) for row in rows.values()), 500, ignore_conflicts=True
            )

    def _times_of(self, action: str) -> dict[str, datetime]:
        entries = self.rows("ledger.Entry", action=action)
        return {json.loads(entry["details"])["person"]: entry["at"] for entry in entries}

    def _descent(self, weights: str, parent: str, making: Making, at: datetime) -> None:
        self._add("Descent", at, weights=weights, parent=parent, making=making)

    def _row(
        self, version: Row, source: str, pseudonym: str, is_trained: bool, is_own_run: bool = False
    ) -> None:
        fields = {"weights": version["sha256"], "source": source, "is_own_run": is_own_run}
        made = self._add("TrainingList", version["created_at"], is_trained, **fields)
        row = {"training_list_id": made, "pseudonym": pseudonym, "is_trained": is_trained}
        self._new["Listed"][made, pseudonym] = row

    def _add(self, table: str, at: datetime, *apart_by: object, **fields: object) -> uuid.UUID:
        """The id follows from the content, so that a second run adds nothing."""
        content = json.dumps([table, at.timestamp(), apart_by, fields], sort_keys=True)
        key = uuid.uuid5(_NAMESPACE, content)
        self._new[table][key] = {"id": key, "sequence": 0, "at": at, **fields}
        return key
