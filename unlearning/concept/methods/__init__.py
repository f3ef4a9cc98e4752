"""A file for each method. Whether it is diversified lies in its plan, not in its class."""

from collections.abc import Mapping
from typing import Any

from unlearning.concept.methods.ace import Ace
from unlearning.concept.methods.advunlearn import AdvUnlearn
from unlearning.concept.methods.age import Age
from unlearning.concept.methods.ap import Ap
from unlearning.concept.methods.base import Method
from unlearning.concept.methods.esd import Esd
from unlearning.concept.methods.rece import Rece
from unlearning.concept.methods.receler import Receler
from unlearning.concept.methods.robust import Robust
from unlearning.concept.methods.uce import Uce

METHODS: Mapping[str, type[Method[Any]]] = {
    method.__name__.lower(): method
    for method in (Esd, Uce, Ap, Age, Ace, Rece, Receler, AdvUnlearn, Robust)
}
