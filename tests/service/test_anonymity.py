"""Text that outlives the person's data does not name them, and honest sentences pass."""

import pytest

from tests.service.steps import do, enrol, filed, photos_of, unverified
from unlearning.errors import InputError
from vestige.cases.anonymity import check_is_silent_on
from vestige.cases.case_file import Details
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.planning import approval

HONEST = (
    "The link is cut. No probe matched, so we may accept it. He sent 42 photos in 2026, and the "
    "likeness of 0.042 is low for an unlinked customer. Will a long test do? It is a linear model."
)
# A name, then texts that give it away.
NAMES = [
    ("Anna Weber", "Ms Weber sent one.", "WEBER's photos", "Webers Fotos", "annaweber", "AWeber"),
    ("Anna Weber", "We\u00adber", "\uff37eber", "Weber先生", "weber1985", "see anna_w"),
    ("Zoë Müller-Lüdenscheidt", "zoe", "Muller", "Mueller", "LU\u0308DENSCHEIDT"),
    ("Jan Mueller", "Müller"),
    ("Łukasz Strauß", "Lukasz", "STRAUSS"),
    ("Seán O'Brien", "O\u2019Brien", "OBrien", "Sean"),
    ("Li Na", "Ms Li sent one.", "photos of li"),
    ("Wang Bin", "Bin sent one."),
    ("He An Do", "Ms He sent one.", "Photos of An", "he an do"),
    ("Will Long", "Long sent one.", "We asked Will."),
    ("Theresa May", "Mrs May"),
    ("Ludwig van der Link", "Mr Link"),
    ("王小明", "王小明的照片", "小明的照片", "这是王先生", "Mr 王 sent one."),
    ("山田 太郎", "山田さんの写真"),
    ("김민수", "민수는", "김씨"),
    ("アンナ・ウェーバー", "ウェーバーの写真"),
    ("Οδυσσέας Παπάς", "ΠΑΠΑΣ"),
    ("مُحَمَّد علي", "صور محمد"),
    ("प्रिया शर्मा", "शर्मा की तस्वीर"),
]
IDENTIFIERS = [
    ("a.weber+shop@example.org", "Weber", "a.weber+shop@example.org"),
    ("info@weber.example", "Write to info@weber.example."),
    ("Al_Gore", "Gore", "al gore"),
    ("orl-01", "ORL 01", "orl_1", "orl01.jpg"),
    ("customer-20417", "number 20417"),
    ("0042", "record 0042"),
]


@pytest.mark.parametrize(("name", "texts"), [(name, texts) for name, *texts in NAMES])
def test_any_word_of_a_name_is_refused(name, texts):
    check_is_silent_on([], HONEST, "It", names=[name])
    for text in texts:
        with pytest.raises(InputError, match="must not name"):
            check_is_silent_on([], text, "It", names=[name])


@pytest.mark.parametrize(("identifier", "texts"), [(one, texts) for one, *texts in IDENTIFIERS])
def test_an_identifier_is_refused_however_it_is_typed(identifier, texts):
    check_is_silent_on([identifier], f"{HONEST} For info, see the ORL list.", "It")
    for text in texts:
        with pytest.raises(InputError, match="must not name"):
            check_is_silent_on([identifier], text, "It")


def test_one_character_within_a_word_passes_and_a_refusal_gives_the_place():
    check_is_silent_on(["7", ""], "相似度不高。7 サーバー", "It", names=["高明", "ウェーバー", ""])
    with pytest.raises(InputError, match=r"word 4\.$"):
        check_is_silent_on([], "The photos of Weber", "It", names=["Anna Weber"])


def test_every_name_known_to_be_theirs_counts_and_no_stranger_s(gallery):
    twin = enrol("quill", photos_of("orl-21")[3:6])
    filed("quill", details=Details(name="Zoë Maiden", email="inkwell@example.org"))
    case = filed("orl-21", details=Details(name="Zoë Married"))
    unverified("", details=Details(identifier="orl-21", name="Cut Short"))
    do(approval.approve, do(lookalikes.decide, case, person_id=twin.id, verdict="same_person"))
    case.check_names_nobody("The link is cut.", "It")
    for word in ("Married", "Maiden", "Inkwell", "Quill"):
        with pytest.raises(InputError, match="must not name"):
            case.check_names_nobody(f"Ask {word}.", "It")
