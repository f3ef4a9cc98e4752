"""Time and memory to erase one person from an IResNet-50 in ONNX, with the default settings."""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from benchmarks.dlib_onnx import exported
from unlearning.face.erasure import erase_face
from unlearning.face.formats import load_model
from unlearning.face.networks import NEW
from unlearning.face.networks.stages import initialise
from unlearning.face.orl_testbed import orl_faces
from unlearning.face.people import Use


def write_model(path: Path) -> None:
    """Random weights, with statistics that keep the activations in their usual range."""
    stages = NEW["iresnet50"]()
    initialise(stages, 0)
    network = nn.Sequential(*stages.values())
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        network(2 * torch.rand(8, 3, 112, 112, generator=torch.Generator().manual_seed(0)) - 1)
    path.write_bytes(exported(network.eval(), (112, 112)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "iresnet50.onnx")
        # In a process of its own, so that making the model does not count as memory used.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(write_model, path).result()
        started, last_seen = time.perf_counter(), {}
        model = load_model(path)

    def progress(stage: str, done: float) -> None:
        last_seen[stage] = time.perf_counter()

    photos = [replace(photo, use=Use.TRAIN) for photo in orl_faces(model)]
    erasure = erase_face(model, photos, subjects=["orl-01"], method="fuse", progress=progress)
    ended, cached = time.perf_counter(), last_seen["Caching others"]
    weights = sum(model.tensors()[name].numel() for name in erasure.record.changed_layers)
    print(f"File: {len(model.content) / 1e6:.0f} MB; weights changed: {weights / 1e6:.1f} million")
    print(f"Loading, aligning, indexing and caching {len(photos)} photos: {cached - started:.0f} s")
    print(f"Erasing, exporting and checking: {ended - cached:.0f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
