"""Every step that somebody can take on a case."""

from vestige.workflow.casework.endings import (
    after_issue,
    closing,
    duplicates,
    nothing_held,
    reopening,
)
from vestige.workflow.casework.handling import (
    assignment,
    attachments,
    clocks,
    corrections,
    correspondence,
    holds,
    restrictions,
)
from vestige.workflow.casework.matching import identity, search, wrong_person
from vestige.workflow.casework.planning import (
    approval,
    generators,
    method_changes,
    replacements,
    retries,
)
from vestige.workflow.casework.systems import tasks

MENU = {
    "Handle": [
        *(
            identity.verify,
            corrections.correct,
            search.begin,
            method_changes.change,
            replacements.move,
        ),
        *(wrong_person.confirm_photos, wrong_person.unmatch, reopening.reopen_task),
        *(generators.name, generators.drop, retries.cancel, assignment.assign),
        *(clocks.extend, restrictions.restrict, restrictions.announce_lifting),
        *(restrictions.confirm_by_hand, holds.place_hold, holds.lift_hold),
    ],
    "Write to the person": [
        *(correspondence.acknowledge, correspondence.ask_for_proof, correspondence.ask_for_photos),
        *(correspondence.send_interim_statement, correspondence.name_recipients),
    ],
    "Close": [
        *(closing.refuse, nothing_held.close_as_not_found, nothing_held.close_as_erased_before),
        *(duplicates.merge, closing.withdraw, reopening.reopen, after_issue.revoke),
    ],
}
# The case's page links to the last ones from their own sections.
STEPS = [
    *(step for group in MENU.values() for step in group),
    *(approval.approve, retries.retry, tasks.add),
    *(attachments.comment, attachments.attach, attachments.add_photos),
]
