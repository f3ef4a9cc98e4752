import onnx
import pytest
from django.db import transaction

from tests.service import steps
from unlearning.errors import InputError
from unlearning.face.formats import read_model
from unlearning.face.orl import orl_photos
from unlearning.face.orl_testbed import TRAINING, orl_faces
from unlearning.face.people import Use
from unlearning.face.profile import parse_profile
from vestige.cases.models import Case
from vestige.certificates.doubts import doubts
from vestige.cli.main import main
from vestige.core.errors import ConflictError
from vestige.intake.training_lists import HandedList
from vestige.kinds.loading import open_version
from vestige.registry.memberships import of_everybody
from vestige.registry.models import RegisteredModel
from vestige.workflow.casework.endings.closing import withdraw
from vestige.workflow.enrolment.enroller import Enroller, Upload
from vestige.workflow.registry.registration import Search, keep_base, register_model

pytestmark = [pytest.mark.slow, pytest.mark.real]

SAW_NOBODY = HandedList(is_complete=True, source="Its card")


def enrol(version, people):
    enroller = Enroller(version)
    for number in people:
        name = f"orl-{number:02}"
        uploads = [Upload(p.content, p.use) for p in orl_photos() if p.person == name]
        enroller.enrol(identifier=name, uploads=uploads, declared_in="A manifest")


@pytest.mark.thorough
def test_the_model_is_tried_on_the_enrolled_people(blank, pretrained, as_onnx):
    assert register_model(name="first", opened=pretrained).model.fitness is None
    with pytest.raises(InputError, match="Give the threshold"):
        register_model(name="second", opened=as_onnx)
    enrol(RegisteredModel.objects.get().live, range(1, 7))

    wrong = read_model(as_onnx.content, parse_profile({"mean": 0, "std": 1, "threshold": 0.6}))
    with pytest.raises(
        InputError, match=r"does not verify.*It does with --mean 127\.5 --std 127\.5"
    ):
        register_model(name="second", opened=wrong)
    assert RegisteredModel.objects.count() == 1

    with pytest.raises(InputError, match="whom it was not trained on"):
        register_model(name="second", opened=as_onnx)
    given = {"search": Search.ONE_TO_MANY, "handed": SAW_NOBODY}
    model = register_model(name="second", opened=as_onnx, **given).model
    assert (model.fitness["people"], model.threshold_is_measured, model.search) == (6, True, "1:N")
    assert open_version(model.live).rule.threshold == model.fitness["threshold"]


def test_the_command_records_the_owners_rule_and_declarations(
    blank, pretrained, as_onnx, tmp_path, capsys
):
    enrol(register_model(name="first", opened=pretrained), [1, 2, 7])
    rows = ["path,person,use"]
    for number, photo in enumerate(orl_photos()[:60]):
        (tmp_path / f"{number}.pgm").write_bytes(photo.content)
        rows.append(f"{number}.pgm,{photo.person},{'train' if number < 10 else 'enrolled'}")
    (tmp_path / "people.csv").write_text("\n".join(rows))
    (tmp_path / "m.onnx").write_bytes(as_onnx.content)

    command = f"model register gate --model {tmp_path}/m.onnx --people {tmp_path}/people.csv"
    assert main(f"{command} --search 1:N --threshold 0.6 --declared-in ticket".split()) == 0
    assert "of 6 people match" in capsys.readouterr().out
    model = RegisteredModel.objects.get(name="gate")
    assert (model.run_as.threshold, model.threshold_is_measured, model.search) == (
        0.6,
        False,
        "1:N",
    )
    statuses = of_everybody(model.live).values()
    assert sorted(statuses) == ["not_trained", "trained", "unknown"]


def test_a_request_is_not_approved_for_a_model_that_cannot_be_changed(blank, as_onnx):
    proto = onnx.load_from_string(as_onnx.content)
    next(node for node in proto.graph.node if node.op_type == "Relu").op_type = "Elu"
    opened = read_model(proto.SerializeToString(), parse_profile({"threshold": 0.6}))
    enrol(register_model(name="odd", opened=opened), [1])
    with pytest.raises(ConflictError, match="cannot train: Elu"):
        steps.approved()
    assert Case.objects.get().state == "received"


@pytest.mark.thorough
def test_an_onnx_model_goes_from_request_to_certificate(blank, as_onnx):
    sample = orl_faces(as_onnx, Use.TRAIN, Use.REFERENCE)
    version = register_model(name="gate", opened=as_onnx, sample=sample)
    enrol(version, [1, 2, 3, 4, 21])
    steps.keep_no_training_sets()
    case = steps.work(steps.approved(method="Random_Labels", settings={"epochs": 2}))
    steps.decide(case, "qualify", "There is too little evidence.")
    erased = steps.work(case).certificate.statement["erased_model"]
    assert (erased["method"], erased["metric"], erased["search"]) == (
        "random-labels",
        "cosine",
        "1:1",
    )
    assert "not the owner's" in erased["notes"][-1]
    assert [path.name for path in version.model.folder.iterdir()] == ["v2.onnx"]


@pytest.mark.thorough
def test_retraining_flags_those_whose_link_it_brings_back(enrolled, pretrained):
    case = steps.work(steps.approved(method="relocate"))
    steps.decide(case, "qualify")
    model = steps.work(case).model
    with pytest.raises(InputError, match="needs a base"):
        steps.approved(steps.OTHER_MEMBER, method="retrain")
    steps.do(withdraw, Case.objects.open().get())

    with transaction.atomic():
        keep_base(model, pretrained, open_version(model.live))
    plan = {"method": "retrain", "policy": "influence", "settings": TRAINING | {"epochs": 1}}
    second = steps.work(steps.approved(steps.OTHER_MEMBER, **plan))
    steps.decide(second, "qualify")
    assert steps.work(second).state == "certified"
    assert "may be back" in doubts(case.certificate)[0]
    assert model.base_path.exists()
