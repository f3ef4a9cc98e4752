"""The flags of the commands for text-to-image models."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from audits.findings import CONCEPT_POLICIES
from unlearning.methods import CONCEPT_METHODS
from vestige.cli.arguments import run_flags, seed

_MODEL = "a diffusers folder, a safetensors checkpoint, a name on the hub, or 'testbed'"


def erase_concept(parser: ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help=_MODEL)
    parser.add_argument("--anchor", default="", help="what is drawn instead; default: by its kind")
    parser.add_argument(
        "--method", default=CONCEPT_METHODS.default.name, help=", ".join(CONCEPT_METHODS.names)
    )
    parser.add_argument("--llm", metavar="URL", help="an OpenAI-compatible address, for contexts")
    parser.add_argument("--llm-model", metavar="NAME")
    parser.add_argument(
        "--single-file", action="store_true", help="for a checkpoint: write --out FILE.safetensors"
    )
    run_flags(parser)
    _shared(parser)


def audit_concept(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--before", required=True, help=_MODEL)
    add("--after", required=True)
    add("--policy", default=CONCEPT_METHODS.default.policy, choices=CONCEPT_POLICIES)
    add("--erased-too", action="append", default=[], metavar="TEXT", help="not to count as harmed")
    add("--control", metavar="TEXT", help="a concept of that kind that the model never knew")
    add("--control-photos", type=Path, metavar="DIR")
    add("--pictures", type=int, metavar="N", help="for each group of prompts; default: 48")
    add("--general", type=Path, metavar="FILE", help="everyday prompts, such as COCO-30K")
    add("--lpips", action="store_true", help="report it for the everyday pictures")
    add("--fid", action="store_true", help="the same")
    add(
        "--no-probes",
        action="store_true",
        help="try no attack, which leaves that finding inconclusive",
    )
    add("--json", action="store_true", help="print the report as JSON")
    add("--html", type=Path, metavar="FILE", help="write the report with its pictures")
    add("--seed", type=seed, default=0)
    _shared(parser)


def _shared(parser: ArgumentParser) -> None:
    add, kinds = parser.add_argument, ["person", "character", "object", "style", "explicit"]
    add("--concept", action="append", required=True, metavar="TEXT")
    add("--kind", choices=kinds, help="default: person")
    add("--photos", type=Path, metavar="DIR", help="of the concept, for its judge")
    add("--prompts", type=Path, metavar="FILE", help="contexts with {}, and descriptions without")
    add("--retain", type=Path, metavar="FILE", help="similar concepts, the nearest first")
    add("--encoding", help="of those files, if not Unicode, such as cp1252")
    add("--clip", default="", metavar="MODEL", help="a judge like CLIP, in place of SigLIP")
    add(
        "--vlm", metavar="URL", help="an OpenAI-compatible address of a judge; it gets the pictures"
    )
    add("--vlm-model", metavar="NAME")
    _served_with(parser)


def register_generator(parser: ArgumentParser) -> None:
    parser.add_argument("name")
    parser.add_argument("--model", required=True, help=_MODEL)
    parser.add_argument(
        "--single-file", action="store_true", help="for a checkpoint: keep each version as one"
    )
    _served_with(parser)


def _served_with(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("what the original is served with").add_argument
    add("--lora", type=_lora, action="append", default=[], metavar="FILE[:SCALE]")
    add("--token", type=Path, action="append", default=[], metavar="FILE", help="a learned token")
    add("--config", type=Path, metavar="DIR", help="for a checkpoint: a folder of its family")


def _lora(written: str) -> tuple[Path, float]:
    path, colon, scale = written.rpartition(":")
    if not colon or Path(written).exists():
        return Path(written), 1
    try:
        if math.isfinite(number := float(scale)):
            return Path(path), number
    except ValueError:
        pass
    raise ArgumentTypeError("give an existing file, or a file, a colon and its scale")
