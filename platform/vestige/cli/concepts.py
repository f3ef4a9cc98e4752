"""The commands for text-to-image models. `erase` and `audit` work on files alone."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from audits.concept.audit import audit_concept
from audits.concept.judges.base import Concept
from audits.concept.panel import Panel, panel_for, with_photos
from audits.concept.report import SIZE
from unlearning.concept.chat import Chat, contexts_from
from unlearning.concept.contexts import Kind, Side
from unlearning.concept.erasure import erase_concept, parse_settings
from unlearning.concept.loading import load_pipeline, save_pipeline
from unlearning.concept.model import ConceptModel
from unlearning.concept.record import read_record, record_path
from unlearning.concept.saving import check_fits_a_single_file
from unlearning.concept.targets import Target, read_prompts, target_for
from unlearning.face import images
from unlearning.face.arrays import Pixels
from unlearning.files import read_input
from vestige import terminal
from vestige.cli import face_inputs as inputs
from vestige.cli.outputs import check_output, write_output
from vestige.core.errors import InputError
from vestige.core.exit_codes import EXIT_OF, Exit
from vestige.reviews.document import concept_report_file
from vestige.startup import start

_MOST_PHOTOS, _ASKED_CONTEXTS = 100, 40


def erase(arguments: Namespace) -> None:
    settings, out = inputs.settings(arguments.set), arguments.out.absolute()
    parse_settings(arguments.method, settings)
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"--out {out} exists already. Name a new folder.")
    check_output(record_path(out), [])
    if arguments.photos and len(arguments.concept) > 1:
        raise InputError("--photos goes with one concept.")
    prompts, retain = _lines(arguments, arguments.prompts), _lines(arguments, arguments.retain)
    photos, chat = _photos(arguments.photos), _chat(arguments.llm, arguments.llm_model, "--llm")
    model = _served(arguments.model, arguments)
    if arguments.single_file:
        check_fits_a_single_file(model, gets_adapters=arguments.method.endswith("receler"))
    targets = _targets(model, arguments, Side.ERASURE, prompts)
    if len(targets) > 1 and any(set(prompts) & set(target.descriptions) for target in targets):
        raise InputError(
            "With several concepts, every prompt needs {}: a description fits only one."
        )
    if chat:
        asked = {
            kind: contexts_from(chat, kind, _ASKED_CONTEXTS) for kind in {t.kind for t in targets}
        }
        targets = [replace(t, contexts=t.contexts + asked[t.kind]) for t in targets]
    panels = {kind: _panel(model, kind, arguments) for kind in {t.kind for t in targets}}
    found = [
        panels[t.kind].detector(with_photos(model, Concept(t.name, t.kind, photos)))
        for t in targets
    ]
    with terminal.showing_progress() as progress:
        record = erase_concept(
            model,
            targets,
            retain=retain,
            method=arguments.method,
            settings=settings,
            judges=[one[1] if one else None for one in found],
            seed=arguments.seed,
            checkpoint=inputs.checkpoint_path(out),
            progress=progress,
        )
    write_output(record_path(out), record.model_dump_json(indent=1).encode())
    save_pipeline(model, out, single_file=arguments.single_file)
    inputs.checkpoint_path(out).unlink(missing_ok=True)
    terminal.warned(record.warnings)
    print(f"Wrote {out}, and {record_path(out).name} beside it: delete that after the audit.")
    print("Nothing is proven until 'vestige audit concept' has tested the model.")


def audit(arguments: Namespace) -> Exit:
    if len(arguments.concept) > 1:
        raise InputError("An audit speaks for one concept. Name any others by --erased-too.")
    if bool(arguments.control) != bool(arguments.control_photos):
        raise InputError("--control and --control-photos go together: its name, and its pictures.")
    if arguments.html:
        check_output(
            arguments.html, [arguments.prompts, arguments.retain, arguments.general], flag="--html"
        )
    prompts, retain = _lines(arguments, arguments.prompts), _lines(arguments, arguments.retain)
    photos, control_photos = _photos(arguments.photos), _photos(arguments.control_photos)
    general = _lines(arguments, arguments.general)
    before = _served(arguments.before, arguments)
    after = load_pipeline(arguments.after, config=arguments.config, beside=before)
    (target,) = _targets(before, arguments, Side.AUDIT, prompts)
    with terminal.showing_progress() as progress:
        report = audit_concept(
            before,
            after,
            target,
            photos=photos,
            retain=retain,
            general=general,
            erased_too=[target_for(before, name, Side.AUDIT) for name in arguments.erased_too],
            control=Concept(arguments.control, target.kind, control_photos)
            if control_photos
            else None,
            policy=arguments.policy,
            panel=_panel(before, target.kind, arguments, lpips=arguments.lpips, fid=arguments.fid),
            record=read_record(Path(arguments.after)),
            probes=not arguments.no_probes,
            size=SIZE if arguments.pictures is None else arguments.pictures,
            seed=arguments.seed,
            progress=progress,
        )
    if arguments.json:
        print(report.model_dump_json(indent=2))
    else:
        terminal.print_concept_report(report)
    if arguments.html:
        write_output(arguments.html, concept_report_file(report))
        warning = " It shows the concept: delete it with their data." * bool(report.grids)
        print(f"Wrote {arguments.html}.{warning}", file=sys.stderr)
    return EXIT_OF[report.result]


def register(arguments: Namespace) -> None:
    opened = _served(arguments.model, arguments)
    start()
    from vestige.workflow.registry.generators import register_generator

    version = register_generator(
        name=arguments.name, opened=opened, single_file=arguments.single_file
    )
    print(f"Registered {version} (SHA-256 {version.sha256})")


def _served(source: str, arguments: Namespace) -> ConceptModel:
    return load_pipeline(
        source, loras=dict(arguments.lora), tokens=arguments.token, config=arguments.config
    )


def _targets(
    model: ConceptModel, arguments: Namespace, side: Side, prompts: list[str]
) -> list[Target]:
    kind, anchor = arguments.kind and Kind(arguments.kind), getattr(arguments, "anchor", "")
    return [
        target_for(model, name, side, kind=kind, anchor=anchor, prompts=prompts)
        for name in dict.fromkeys(arguments.concept)
    ]


def _lines(arguments: Namespace, path: Path | None) -> list[str]:
    return read_prompts(path, arguments.encoding) if path else []


def _photos(folder: Path | None) -> list[Pixels]:
    if folder is None:
        return []
    paths = sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in images.SUFFIXES)
    if not 0 < len(paths) <= _MOST_PHOTOS:
        raise InputError(f"{folder} must be a folder of 1 to {_MOST_PHOTOS} photos.")
    return list(map(_photo, paths))


def _photo(path: Path) -> Pixels:
    content = read_input(path, what="photo", limit=images.MAX_BYTES)
    try:
        return images.decode_photo(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _chat(address: str | None, model: str | None, flag: str) -> Chat | None:
    if bool(address) != bool(model):
        raise InputError(f"{flag} and {flag}-model go together: its address, and its name there.")
    return Chat(address, model) if address and model else None


def _panel(model: ConceptModel, kind: Kind, arguments: Namespace, **extras: bool) -> Panel:
    vision = _chat(arguments.vlm, arguments.vlm_model, "--vlm")
    return panel_for(model, kind, clip=arguments.clip, vision=vision, **extras)
