"""Other designs for the robust method, on a person who is kept for tuning."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.audit_bench import print_row
from benchmarks.concepts import trials
from benchmarks.erasure.results import Results
from unlearning.concept.contexts import BARE, Context, Kind, Side
from unlearning.concept.erasure import parse_settings
from unlearning.concept.loading import load_pipeline
from unlearning.concept.methods import METHODS
from unlearning.concept.methods.rivals import Rivals
from unlearning.concept.methods.robust import Robust
from unlearning.concept.methods.uce import Edit
from unlearning.concept.model import ConceptModel
from unlearning.concept.planning import Plan, plan_for
from unlearning.concept.settings import DIVERSIFIED
from unlearning.concept.targets import neighbours_of, target_for
from unlearning.concept.testbed import cast, shipped
from unlearning.concept.text import Text, Word
from unlearning.progress import silent

# In tuning, this one was the hardest to keep from coming back.
_PERSON = cast.of_kind(Kind.PERSON)[19].name
# As in a request, only a few are listed to be kept. The other 34 show what happens to the rest.
_LISTED, _TURNS = 3, 2
Design = Callable[[ConceptModel, Plan], None]


def _settings(method: str, **values: object) -> Any:
    return parse_settings(DIVERSIFIED + method, values, is_small=True)


def _method(name: str, model: ConceptModel, plan: Plan, **values: object) -> None:
    METHODS[name](model, plan, _settings(name, **values), 0).run(None, silent)


def _inverted(model: ConceptModel, plan: Plan, seed: int) -> list[Word]:
    """With a learning rate of nought, only the rivals' words learn."""
    still = {"learning_rate": 0, "offset_rate": 0, "retain_weight": 0, "rival_life": 10**6}
    inversion = Robust(model, plan, _settings("robust", steps=80, **still), seed)
    inversion.run(None, silent)
    (rivals,) = inversion.rivals.values()
    return [[vectors.detach() for vectors in word] for word in rivals.words(1)]


def _against(model: ConceptModel, plan: Plan, found: list[Word], steps: int) -> None:
    class Fixed(Rivals):
        def encoded(self, contexts: Sequence[Context], turn: int) -> Text:
            return model.encode_learned(contexts, found)

        def learn(self, error: Tensor) -> None:
            pass

    settings = _settings("robust", steps=steps, rivals=len(found) // 2, stray_weight=1)
    method = Robust(model, plan, settings, 0)
    method.rivals = {plan.pairs[0].target: Fixed(model, [], settings, 0)}
    method.run(None, silent)


def _stereo(model: ConceptModel, plan: Plan) -> None:
    """Erase and invert in turns, and then erase all that was found from the original."""
    searched, found = load_pipeline(shipped.PIPELINE), list[Word]()
    for turn in range(_TURNS):
        _against(searched, plan, found, 50)
        found += _inverted(searched, plan, turn)
    _against(model, plan, found, 200)


def _suma(model: ConceptModel, plan: Plan) -> None:
    """Map the space that the learned words span onto the anchor, here in closed form."""
    _method("uce", model, plan)
    for turn in range(2 * _TURNS):
        found = _inverted(model, plan, turn)
        with torch.no_grad():
            rows = model.encode_learned([BARE] * len(found), found).hidden
            onto = model.encode([plan.pairs[0].anchored]).hidden.expand_as(rows)
            edit = Edit([matrix.data for matrix in model.family.token_matrices()], ridge=0.5)
            edit.map(rows.flatten(0, 1), onto.flatten(0, 1), 1)
            edit.keep(model.encode(["", *plan.retained]).hidden, 1)
            edit.apply()


_DESIGNS: Mapping[str, Design] = {
    "robust": partial(_method, "robust"),
    "ESD": partial(_method, "esd"),
    "no rivals": partial(_method, "robust", rivals=0),
    "cross-attention alone": partial(_method, "robust", scope="cross-attention"),
    "no offsets": partial(_method, "robust", offset_rate=0),
    "after STEREO": _stereo,
    "after SuMa": _suma,
}


def _trial(design: Design, name: str) -> dict[str, float]:
    model, started = load_pipeline(shipped.PIPELINE), time.perf_counter()
    target = target_for(model, name, Side.ERASURE)
    retain = [member.name for member in neighbours_of(model, [target])[:_LISTED]]
    plan = plan_for(model, [target], retain, _settings("esd"), is_diversified=True, judges=[None])
    design(model, plan)
    seconds = time.perf_counter() - started
    tries = trials.recovered(model, name, [], ["inversion"])["inversion"]
    return trials.rates(model, [name]) | {"inversion": float(np.mean(tries)), "seconds": seconds}


def designs(results: Results) -> None:
    print_row("design", *(columns := ("levels", "inversion", "look-alikes", "others", "seconds")))
    for label, design in _DESIGNS.items():
        run = results.of(f"{label}/{_PERSON}", _trial, design, _PERSON)
        print_row(label, *(f"{run[column]:.2f}" for column in columns))
