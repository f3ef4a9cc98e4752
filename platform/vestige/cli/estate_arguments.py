"""The flags of the commands for training sets, sites and releases."""

from argparse import ArgumentParser
from pathlib import Path

from vestige.cli.arguments import ENCODING, settings


def register_set(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="certificates print it")
    parser.add_argument("location", help="a folder, a bucket's prefix, or a tar or RecordIO file")
    parser.add_argument("--manifest", help="a table within it; default: a folder for each person")
    _encoding(parser)
    parser.add_argument("--model", help="the recogniser to search it with, if there are several")
    _trained(parser)
    parser.add_argument("--may-delete", action="store_true", help="let Vestige delete from it")
    _bucket(parser)


def index_set(parser: ArgumentParser) -> None:
    named(parser)
    _encoding(parser)
    _trained(parser)
    parser.add_argument(
        "--accept-missing", action="store_true", help="whatever is missing was deleted on purpose"
    )


def unread_files(parser: ArgumentParser) -> None:
    named(parser)
    for flag, means in (
        ("--nobody", "holds nobody"),
        ("--unknown", "may hold anybody and stays, which each certificate then says"),
    ):
        about = f"a listed file or top folder that {means}; may be repeated"
        parser.add_argument(flag, action="append", default=[], metavar="NAME", help=about)


def _trained(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trained",
        action="append",
        default=[],
        metavar="MODEL",
        help="a recogniser whose live version learnt from it; may be repeated",
    )


def _bucket(parser: ArgumentParser) -> None:
    parser.epilog = "Give a bucket's secret key in VESTIGE_CONNECTOR_SECRET."
    for flag in ("--region", "--access-key"):
        parser.add_argument(flag, help="for a bucket")


def _encoding(parser: ArgumentParser) -> None:
    parser.add_argument("--encoding", help=f"of its manifest or a tar's names, {ENCODING}")


def named(parser: ArgumentParser) -> None:
    parser.add_argument("name")


def convert(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Run again, it resumes. On a model in shards, it takes in new people and photos."
    )
    named(parser)
    parser.add_argument(
        "--shards",
        type=int,
        action="append",
        default=[],
        metavar="N",
        help="a number to try; may be repeated",
    )
    settings(parser)
    parser.add_argument("--no-wait", action="store_true", help="leave it all to the workers")


def release_shards(parser: ArgumentParser) -> None:
    named(parser)
    parser.add_argument("--shards", type=int, metavar="N", help="default: the advised number")
    parser.add_argument("--remake-templates", action="store_true", help="from the stored photos")


def place(parser: ArgumentParser) -> None:
    parser.add_argument("system", help="an outside system or a deployment")
    parser.add_argument("site", nargs="?", default="", help="default: none, so it serves all")


def release_day(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the model's")
    parser.add_argument("day", nargs="?", default="", help="as YYYY-MM-DD; default: have none")
    parser.add_argument("--weeks", default="1", help="from one release day to the next")


def migrate_table(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the model's")
    parser.add_argument("table", help="the name under which it is connected")


def version(parser: ArgumentParser) -> None:
    named(parser)
    parser.add_argument("--version", metavar="NUMBER", help="or 'candidate'; default: the live one")


def download(parser: ArgumentParser) -> None:
    version(parser)
    parser.add_argument("--out", type=Path, required=True)


def build(parser: ArgumentParser) -> None:
    version(parser)
    parser.add_argument("build", help="its name, such as int8")
    parser.add_argument("file", type=Path)


def add_deployment(parser: ArgumentParser) -> None:
    version(parser)
    parser.add_argument("--model", required=True, help="the registered model that it runs")
    parser.add_argument("--kind", default="device", choices=["device", "fleet", "recipient"])
    parser.add_argument("--build", default="", help="the name of the attached build that it runs")
    parser.add_argument("--contact", default="", help="an address to tell when it must change")
    parser.add_argument("--site", default="", help="default: none, so it serves all")
    parser.add_argument("--holds-templates", action="store_true", help="so each erasure asks it")


def register_checkpoints(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="certificates print it")
    parser.add_argument("location", help="a folder, or a bucket's prefix")
    parser.add_argument("--model", required=True, help="the registered model that they are of")
    _bucket(parser)


def list_checkpoints(parser: ArgumentParser) -> None:
    named(parser)
    parser.add_argument("--to-delete", action="store_true", help="only names, for a script to read")


def place_checkpoints(parser: ArgumentParser) -> None:
    named(parser)
    parser.add_argument("path", help="a run's folder within it, or one file")
    run = parser.add_mutually_exclusive_group(required=True)
    run.add_argument("--version", type=int, metavar="NUMBER", help="the one that this run trained")
    run.add_argument("--saw-nobody", action="store_true", help="it saw none of your people")


def schedule(parser: ArgumentParser) -> None:
    parser.epilog = "A period that is left out ends."
    parser.add_argument("--days-after-leaving", metavar="DAYS")
    parser.add_argument("--days-after-last-visit", metavar="DAYS")


def import_dates(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="CSV or XLSX: person,left on,last visit")
    parser.add_argument("--date-order", choices=["dmy", "mdy", "ymd"], help="for 03/04/2026")
    parser.add_argument("--encoding", help=ENCODING)
