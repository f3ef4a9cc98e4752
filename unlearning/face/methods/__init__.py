"""The erasure methods by name. Their settings are in `unlearning.face.settings`."""

from collections.abc import Mapping

from unlearning.face.methods import (
    boundary_expansion,
    boundary_shrink,
    disperse,
    fine_tuning,
    fuse,
    gradient_ascent,
    l1_sparse,
    random_labels,
    relocate,
    retrain,
    salun,
    sg_unlearn,
    untrain,
)
from unlearning.face.methods.base import Method, Outcome

METHODS: Mapping[str, Method] = {
    "untrain": untrain.untrain,
    "relocate": relocate.relocate,
    "fuse": fuse.fuse,
    "disperse": disperse.disperse,
    "retrain": retrain.retrain,
    "fine-tuning": fine_tuning.fine_tuning,
    "gradient-ascent": gradient_ascent.gradient_ascent,
    "l1-sparse": l1_sparse.l1_sparse,
    "random-labels": random_labels.random_labels,
    "boundary-shrink": boundary_shrink.boundary_shrink,
    "boundary-expansion": boundary_expansion.boundary_expansion,
    "salun": salun.salun,
    "sg-unlearn": sg_unlearn.sg_unlearn,
    "none": lambda task, _: Outcome(task.model, []),
}
