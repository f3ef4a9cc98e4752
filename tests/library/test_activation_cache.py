import pytest
import torch

from unlearning.face.people import crops_of
from unlearning.face.untraining.activation_cache import ActivationCache


@pytest.mark.thorough
def test_a_later_cut_is_taken_from_an_earlier_one_only_while_the_front_is_the_same(
    pretrained, tuned, faces
):
    crops, stages = crops_of(faces[:6]), []
    for second, passes in ((pretrained, 1), (tuned, 2)):
        stages.clear()
        cache = ActivationCache(crops, lambda stage, done: stages.append(stage))
        cache.of(pretrained.split("late"))
        block = second.split("block")
        assert torch.allclose(cache.of(block), block.activations(crops), atol=1e-4)
        assert len(stages) == passes
