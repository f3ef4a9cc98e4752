from django.template import Library

from vestige.certificates.countersignatures import countersignature_of, may_countersign
from vestige.certificates.doubts import standing_of

register = Library()
register.filter("standing", standing_of)
register.filter("countersignature", countersignature_of)
register.simple_tag(may_countersign)
