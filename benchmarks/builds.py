"""Whether the check of a build tells those of a new version from those of the version before."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from audits.face import builds
from benchmarks import lfw
from unlearning.face.arrays import Pixels
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.onnx_model import OnnxModel
from unlearning.face.people import crops_of
from unlearning.progress import silent

_PHOTOS, _OPSET_WITH_AXES = 64, 13


class _Calibration:
    def __init__(self, model: OnnxModel, crops: Pixels) -> None:
        levels = model._preprocess()(torch.tensor(crops)).contiguous().numpy()
        self._feeds = ({model._input.name: each[None]} for each in levels)

    def get_next(self) -> Any:
        return next(self._feeds, None)


def builds_of(path: Path, crops: Pixels) -> Iterator[tuple[str, FaceModel]]:
    model = OnnxModel(path.read_bytes())
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "build.onnx")
        onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=True), out)
        yield "fp16", load_model(out)
        quantization.quantize_dynamic(path, out, weight_type=quantization.QuantType.QUInt8)
        yield "dynamic int8", load_model(out)
        can_split = onnx.load(path).opset_import[0].version >= _OPSET_WITH_AXES
        quantization.quantize_static(path, out, _Calibration(model, crops), per_channel=can_split)
        yield "static int8", load_model(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="LFW: a folder for each person")
    parser.add_argument("work", type=Path, help="where crops are kept")
    parser.add_argument("old", type=Path, help="an ONNX file")
    parser.add_argument("new", type=Path, nargs="+", help="each made from that one")
    arguments = parser.parse_args()
    old, people = load_model(arguments.old), lfw.split(arguments.photos).bystanders[:_PHOTOS]
    crops = crops_of(lfw.faces(people, arguments.work, old.crop_shape, silent))
    stale = dict(builds_of(arguments.old, crops))
    for path in arguments.new:
        shift = builds.shift_of(new := load_model(path), old, 0)
        assert shift is not None
        for kind, fresh in builds_of(path, crops):
            for whose, build in (("its own", fresh), ("the old", stale[kind])):
                share, error = builds.leaning(build, new, shift, 0)
                agreement = builds.agreement(build, new, crops)
                print(
                    f"{path.name}, {whose} {kind}: {builds.verdict(share, error)}. "
                    f"Leaning {share:.2f} ({error:.2f}), agreement {agreement:.3f}"
                )


if __name__ == "__main__":
    main()
