"""A new connector is a file, a kind of `OutsideSystem`, a form, and an entry here."""

from collections.abc import Mapping

from vestige.connectors.base import Connector
from vestige.connectors.compreface import CompreFace
from vestige.connectors.rekognition import Rekognition
from vestige.connectors.signed_call import SignedCall
from vestige.connectors.sql_table import SqlTable
from vestige.organisation.models import Way

CONNECTORS: Mapping[str, type[Connector]] = {
    Way.COMPREFACE: CompreFace,
    Way.REKOGNITION: Rekognition,
    Way.SIGNED_CALL: SignedCall,
    Way.SQL_TABLE: SqlTable,
}
