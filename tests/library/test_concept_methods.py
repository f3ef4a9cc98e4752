"""What every method must do, in both forms and on each family."""

from itertools import product

import pytest
import torch

from benchmarks.concepts.trials import sees_of
from tests import pipelines
from unlearning.concept.contexts import BARE, Kind
from unlearning.concept.erasure import erase_concept, parse_settings
from unlearning.concept.loading import load_pipeline, save_pipeline
from unlearning.concept.methods import loop, mixup, robust
from unlearning.concept.methods.rivals import Rivals
from unlearning.concept.methods.uce import Edit
from unlearning.concept.settings import Robust, Stepped, Uce
from unlearning.concept.targets import Target
from unlearning.concept.testbed import cast
from unlearning.errors import DivergedError, InputError
from unlearning.methods import CONCEPT_METHODS

TARGETS = [Target("Ilsa Varnwick", descriptions=("the baker",)), Target("Odo Ostrell")]
QUICK = {"steps": 2, "sampling_steps": 2, "batch_size": 2, "learning_rate": 1e-2}
QUICK |= {"attack_steps": 1, "candidates": 4, "contexts": 2}
QUICK |= {"pictures": 2, "rival_life": 4}
SETTINGS = {method.name: method.settings for method in CONCEPT_METHODS}
FOR_FLOWS = [method for method in SETTINGS if method.endswith(("esd", "uce", "robust"))]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("pipelines")
    for family in (*pipelines.FAMILIES, *pipelines.FLOWS):
        pipelines.untrained(family).save_pretrained(root / family)
    return root


def erased(folder, method, progress=lambda *_: None, checkpoint=None, **changed):
    settings = {k: v for k, v in (QUICK | changed).items() if k in SETTINGS[method].model_fields}
    model, given = load_pipeline(folder), {"checkpoint": checkpoint, "progress": progress}
    model.family.steps = 2
    record = erase_concept(
        model, TARGETS, retain=["Tovin Varnwick"], method=method, settings=settings, **given
    )
    return model, record


@torch.no_grad()
def prediction(model, prompt="Ilsa Varnwick"):
    latents = torch.randn(1, *model.latent_shape, generator=torch.Generator().manual_seed(0))
    return model.predict(latents, torch.tensor([800]), model.encode([prompt]))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("family", "method"),
    [*product(pipelines.FAMILIES, SETTINGS), *product(pipelines.FLOWS, FOR_FLOWS)],
)
def test_it_changes_the_part_that_it_names_and_the_file_holds_that(
    folders, tmp_path, family, method
):
    before = load_pipeline(folders / family)
    model, record = erased(folders / family, method)
    save_pipeline(model, tmp_path / "out")
    after = load_pipeline(tmp_path / "out")
    assert torch.allclose(prediction(after), prediction(model), atol=1e-5)
    assert not torch.allclose(prediction(after), prediction(before), atol=1e-5)

    stock = pipelines.stock(tmp_path / "out")
    changed = {
        part
        for part in (before.family.part, "vae", "text_encoder")
        if not all(
            map(torch.equal, *(getattr(p, part).parameters() for p in (stock, before.pipeline)))
        )
    }
    assert changed == {record.changed} - {"receler.safetensors"}
    assert ("receler" in method) == any("Stock diffusers" in said for said in record.warnings)
    assert record.has("ILSA varnwick")
    assert record.has("the baker") == method.startswith("diversified")
    assert "Ilsa" not in record.model_dump_json()


@pytest.mark.thorough
@pytest.mark.parametrize(
    "method", [m for m, kind in SETTINGS.items() if issubclass(kind, Stepped) and "-" in m]
)
def test_a_run_that_is_cut_short_resumes_to_the_same_weights(
    folders, tmp_path, method, monkeypatch
):
    monkeypatch.setattr(loop, "_LEAST_PAUSE", 0)

    def stop(stage, done):
        if stage == "Erasing":
            raise KeyboardInterrupt

    given, steps = {"checkpoint": tmp_path / "checkpoint", "steps": 12}, []
    with pytest.raises(KeyboardInterrupt):
        erased(folders / "noise", method, stop, **given)
    resumed, _ = erased(folders / "noise", method, lambda *said: steps.append(said), **given)
    assert steps[1:] == [("Erasing", 1)]
    assert torch.equal(
        prediction(resumed), prediction(erased(folders / "noise", method, steps=12)[0])
    )


@pytest.mark.parametrize("family", pipelines.FLOWS[::2])
def test_the_other_methods_are_refused_by_name_on_a_transformer(folders, family):
    model = load_pipeline(folders / family)
    for method in SETTINGS.keys() - FOR_FLOWS:
        with pytest.raises(InputError, match=f"{method} does not work on {model.family.name}"):
            erase_concept(model, TARGETS, method=method)


@pytest.mark.parametrize("family", pipelines.FLOWS)
def test_uce_edits_both_ways_by_which_a_transformer_reads_the_prompt(folders, family):
    before = load_pipeline(folders / family).denoiser.state_dict()
    after = erased(folders / family, "diversified-uce")[0].denoiser.state_dict()
    assert {name for name in after if not torch.equal(before[name], after[name])} == {
        "context_embedder.weight",
        "time_text_embed.text_embedder.linear_1.weight",
    }


@pytest.mark.parametrize("family", ["xl", "sd3", "flux dev"])
def test_rivals_learn_and_start_afresh_when_their_life_is_over(folders, family):
    model, contexts = load_pipeline(folders / family), [BARE, BARE]
    settings = Robust(rivals=2, rival_life=40, rival_rate=0.02, offset_rate=0.02)
    rivals, aim = Rivals(model, ["a person"], settings, 0), model.encode(["a kite"]).hidden
    errors = []
    for turn in range(21):
        errors.append((rivals.encoded(contexts, turn).hidden - aim).square().mean(dim=(1, 2)))
        rivals.learn(errors[-1].sum())
    assert (errors[19] < errors[0]).all()
    # The second began in the middle of its life.
    assert (errors[20] > errors[19]).tolist() == [False, True]


@pytest.mark.slow
def test_robust_finds_people_whom_nobody_listed_and_keeps_no_picture_of_the_erased(monkeypatch):
    model, found = load_pipeline("testbed"), []
    gone, listed, *others = (member.name for member in cast.of_kind(Kind.PERSON))
    monkeypatch.setattr(robust.Robust, "run", lambda method, *_: found.append(method._unlisted))
    for judge in (None, sees_of(gone)):
        given = {"retain": [listed], "judges": [judge], "settings": {"pictures": 48}}
        erase_concept(model, [Target(gone)], method="robust", **given)
    unjudged, judged = (model.pictures(torch.stack([x for _, x in kept])) for kept in found)
    assert sees_of(gone)(unjudged).any()
    assert not sees_of(gone)(judged).any()
    assert sum(sees_of(other)(judged).any() for other in others) > len(others) / 2


def test_the_closed_form_is_the_least_squares_solution():
    torch.manual_seed(0)
    weights, rows, onto, kept = (torch.randn(n, 6, dtype=torch.float64) for n in (4, 3, 3, 9))
    edit = Edit([edited := weights.float()], ridge=0.5)
    edit.map(rows, onto, 2)
    edit.keep(kept, 0.3)
    edit.apply()
    solution = edited.double().requires_grad_()
    loss = 2 * (rows @ solution.T - onto @ weights.T).square().sum()
    loss += 0.3 * (kept @ (solution - weights).T).square().sum()
    (loss + 0.5 * (solution - weights).square().sum()).backward()
    assert solution.grad.abs().max() < 1e-4


@torch.no_grad()
def test_mixup_runs_from_the_concept_to_its_partner(folders):
    model, name = load_pipeline(folders / "xl"), "Ilsa Varnwick"

    def mixed(alpha, kind, partner="a man"):
        return mixup.mixed(model, [(name, [partner])], Uce(alpha=alpha, mixup=kind))[0].hidden

    own, theirs = (model.encode([w], padding=Uce().padding).hidden for w in (name, "a man"))
    assert all(torch.allclose(mixed(1, kind), own) for kind in ("token", "prompt", "noise"))
    assert all(torch.allclose(mixed(0, kind), theirs) for kind in ("token", "prompt"))
    # Only the concept's own tokens take part, so a longer partner's first word is left out.
    assert torch.allclose(mixed(0, "token", "with a man"), theirs)
    assert not torch.allclose(mixed(0, "prompt", "with a man"), theirs)


@pytest.mark.parametrize("alpha", [0.999, 0.9])
def test_the_mean_of_blends_that_all_but_coincide_gives_the_edit_that_they_do(monkeypatch, alpha):
    def edit():
        model = load_pipeline("testbed")
        before = torch.nn.utils.parameters_to_vector(model.denoiser.parameters())
        erase_concept(model, TARGETS, method="diversified-uce", settings={"alpha": alpha})
        return torch.nn.utils.parameters_to_vector(model.denoiser.parameters()) - before

    quick = edit()
    monkeypatch.setattr(mixup, "_NEGLIGIBLE", -1)
    thorough = edit()
    assert (quick - thorough).norm() < 1e-5 * thorough.norm()
    assert torch.equal(quick, thorough) == (alpha == 0.9)


def test_objects_alone_get_a_gentler_push_and_more_concepts_get_more_steps():
    one, objects, mixed = (
        parse_settings("robust", {}, kinds=kinds)
        for kinds in ([Kind.PERSON], [Kind.OBJECT] * 2, [Kind.OBJECT, Kind.PERSON])
    )
    assert objects.negative_guidance < mixed.negative_guidance == one.negative_guidance
    assert one.steps < mixed.steps == objects.steps
    assert mixed.retain_weight < one.retain_weight


def test_uce_erases_harder_from_a_transformer_unless_it_is_told_how_hard():
    usual, flux = (parse_settings("uce", {}, family=name) for name in ("Stable Diffusion", "FLUX"))
    assert usual.erase_weight < flux.erase_weight
    assert parse_settings("uce", {"erase_weight": 1}, family="FLUX") == usual


def test_bad_settings_and_divergence_are_named(folders):
    model = load_pipeline(folders / "noise")
    with pytest.raises(InputError, match="It takes"):
        erase_concept(model, TARGETS, settings={"epochs": 3})
    with pytest.raises(InputError, match="both to be erased"):
        erase_concept(model, TARGETS, retain=["odo ostrell"])
    with pytest.raises(DivergedError):
        erased(folders / "noise", "esd", learning_rate=1e30, steps=4)
