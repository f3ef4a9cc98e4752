"""The commands' flags, and checks for single values."""

from argparse import ArgumentParser, ArgumentTypeError, _ActionsContainer
from pathlib import Path

from audits.findings import MODEL_POLICIES
from unlearning.methods import FACE_METHODS

_PEOPLE = "a CSV file: path,person,use"
_BASE = "a model that never saw the subject"
_TRAINED = "a training manifest: a table with the column person"
_COMPLETE = "it was trained on nobody but those in --people"
_SAW_NOBODY = "declare that it was trained on none of your people"
ENCODING = "if it is not Unicode, such as cp1252 or cp1250"


def erase_face(parser: ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--people", type=Path, help=f"{_PEOPLE}; only exact can do without")
    parser.add_argument("--subject", action="append", required=True, help="may be repeated")
    parser.add_argument(
        "--method",
        help=f"{', '.join(FACE_METHODS.names)}; default: exact with --shard-folder, else "
        f"{FACE_METHODS.default.name}",
    )
    parser.add_argument("--base", type=Path, help=_BASE)
    _shard_folder(parser, "it is updated in place")
    _lists(parser)
    parser.add_argument(
        "--rekey", type=Path, metavar="KEY.npy", help="give it a new key, and write that here"
    )
    _skipping(parser)
    run_flags(parser)
    _photos_and_profile(parser)


def rekey(parser: ArgumentParser) -> None:
    parser.add_argument("--key", type=Path, required=True, metavar="KEY.npy")
    parser.add_argument("--templates", type=Path, required=True, help="JSON or .npy")
    parser.add_argument("--out", type=Path, required=True, help="where the migrated ones go")


def audit_face(parser: ArgumentParser) -> None:
    parser.add_argument("--before", type=Path, required=True)
    parser.add_argument("--after", type=Path, required=True)
    parser.add_argument("--people", type=Path, required=True, help=_PEOPLE)
    parser.add_argument("--subject", action="append", required=True)
    parser.add_argument(
        "--policy", help=f"{', '.join(MODEL_POLICIES)}; default: that of the erasure's method"
    )
    parser.add_argument("--key", type=Path, metavar="KEY.npy", help="its new key, if it has one")
    parser.add_argument("--base", type=Path, help=_BASE)
    _shard_folder(parser, "for the policy exact")
    parser.add_argument(
        "--other-shards",
        type=seed,
        default=1,
        metavar="N",
        help="how many to train again beside the person's; default: 1",
    )
    for flag, meaning in (
        ("--listed-as", "each identifier of the subject in the shards; default: --subject"),
        ("--someone-else", "somebody in the shards who only looks like the subject"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar="ID", help=meaning)
    parser.add_argument("--decoder", type=Path, help="a file or folder, for Semantic Residual")
    parser.add_argument("--templates", type=Path, help="those in use: JSON, from person to vector")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the report with its plots")
    parser.add_argument("--seed", type=seed, default=0)
    _skipping(parser)
    _photos_and_profile(parser)


def train_face(parser: ArgumentParser) -> None:
    photos = parser.add_mutually_exclusive_group(required=True)
    photos.add_argument("--people", type=Path, help=_PEOPLE)
    photos.add_argument("--photos", type=Path, help="a folder with a folder for each person")
    start = parser.add_mutually_exclusive_group(required=True)
    start.add_argument("--architecture", help="iresnet18 to iresnet100, mobilefacenet, resnet50")
    start.add_argument("--from", dest="start", help="a model file, or microsoft/resnet-50")
    parser.add_argument(
        "--shards", type=seed, metavar="N", help="train in so many, to erase exactly"
    )
    _shard_folder(parser, "only shards whose photos have changed are trained again")
    _lists(parser)
    _skipping(parser)
    run_flags(parser)
    # A folder of shards has a seed of its own.
    parser.set_defaults(seed=None)
    _photos_and_profile(parser)


def _shard_folder(parser: ArgumentParser, more: str) -> None:
    parser.add_argument(
        "--shard-folder", type=Path, metavar="DIR", help=f"where the model's shards lie; {more}"
    )


def _lists(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--lists",
        type=Path,
        metavar="DIR",
        help="train the shards yourself: their lists are written here, and their files read",
    )


def train_decoder(parser: ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, required=True, help="the model from before")
    parser.add_argument("--people", type=Path, required=True, help=f"the pool, as {_PEOPLE}")
    _skipping(parser)
    run_flags(parser)
    _photos_and_profile(parser)


def model_decoder(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="a registered model")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--file", type=Path, help="take this one, from 'vestige train decoder'")
    settings(source)
    parser.add_argument("--no-wait", action="store_true", help="only queue the job")


def evaluate_face(parser: ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--photos", type=Path, required=True, help="LFW's folder")
    parser.add_argument("--pairs", type=Path, required=True, help="LFW's pairs.txt")
    parser.add_argument("--people", type=Path, help="leave out whoever this says was trained on")
    parser.add_argument("--json", action="store_true")
    _photos_and_profile(parser)


def register_model(parser: ArgumentParser) -> None:
    parser.add_argument("name")
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--search", required=True, choices=["1:1", "1:N"], help="how it is used")
    parser.add_argument("--people", type=Path, help="check it on these, not on the enrolled people")
    parser.add_argument("--declared-in", help="cite --people as saying who it was trained on")
    parser.add_argument("--saw-nobody", action="store_true", help=_SAW_NOBODY)
    parser.add_argument("--complete", action="store_true", help=_COMPLETE)
    parser.add_argument(
        "--base", type=Path, help="where its training began; it saw none of your people"
    )
    _listing(parser)
    _skipping(parser)
    _photos_and_profile(parser, cached=False)


def declare_training(parser: ArgumentParser) -> None:
    _training(parser)
    parser.add_argument("--complete", action="store_true", help=_COMPLETE)
    parser.add_argument("--version", type=int, metavar="NUMBER", help="default: the live one")


def admit_model(parser: ArgumentParser) -> None:
    _training(parser)
    parser.add_argument("--model", type=Path, required=True)
    start = parser.add_mutually_exclusive_group(required=True)
    start.add_argument("--base", type=Path, help="the model that its training began from")
    start.add_argument("--from-scratch", action="store_true", help="it began from random weights")
    parser.add_argument("--threshold", type=float, help="if it has changed")
    parser.add_argument(
        "--drop-templates",
        action="store_true",
        help="people who have a template and no photo may have to enrol again",
    )


def _training(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="a registered model")
    training = parser.add_mutually_exclusive_group(required=True)
    training.add_argument("--people", type=Path, help=_TRAINED)
    training.add_argument("--saw-nobody", action="store_true", help=_SAW_NOBODY)
    parser.add_argument(
        "--declared-in", required=True, help="who says so, for certificates to cite"
    )
    parser.add_argument("--encoding", help=ENCODING)
    _listing(parser)


def _listing(parser: ArgumentParser) -> None:
    _near_misses(parser)
    parser.add_argument("--dry-run", action="store_true", help="only show what the list changes")


def _near_misses(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--near-misses",
        choices=["same", "different"],
        default="",
        help="whether rows that are spelt almost like somebody's identifier are those people",
    )


def check_manifest(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help=_TRAINED)
    parser.add_argument("--encoding", help=ENCODING)
    _near_misses(parser)


def verify(parser: ArgumentParser) -> None:
    _certificate(parser)
    parser.add_argument("--model", type=Path, help="check this file, or a generator's folder")
    parser.add_argument(
        "--manifest",
        type=Path,
        action="append",
        default=[],
        help="the signed manifest of a later release, or of a build; may be repeated",
    )
    parser.add_argument(
        "--trust-others",
        type=Path,
        metavar="ROOTS.pem",
        help="the roots of the timestamp authority and of an outside auditor",
    )


def countersign(parser: ArgumentParser) -> None:
    _certificate(parser)
    parser.add_argument(
        "--key", required=True, help="a PKCS#12 file or PKCS#11 URI; see VESTIGE_SIGNING_PASSWORD"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="COUNTERSIGNED.pdf")


def _certificate(parser: ArgumentParser) -> None:
    parser.add_argument("certificate", type=Path, metavar="CERTIFICATE.pdf")
    parser.add_argument("--trust", type=Path, required=True, metavar="ROOT.pem")


def import_requests(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="CSV or XLSX: subject,received")
    parser.add_argument(
        "--date-order", choices=["dmy", "mdy", "ymd"], help="for dates such as 03/04/2026"
    )
    _importing(parser)


def import_photos(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help=f"a folder for each person, a ZIP, or {_PEOPLE}")
    parser.add_argument("--declared-in", help="what says who was trained on; default: the manifest")
    parser.add_argument("--site", default="", help="the one that they belong to")
    _enrolling(parser)
    _importing(parser)


def _enrolling(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="the registered model, if there are several")
    _skipping(parser)
    parser.add_argument(
        "--returning", action="append", default=[], metavar="ID", help="somebody who was erased"
    )
    parser.add_argument("--consent", help="where their new consent is on record")
    parser.add_argument(
        "--near-misses",
        choices=["different"],
        help="nobody whose identifier is only spelt like an erased person's is that person",
    )


def import_system(parser: ArgumentParser) -> None:
    parser.add_argument("system", help="its name, as given to 'vestige connect'")
    _enrolling(parser)
    _reporting(parser)


def issue_key(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the connected system's name; with --user, the key's")
    parser.add_argument(
        "--scope", action="append", default=[], help="default: what an enrolment system needs"
    )
    parser.add_argument("--user", help="act as this member of staff")
    parser.add_argument(
        "--site", default="", help="the only one that it reaches; default: its system's, or all"
    )
    parser.add_argument("--days", type=int, help="until it expires; default: never")
    parser.add_argument("--calls-a-minute", type=int, help="default: 10,000")


def connect(parser: ArgumentParser) -> None:
    parser.epilog = "Give the system's key or secret in VESTIGE_CONNECTOR_SECRET."
    parser.add_argument("kind", choices=["compreface", "rekognition", "signed-call", "sql-table"])
    parser.add_argument("name", help="certificates print it; the same name again changes it")
    parser.add_argument("--address", help="for Rekognition, only if it is not the region's own")
    for flag in ("--region", "--collection", "--access-key"):
        parser.add_argument(flag, help="for Rekognition")
    parser.add_argument("--site", help="default: none, so it serves every site")
    table = parser.add_argument_group(
        "for a table, at --address postgresql://HOST:PORT"
    ).add_argument
    for flag in ("--database", "--user", "--table", "--identifier-column", "--template-column"):
        table(flag)
    table("--model", help="the recogniser that made its templates")
    table("--no-tls", dest="is_plain", action="store_true", help="connect without TLS")


def import_records(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="with the columns person, site and template")
    parser.add_argument("--model", help="the one that made the templates, if there are several")
    parser.add_argument(
        "--near-misses", choices=["different"], help="nobody is an erased person spelt otherwise"
    )
    _importing(parser)


def _importing(parser: ArgumentParser) -> None:
    parser.add_argument("--encoding", help=ENCODING)
    _reporting(parser)


def _reporting(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="check, and change nothing")
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")


def run_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, help="where the new model goes")
    settings(parser)
    parser.add_argument("--seed", type=seed, default=0)


def settings(parser: _ActionsContainer) -> None:
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="a setting"
    )


def _skipping(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--skip-unusable",
        action="store_true",
        help="name and pass over photos that are damaged or show no face, but never a subject's",
    )


def _photos_and_profile(parser: ArgumentParser, *, cached: bool = True) -> None:
    parser.add_argument("--encoding", help=f"of a list, {ENCODING}")
    parser.add_argument("--aligned", action="store_true", help="photos are the model's crops")
    if cached:
        parser.add_argument("--cache", type=Path, metavar="DIR", help="keep aligned crops here")
    else:
        parser.set_defaults(cache=None)
    add = parser.add_argument_group(
        "how the owner runs the model (default: its format's way)"
    ).add_argument
    add("--detector", help="dlib, or SCRFD: a file, a folder, a ZIP or an installed pack's name")
    add("--alignment", help="arcface or dlib")
    add("--size", metavar="HEIGHTxWIDTH", help="for a model that takes any")
    add("--mean", help="taken off pixels of 0 to 255: one number, or three with commas")
    add("--std", help="what they are then divided by")
    add("--channels", help="rgb or bgr")
    add("--metric", help="cosine or euclidean")
    add("--threshold", type=float, help="where a match begins")


def port(text: str) -> int:
    return _whole_number(text, below=2**16)


def seed(text: str) -> int:
    return _whole_number(text, below=2**32)


def _whole_number(text: str, *, below: int) -> int:
    if not (text.isdecimal() and int(text) < below):
        raise ArgumentTypeError(f"give a whole number from 0 to {below - 1}")
    return int(text)
