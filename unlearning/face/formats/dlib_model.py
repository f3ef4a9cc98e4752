"""dlib's face recogniser, read into torch and written back in place."""

import copy
import tempfile
from collections.abc import Collection, Mapping

import dlib
import numpy as np
import torch
from torch import Tensor

from unlearning.devices import Device
from unlearning.errors import InputError
from unlearning.face.arrays import Pixels, Vectors
from unlearning.face.crops import DLIB_CROP
from unlearning.face.formats import dlib_file, dlib_network
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.split import SplitNetwork, in_batches
from unlearning.face.formats.taps import Observation, chain_depths, observe_chain
from unlearning.face.matching import Metric
from unlearning.face.profile import CONVENTION, Profile
from unlearning.face.settings import Cut


class DlibModel(FaceModel):
    format = "dlib"
    suffix = ".dat"
    crop_shape = DLIB_CROP
    usual_metric = Metric.EUCLIDEAN
    usual_threshold = 0.6

    def __init__(self, content: bytes, profile: Profile = CONVENTION) -> None:
        super().__init__(content, profile)
        if any((profile.mean, profile.std, profile.channels, profile.size, profile.alignment)):
            raise InputError("A dlib file fixes its own preprocessing, size and alignment.")
        parsed = dlib_file.parse(content)
        self._network = dlib_network.build_network(parsed.channel_means).eval()
        steps = list(dlib_network.file_order(self._network))
        found = [(layer.kind, layer.geometry) for layer in parsed.layers]
        if found != [step[:2] for step in steps] or parsed.input_size != (150, 150):
            raise dlib_file.damaged("its layers differ")

        names = {parameter: name for name, parameter in self._network.named_parameters()}
        self._offsets: dict[str, int] = {}
        for layer, (_kind, _geometry, module) in zip(parsed.layers, steps, strict=True):
            parameters = list(module.parameters()) if module else []
            sizes = [parameter.numel() for parameter in parameters]
            if sum(sizes) != layer.size:
                raise dlib_file.damaged("a layer has the wrong number of weights")
            weights = torch.from_numpy(layer.weights(content))
            if not weights.isfinite().all():
                raise dlib_file.damaged("its weights hold NaN or infinity")
            for position, parameter in enumerate(parameters):
                start = sum(sizes[:position])
                parameter.data.copy_(weights[start : start + sizes[position]].view_as(parameter))
                self._offsets[names[parameter]] = layer.offset + 4 * start

    @staticmethod
    def recognises(content: bytes) -> bool:
        return dlib_file.SIGNATURE in content[:32]

    def embed(self, crops: Pixels) -> Vectors:
        return in_batches(self._network, torch.tensor(crops)).numpy()

    def embed_natively(self, crops: Pixels) -> Vectors:
        # dlib wants a path. A nameless file leaves no copy of the weights if we are killed.
        with tempfile.TemporaryFile() as file:
            file.write(self.content)
            file.seek(0)
            try:
                recogniser = dlib.face_recognition_model_v1(f"/dev/fd/{file.fileno()}")
            except RuntimeError:
                raise dlib_file.damaged("dlib itself cannot load it") from None
        return np.array(recogniser.compute_face_descriptor(list(crops)), dtype=np.float32)

    def depths(self) -> Collection[int]:
        return chain_depths(self._network).keys()

    def observe(self, crops: Pixels, depths: Collection[int]) -> Observation:
        return observe_chain(self._network, crops, depths, Device("cpu"))

    def tensors(self) -> Mapping[str, Tensor]:
        return self._network.state_dict()

    def _split(self, layers: Cut) -> SplitNetwork:
        parts = [name for name, _ in self._network.named_children()]
        cut = parts.index(dlib_network.FIRST_TRAINED[layers])
        return SplitNetwork(
            self._network[:cut], copy.deepcopy(self._network[cut:]), self.with_weights
        )

    def with_weights(self, weights: Mapping[str, Tensor]) -> bytes:
        content = bytearray(self.content)
        for name, value in weights.items():
            raw = value.numpy().astype("<f4").tobytes()
            content[self._offsets[name] : self._offsets[name] + len(raw)] = raw
        return bytes(content)
