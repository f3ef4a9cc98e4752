import pytest

from audits.face.copies import Form


@pytest.fixture(scope="module")
def copies_made_once():
    """Making the copies would be most of the time that an audit of recorded models takes."""
    make, made = Form.of, {}

    def remembered(form, crops):
        key = form, hash(crops.tobytes())
        if key not in made:
            made[key] = make(form, crops)
        return made[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Form, "of", lambda form, crops: remembered(form, crops) if form else crops)
        yield
