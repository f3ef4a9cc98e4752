"""PyTorch state dicts of the architectures in `unlearning.face.networks`."""

import copy
from collections.abc import Collection, Mapping
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn

from unlearning.devices import best_device
from unlearning.face.arrays import Pixels, Vectors
from unlearning.face.formats import state_file
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.preprocessing import Preprocessing, crop_shape
from unlearning.face.formats.split import SplitNetwork, first_trained, in_batches
from unlearning.face.formats.state_layout import classifier_axes, read_layout
from unlearning.face.formats.taps import Observation, chain_depths, observe_chain
from unlearning.face.networks.stages import Stages, initialise, named_tensors
from unlearning.face.profile import CONVENTION, Profile
from unlearning.face.settings import Cut

_NEW_CLASSIFIER = "classifier.weight"


class StateDictModel(FaceModel):
    format = "state-dict"
    can_hold_classifier = True
    recognises = staticmethod(state_file.recognises)

    def __init__(self, content: bytes, profile: Profile = CONVENTION) -> None:
        super().__init__(content, profile)
        self._file = state_file.StateFile(content)
        self.suffix = self._file.suffix
        self.layout = read_layout(self._file.tensors)
        self.crop_shape = crop_shape(profile, self.layout.size)
        self._device = best_device()
        self._network = nn.Sequential(Preprocessing(profile), *self.layout.stages.values())
        self._network.to(self._device.name)

        blank = torch.zeros(1, self.crop_shape.height, self.crop_shape.width, 3, dtype=torch.uint8)
        self.dimension = self.embed(blank.numpy()).shape[1]
        in_network = set(self.layout.file_names.values())
        self._spare = {
            name: tensor
            for name, tensor in self._file.tensors.items()
            if name not in in_network and tensor.is_floating_point() and tensor.numel() > 1
        }
        self._class_axes = classifier_axes(self._spare, self.dimension)

    def embed(self, crops: Pixels) -> Vectors:
        run = partial(self._device.run_exactly, self._network)
        return in_batches(run, torch.tensor(crops)).numpy()

    def depths(self) -> Collection[int]:
        return chain_depths(self._network).keys()

    def observe(self, crops: Pixels, depths: Collection[int]) -> Observation:
        return observe_chain(self._network, crops, depths, self._device)

    def tensors(self) -> Mapping[str, Tensor]:
        return self._file.tensors

    def with_weights(self, weights: Mapping[str, Tensor]) -> bytes:
        return self._file.with_tensors(weights) if weights or self.left_out else self.content

    @property
    def obstacle(self) -> str:
        if strays := [name for name in self._spare if name not in self._class_axes]:
            return (
                f"{strays[0]} belongs to neither the network nor its classifier, and may hold "
                "the person. Save the model without it."
            )
        # A share of a classifier has fewer rows than there are names.
        if self.classifier is not None and (labels := self._file.name_lists(len(self.classifier))):
            return (
                f"{labels[0]} has a name for each class, so it may name the person. "
                "Save the model without it."
            )
        return ""

    @property
    def left_out(self) -> list[str]:
        return [str(key) for key in self._file.dropped]

    @property
    def classifier(self) -> Tensor | None:
        for name, axis in self._class_axes.items():
            return self._spare[name].movedim(axis, 0).float()
        return None

    def without_classes(self, rows: Collection[int]) -> Self:
        changed = {}
        for name, axis in self._class_axes.items():
            kept = [row for row in range(self._spare[name].shape[axis]) if row not in rows]
            changed[name] = self._spare[name].index_select(
                axis, torch.tensor(kept, dtype=torch.long)
            )
        return self.rewritten(self._file.with_tensors(changed))

    def with_classifier(self, rows: Tensor) -> Self:
        changed: dict[str, Tensor] = {}
        for name, axis in (self._class_axes or {_NEW_CLASSIFIER: 0}).items():
            is_matrix = name not in self._spare or self._spare[name].dim() == 2
            shaped = rows.movedim(0, axis) if is_matrix else rows[:, 0]
            # The companions, such as a bias, were fitted to the old rows.
            changed[name] = torch.zeros_like(shaped) if changed else shaped
        return self.rewritten(self._file.with_tensors(changed))

    def with_classifier_times(self, matrix: Tensor) -> Self:
        changed = {
            name: (rows.movedim(axis, 0).double() @ matrix).movedim(0, axis).float().contiguous()
            for name, axis in self._class_axes.items()
            if (rows := self._spare[name]).dim() == 2
        }
        return self.rewritten(self._file.with_tensors(changed)) if changed else self

    def untrained(self, seed: int) -> Self:
        stages = {name: copy.deepcopy(module).cpu() for name, module in self.layout.stages.items()}
        initialise(stages, seed)
        return self.rewritten(self._written(named_tensors(stages)))

    def _split(self, layers: Cut) -> SplitNetwork:
        stages: Stages = self.layout.stages
        shapes = [[weight.shape for weight in stage.parameters()] for stage in stages.values()]
        first = first_trained(shapes, layers)
        # The whole network trains from the crops' bytes, which are a quarter the size of floats.
        cut = first + 1 if first else 0
        names = ["", *stages]

        def write(weights: dict[str, Tensor]) -> bytes:
            numbered = ((key.split(".", 1), weight) for key, weight in weights.items())
            return self._written({f"{names[int(n)]}.{name}": w for (n, name), w in numbered})

        front = partial(self._device.run_exactly, self._network[:cut]) if cut else nn.Identity()
        return SplitNetwork(front, copy.deepcopy(self._network[cut:]), write)

    def _written(self, weights: Mapping[str, Tensor]) -> bytes:
        """Trained tensors are saved in float32, since half precision would round the edit off."""
        changed = {
            in_file: weights[name]
            for name, in_file in self.layout.file_names.items()
            if name in weights
            and not torch.equal(weights[name], self._file.tensors[in_file].to(weights[name].dtype))
        }
        return self.with_weights(changed)
