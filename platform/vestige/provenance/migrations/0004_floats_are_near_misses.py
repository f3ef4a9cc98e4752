"""Give the keys of 21 to a row that release 0.2.0 took in as 21.0, so that it clears nobody.

Only its hash is left. So this tries the floats of all identifiers still known, and small numbers.
"""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from vestige.gallery.identifiers import identifier_of, keyed
from vestige.gallery.spellings import as_floats
from vestige.provenance.near_misses import spelling_keys_of

_NUMBERS_TRIED = 100_000


def add_keys(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    listed, spelling = (apps.get_model("provenance", name) for name in ("Listed", "Spelling"))
    database = editor.connection.alias
    people = apps.get_model("gallery", "Person").objects.using(database)
    rows = listed.objects.using(database).exclude(pseudonym__in=people.values("pseudonym"))
    if not (unmatched := set(rows.values_list("pseudonym", flat=True))):
        return
    known = filter(None, map(identifier_of, people.values_list("id", flat=True)))
    tried = {each for identifier in known for each in as_floats(identifier)}
    tried |= {f"{number}.0" for number in range(_NUMBERS_TRIED)}
    added = (
        spelling(key=key, pseudonym=pseudonym, sequence=0)
        for written in tried
        if (pseudonym := keyed(written)) in unmatched
        for key in spelling_keys_of(written)
    )
    spelling.objects.using(database).bulk_create(added, 2000, ignore_conflicts=True)


class Migration(migrations.Migration):
    dependencies = [("provenance", "0003_departures"), ("gallery", "0001_initial")]
    operations = [migrations.RunPython(add_keys)]
