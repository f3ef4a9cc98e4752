"""Train the testbed anew. It resumes from its work folder."""

import argparse
import random
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import CLIPTokenizer

from unlearning.concept.model import ConceptModel
from unlearning.concept.testbed import cast, parts, scenes, training
from unlearning.concept.testbed.drawing import picture
from unlearning.concept.testbed.judge_network import HEADS
from unlearning.concept.testbed.shipped import JUDGE_FILE, MARK, PIPELINE_FOLDER
from unlearning.face.arrays import Pixels

_JUDGE_STEPS, _AUTOENCODER_STEPS = 2500, 3500


def main() -> None:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("work", type=Path, help="for checkpoints; the result goes in its 'weights'")
    parser.add_argument("--only", choices=["judge", "pipeline"])
    arguments = parser.parse_args()
    work = arguments.work
    (out := work / "weights").mkdir(parents=True, exist_ok=True)
    if arguments.only != "pipeline":
        torch.manual_seed(0)
        save_file(training.train_judge(_JUDGE_STEPS, work).state_dict(), out / JUDGE_FILE)
    if arguments.only != "judge":
        torch.manual_seed(0)
        _pipeline(work).save_pretrained(out / PIPELINE_FOLDER)
        (out / PIPELINE_FOLDER / MARK).write_text("This pipeline is Vestige's testbed.\n")


def _pipeline(work: Path) -> parts.Part:
    autoencoder, draw = parts.autoencoder(), random.Random(2)

    def batch() -> list[Pixels]:
        chosen = [scenes.for_the_generator(draw)[0] for _ in range(16)]
        return [picture(scene, draw) for scene in chosen]

    training.train_autoencoder(autoencoder, batch, _AUTOENCODER_STEPS, work)
    model = ConceptModel(parts.stable_diffusion(autoencoder, _tokenizer(work)))
    training.train_generator(model, training.drawings(), HEADS, training.GENERATOR_STEPS, work)
    return model.pipeline


def _tokenizer(work: Path) -> CLIPTokenizer:
    """It is kept, because the order of its merges differs from run to run."""
    if not (folder := work / "tokenizer").exists():
        draw = random.Random(0)
        captions = [scenes.for_the_generator(draw)[1] for _ in range(5000)]
        held_out = [text for m in cast.everybody() for text in (m.name, *m.descriptions)]
        parts.tokenizer([*captions, *held_out]).save_pretrained(folder)
    tokenizer: CLIPTokenizer = CLIPTokenizer.from_pretrained(folder)
    return tokenizer


main()
