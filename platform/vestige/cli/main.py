"""Parse the command line, and import only what the chosen command needs."""

import argparse
import io
import pkgutil
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from vestige.cli import arguments as flags
from vestige.cli import concept_arguments
from vestige.cli import estate_arguments as estate
from vestige.core.errors import InputError, VestigeError
from vestige.core.exit_codes import Exit
from vestige.core.garbage import collect_rarely

# These commands are passed through.
_DJANGOS_OWN = ("changepassword", "check", "makemigrations", "migrate", "shell", "showmigrations")


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        argv = sys.argv[1:]
        collect_rarely()
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A name must not crash a terminal that cannot show it.
            sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if argv and argv[0] in _DJANGOS_OWN:
            pkgutil.resolve_name("vestige.cli.installation:django_command")(argv)
            return Exit.DONE
        arguments = _parser().parse_args(argv)
        if arguments.opening:  # Django's models cannot be imported before that.
            pkgutil.resolve_name(f"vestige.startup:{arguments.opening}")()
        return int(pkgutil.resolve_name(arguments.run)(arguments) or Exit.DONE)
    except VestigeError as error:
        print(f"vestige: {error}", file=sys.stderr)
        return Exit.BAD_INPUT if isinstance(error, InputError) else Exit.FAILED
    except ModuleNotFoundError as error:
        if find_spec("torch"):
            raise
        print(f"vestige: This needs the extra [models], with {error.name}.", file=sys.stderr)
        return Exit.BAD_INPUT
    except KeyboardInterrupt:
        return Exit.INTERRUPTED


def _command(
    within: "argparse._SubParsersAction[argparse.ArgumentParser]",
    name: str,
    run: str,
    does: str,
    add_flags: Callable[[argparse.ArgumentParser], None] = lambda _: None,
    *,
    opening: str = "",
) -> argparse.ArgumentParser:
    """`opening` is the function of `startup` that opens the installation, if it always does."""
    add_flags(parser := within.add_parser(name, help=does, description=does))
    parser.set_defaults(run=f"vestige.cli.{run}", opening=opening)
    return parser


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vestige",
        description="Erase a person from models and stores, audit it, and certify it.",
        epilog="Exit status: 0 done or passed, 1 failed, 2 bad input, 3 inconclusive. "
        f"Django's {', '.join(_DJANGOS_OWN)} also work.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    command = partial(_command, commands)

    def group(
        name: str, does: str, opening: str = "start_existing"
    ) -> Callable[..., argparse.ArgumentParser]:
        within = commands.add_parser(name, help=does).add_subparsers(required=True)
        return partial(_command, within, opening=opening)

    demo = command("demo", "installation:demo", "run a whole erasure, then serve it")
    demo.add_argument("--no-serve", action="store_true", help="stop after the certificate")
    demo.add_argument(
        "--port", type=flags.port, help="default: 8000, or any free one if that is taken"
    )
    serve = command("serve", "installation:serve", "serve pages and API")
    serve.add_argument(
        "--port", type=flags.port, default=8000, help="default: 8000; 0 for any free one"
    )
    serve.add_argument(
        "--processes",
        type=int,
        choices=range(1, 65),
        metavar="N",
        help="default: 1 on SQLite; on PostgreSQL one for each core, up to 4",
    )
    serve.add_argument(
        "--proxy",
        default="",
        metavar="ADDRESS",
        help="listen on every interface, for the TLS proxy at this IP address, or * for any",
    )
    worker = command("worker", "installation:worker", "run erasures, audits and scans")
    worker.add_argument(
        "--queue",
        action="append",
        choices=["cpu", "gpu"],
        help="default: both, and the scheduler's work",
    )
    command("scheduler", "installation:scheduler", "send jobs, mail and calls when due")
    command("doctor", "installation:doctor", "try all that an erasure needs")

    for verb, run, does, add_flags in (
        ("erase", "erase:erase", "erase people from a model", flags.erase_face),
        ("audit", "audit:audit", "audit an erasure", flags.audit_face),
        ("evaluate", "training:evaluate", "measure accuracy on LFW's pairs", flags.evaluate_face),
    ):
        kind = group(verb, does, opening="")
        kind("face", run, f"{does}: face recognisers", add_flags)
        if concept_flags := getattr(concept_arguments, f"{verb}_concept", None):
            kind("concept", f"concepts:{verb}", f"{does}: image generators", concept_flags)
    command("rekey", "rekey:rekey", "migrate templates to a new key", flags.rekey)

    train = group("train", "train a model", opening="")
    train("face", "training:train", "train a face recogniser", flags.train_face)
    train("decoder", "decoders:train", "train an audit's decoder", flags.train_decoder)

    model = group("model", "manage the installation's models")
    # These check their files before they open the installation.
    from_file = partial(model, opening="")
    from_file("register", "registration:register", "add a face recogniser", flags.register_model)
    model("admit", "lists:admit", "add a freshly trained version", flags.admit_model)
    model("declare", "lists:declare", "say who it learnt from", flags.declare_training)
    model("check-manifest", "lists:check", "find the erased in it", flags.check_manifest)
    model("convert", "conversions:convert", "train it in shards", estate.convert)
    model("release-shards", "conversions:release", "make that live", estate.release_shards)
    model("discard-shards", "conversions:discard", "give that up", estate.named)
    from_file("decoder", "decoders:provide", "give one a decoder", flags.model_decoder)
    model("manifest", "releases:manifest", "print its signed release", estate.version)
    model("dossier", "releases:dossier", "print its signed dossier", estate.version)
    model("download", "releases:download", "write out its weights", estate.download)
    model("build", "releases:attach_build", "attach a quantised build", estate.build)
    model("no-checkpoints", "checkpoints:declare_none", "say that none is kept", estate.named)
    model("release-day", "releases:release_day", "gather erasures", estate.release_day)
    model("no-set", "releases:no_training_set", "say that none is kept", estate.named)
    model("rekey-table", "releases:migrate_table", "migrate one", estate.migrate_table)
    concept_arguments.register_generator(
        from_file("register-generator", "concepts:register", "add an image generator")
    )

    take_in = group("import", "take in requests or photos")
    reported = partial(take_in, opening="")
    reported("requests", "imports:requests", "file a table of them", flags.import_requests)
    reported("photos", "imports:photos", "enrol people", flags.import_photos)
    reported(
        "compreface", "imports:compreface", "enrol a connected one's people", flags.import_system
    )
    reported("records", "imports:records", "enrol without photos", flags.import_records)
    take_in("dates", "retention:import_dates", "note leavings and visits", estate.import_dates)
    take_in("no-sources", "imports:no_sources", "say that none of them is kept")
    command("retention", "retention:schedule", "set its periods", estate.schedule, opening="start")

    deployment = group("deployment", "manage the copies of a model")
    deployment("add", "releases:add_deployment", "print a new one's key", estate.add_deployment)

    folder = group("checkpoints", "manage folders of checkpoints")
    folder(
        "register",
        "checkpoints:register",
        "look through one where it lies",
        estate.register_checkpoints,
    )
    folder("list", "checkpoints:list_files", "list the weights in one", estate.list_checkpoints)
    folder("place", "checkpoints:place", "say which run some came from", estate.place_checkpoints)
    folder("remove", "checkpoints:remove", "forget one, and leave its files", estate.named)

    person = group("person", "manage enrolled people")
    person("remove", "imports:remove_leaver", "remove a leaver", estate.named)

    sets = group("set", "manage training sets")
    sets("list", "training_sets:list_sets", "list them")
    for name, run, does, add_flags in (
        ("register", "register", "index one where it lies", estate.register_set),
        ("index", "index", "index what has changed in one", estate.index_set),
        ("to-delete", "files_to_delete", "list the files that erasures wait for", estate.named),
        ("unread", "rule", "list or rule on the files that cannot be read", estate.unread_files),
        ("remove", "remove", "forget one, and leave its files", estate.named),
    ):
        sets(name, f"training_sets:{run}", does, add_flags)

    site = group("site", "manage sites")
    site("list", "access:list_sites", "list them")
    site("add", "access:add_site", "add one", estate.named, opening="start")
    site("place", "access:place", "put a system at one", estate.place)

    key = group("key", "manage API keys")
    key("issue", "access:issue_key", "print a new one", flags.issue_key, opening="start")
    key("deployment", "releases:deployment_key", "print one for it", estate.named)
    key("list", "access:list_keys", "list those that work")
    revoke = key("revoke", "access:revoke_key", "end one at once")
    revoke.add_argument("number", type=int, help="as 'vestige key list' gives it")
    hosts = group("host", "say where webhooks and connectors may call")
    hosts("list", "access:list_hosts", "list them")
    for verb, opening in (("allow", "start"), ("remove", "start_existing")):
        host = hosts(verb, f"access:{verb}_host", f"{verb} one", opening=opening)
        host.add_argument("address", help="such as doors.example.org, or http://10.0.0.5:8000")
    command("connect", "access:connect", "add a connector", flags.connect, opening="start")

    backup = command("backup", "stores:backup", "write a backup, without the keys")
    backup.add_argument("file", type=Path, metavar="BACKUP.zip")
    restore = command("restore", "stores:restore", "restore, and replay later erasures")
    restore.add_argument(
        "file",
        type=Path,
        nargs="?",
        metavar="BACKUP.zip",
        help="leave out after a snapshot's return",
    )
    command("move-to-postgres", "stores:move", "move to VESTIGE_DATABASE_URL")
    command("reindex", "stores:reindex", "rebuild the vector store from the vault")

    command("verify", "verify:verify", "check a certificate or a release, offline", flags.verify)
    command(
        "countersign", "verify:countersign", "add an outside auditor's signature", flags.countersign
    )

    users = group("user", "manage sign-ins", opening="start")
    user = users("issue", "access:issue_user", "issue credentials")
    user.add_argument("name")
    user.add_argument(
        "--role", required=True, choices=["admin", "dpo", "engineer", "auditor", "viewer"]
    )
    ledger = group("ledger", "check or export the ledger", opening="")
    check = ledger("check", "ledger:check", "find an edited, removed or cut entry")
    check.add_argument("file", type=Path, nargs="?", help="an export; default: the installation's")
    check.add_argument("--key", help="for an export: the ledger's key, from a certificate")
    export = ledger("export", "ledger:export", "write it, with its signed checkpoints")
    export.add_argument("file", type=Path, metavar="LEDGER.jsonl")
    return parser
