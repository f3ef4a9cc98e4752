"""Short ways to bring the drawing testbed into a request."""

from audits.concept import audit, probes
from audits.concept.attempts import Budget
from tests.service.steps import do, user
from unlearning.concept.contexts import Kind
from unlearning.concept.loading import load_pipeline
from unlearning.concept.targets import neighbours_of
from unlearning.concept.testbed import cast, shipped
from vestige.cases.case_file import Details
from vestige.kinds import generator_eraser
from vestige.registry.models import RegisteredModel
from vestige.workflow.casework.arrival.filing import file_case
from vestige.workflow.casework.planning import generators
from vestige.workflow.registry.generators import register_generator

HER, HER_DOUBLE = cast.of_kind(Kind.PERSON)[:2]
A_STYLE = cast.of_kind(Kind.STYLE)[0]


def generator():
    return RegisteredModel.objects.generators().get()


def register():
    model = register_generator(name="Studio", opened=load_pipeline(shipped.PIPELINE)).model
    RegisteredModel.objects.generators().update(has_no_checkpoints=True)
    return model


def unenrolled(**details):
    return file_case(actor=user("dpo"), details=Details(**details), proof="document")


def named(case, concept=HER.name, **concept_request):
    return do(generators.name, case, generator=generator(), concept=concept, **concept_request)


def few_probes(patch):
    patch.setattr(Budget, "usual", lambda model: Budget(8, 2, 4, 3, 2, 0.03, 2, 2))
    patch.setattr(probes, "_ETAS", (1,))


def hurry(patch):
    """Too few pictures for a pass, where the verdict is not what is tested."""
    few_probes(patch)
    patch.setattr(generator_eraser, "SIZE", 12)
    patch.setattr(audit, "neighbours_of", lambda *given: neighbours_of(*given)[:3])
