"""Parse the command line, and import only what the chosen command needs."""

import argparse
import gc
import io
import pkgutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

from vestige.cli import arguments as flags
from vestige.cli import concept_arguments
from vestige.cli import estate_arguments as estate
from vestige.core.errors import InputError, VestigeError
from vestige.core.exit_codes import Exit

# These commands are passed through.
_DJANGOS_OWN = ("changepassword", "check", "makemigrations", "migrate", "shell", "showmigrations")
# How a command opens the installation, if it always does.
_ANY, _EXISTING = "start", "start_existing"
YOUNG_OBJECTS = 100_000
_Group: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        argv = sys.argv[1:]
        # By default, a quarter of the time that importing torch takes goes on looking for garbage.
        gc.set_threshold(YOUNG_OBJECTS)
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vestige",
        description="Erase a person from models and stores, audit it, and certify it.",
        epilog="Exit status: 0 done or passed, 1 failed, 2 bad input, 3 inconclusive. "
        f"Django's {', '.join(_DJANGOS_OWN)} also work.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        within: _Group, name: str, run: str, does: str, opening: str = ""
    ) -> argparse.ArgumentParser:
        added = within.add_parser(name, help=does, description=does)
        added.set_defaults(run=f"vestige.cli.{run}", opening=opening)
        return added

    def group(name: str, does: str) -> _Group:
        return commands.add_parser(name, help=does).add_subparsers(required=True)

    demo = command(commands, "demo", "installation:demo", "run a whole erasure, then serve it")
    demo.add_argument("--no-serve", action="store_true", help="stop after the certificate")
    demo.add_argument(
        "--port", type=flags.port, help="default: 8000, or any free one if that is taken"
    )
    serve = command(commands, "serve", "installation:serve", "serve pages and API")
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
    worker = command(commands, "worker", "installation:worker", "run erasures, audits and scans")
    worker.add_argument(
        "--queue",
        action="append",
        choices=["cpu", "gpu"],
        help="default: both, and the scheduler's work",
    )
    command(commands, "scheduler", "installation:scheduler", "send jobs, mail and calls when due")
    command(commands, "doctor", "installation:doctor", "try all that an erasure needs")

    for verb, run, does, add_flags in (
        ("erase", "erase:erase", "erase people from a model", flags.erase_face),
        ("audit", "audit:audit", "audit an erasure", flags.audit_face),
        ("evaluate", "training:evaluate", "measure accuracy on LFW's pairs", flags.evaluate_face),
    ):
        add_flags(command(kinds := group(verb, does), "face", run, f"{does}: face recognisers"))
        if concept_flags := getattr(concept_arguments, f"{verb}_concept", None):
            concept_flags(
                command(kinds, "concept", f"concepts:{verb}", f"{does}: image generators")
            )
    flags.rekey(command(commands, "rekey", "rekey:rekey", "migrate templates to a new key"))
    train = group("train", "train a model")
    flags.train_face(command(train, "face", "training:train", "train a face recogniser"))
    flags.train_decoder(command(train, "decoder", "decoders:train", "train an audit's decoder"))
    models = group("model", "manage the installation's models")
    for name, run, does, add_flags, opening in (
        ("register", "registration:register", "add a face recogniser", flags.register_model, ""),
        ("admit", "lists:admit", "add a freshly trained version", flags.admit_model, _EXISTING),
        ("declare", "lists:declare", "say who it learnt from", flags.declare_training, _EXISTING),
        ("check-manifest", "lists:check", "find the erased in it", flags.check_manifest, _EXISTING),
        ("convert", "conversions:convert", "train it in shards", estate.convert, _EXISTING),
        (
            "release-shards",
            "conversions:release",
            "make that live",
            estate.release_shards,
            _EXISTING,
        ),
        ("discard-shards", "conversions:discard", "give that up", estate.named, _EXISTING),
        ("decoder", "decoders:provide", "give one a decoder", flags.model_decoder, ""),
        ("manifest", "releases:manifest", "print its signed release", estate.version, _EXISTING),
        ("dossier", "releases:dossier", "print its signed dossier", estate.version, _EXISTING),
        ("download", "releases:download", "write out its weights", estate.download, _EXISTING),
        ("build", "releases:attach_build", "attach a quantised build", estate.build, _EXISTING),
        (
            "no-checkpoints",
            "checkpoints:declare_none",
            "say that none is kept",
            estate.named,
            _EXISTING,
        ),
        ("release-day", "releases:release_day", "gather erasures", estate.release_day, _EXISTING),
        ("no-set", "releases:no_training_set", "say that none is kept", estate.named, _EXISTING),
        ("rekey-table", "releases:migrate_table", "migrate one", estate.migrate_table, _EXISTING),
    ):
        add_flags(command(models, name, run, does, opening))
    concept_arguments.register_generator(
        command(models, "register-generator", "concepts:register", "add an image generator")
    )

    imports = group("import", "take in requests or photos")
    flags.import_requests(command(imports, "requests", "imports:requests", "file a table of them"))
    flags.import_photos(command(imports, "photos", "imports:photos", "enrol people"))
    flags.import_system(
        command(imports, "compreface", "imports:compreface", "enrol a connected one's people")
    )

    flags.import_records(command(imports, "records", "imports:records", "enrol without photos"))
    estate.import_dates(
        command(imports, "dates", "retention:import_dates", "note leavings and visits", _EXISTING)
    )
    command(imports, "no-sources", "imports:no_sources", "say that none of them is kept", _EXISTING)
    estate.schedule(command(commands, "retention", "retention:schedule", "set its periods", _ANY))
    deployments = group("deployment", "manage the copies of a model")
    estate.add_deployment(
        command(deployments, "add", "releases:add_deployment", "print a new one's key", _EXISTING)
    )
    folders = group("checkpoints", "manage folders of checkpoints")
    for name, run, does, add_flags in (
        ("register", "register", "look through one where it lies", estate.register_checkpoints),
        ("list", "list_files", "list the weights in one", estate.list_checkpoints),
        ("place", "place", "say which run some came from", estate.place_checkpoints),
        ("remove", "remove", "forget one, and leave its files", estate.named),
    ):
        add_flags(command(folders, name, f"checkpoints:{run}", does, _EXISTING))
    person = group("person", "manage enrolled people")
    estate.named(command(person, "remove", "imports:remove_leaver", "remove a leaver", _EXISTING))

    sets = group("set", "manage training sets")
    command(sets, "list", "training_sets:list_sets", "list them", _EXISTING)
    for name, run, does, add_flags in (
        ("register", "register", "index one where it lies", estate.register_set),
        ("index", "index", "index what has changed in one", estate.index_set),
        ("to-delete", "files_to_delete", "list the files that erasures wait for", estate.named),
        ("unread", "rule", "list or rule on the files that cannot be read", estate.unread_files),
        ("remove", "remove", "forget one, and leave its files", estate.named),
    ):
        add_flags(command(sets, name, f"training_sets:{run}", does, _EXISTING))
    sites = group("site", "manage sites")
    command(sites, "list", "access:list_sites", "list them", _EXISTING)
    estate.named(command(sites, "add", "access:add_site", "add one", _ANY))
    estate.place(command(sites, "place", "access:place", "put a system at one", _EXISTING))

    keys = group("key", "manage API keys")
    flags.issue_key(command(keys, "issue", "access:issue_key", "print a new one", _ANY))
    estate.named(
        command(keys, "deployment", "releases:deployment_key", "print one for it", _EXISTING)
    )
    command(keys, "list", "access:list_keys", "list those that work", _EXISTING)
    revoke = command(keys, "revoke", "access:revoke_key", "end one at once", _EXISTING)
    revoke.add_argument("number", type=int, help="as 'vestige key list' gives it")
    hosts = group("host", "say where webhooks and connectors may call")
    command(hosts, "list", "access:list_hosts", "list them", _EXISTING)
    for verb, opening in (("allow", _ANY), ("remove", _EXISTING)):
        host = command(hosts, verb, f"access:{verb}_host", f"{verb} one", opening)
        host.add_argument("address", help="such as doors.example.org, or http://10.0.0.5:8000")
    flags.connect(command(commands, "connect", "access:connect", "add a connector", _ANY))

    backup = command(commands, "backup", "stores:backup", "write a backup, without the keys")
    backup.add_argument("file", type=Path, metavar="BACKUP.zip")
    restore = command(commands, "restore", "stores:restore", "restore, and replay later erasures")
    restore.add_argument(
        "file",
        type=Path,
        nargs="?",
        metavar="BACKUP.zip",
        help="leave out after a snapshot's return",
    )
    command(commands, "move-to-postgres", "stores:move", "move to VESTIGE_DATABASE_URL")
    command(commands, "reindex", "stores:reindex", "rebuild the vector store from the vault")

    verify = command(
        commands, "verify", "verify:verify", "check a certificate or a release, offline"
    )
    flags.verify(verify)
    flags.countersign(
        command(commands, "countersign", "verify:countersign", "add an outside auditor's signature")
    )

    user = command(
        group("user", "manage sign-ins"), "issue", "installation:issue_user", "issue credentials"
    )
    user.add_argument("name")
    user.add_argument(
        "--role", required=True, choices=["admin", "dpo", "engineer", "auditor", "viewer"]
    )
    ledger = group("ledger", "check or export the ledger")
    check = command(ledger, "check", "ledger:check", "find an edited, removed or cut entry")
    check.add_argument("file", type=Path, nargs="?", help="an export; default: the installation's")
    check.add_argument("--key", help="for an export: the ledger's key, from a certificate")
    export = command(ledger, "export", "ledger:export", "write it, with its signed checkpoints")
    export.add_argument("file", type=Path, metavar="LEDGER.jsonl")
    return parser
