"""Types as every engine has them."""

import pyarrow as pa

from kenpin.engines import Column
from kenpin.sql.kinds import EXACT_NUMBERS, FLOATS, NESTED, TypeKind, kind_of_arrow

DATED: set[TypeKind] = {"date", "datetime", "instant"}
# Every engine can sort these.
ORDERED: set[TypeKind] = {*EXACT_NUMBERS, *DATED, *FLOATS, "boolean", "text", "time"}


def portable_type(column: Column) -> object:
    """Return the same for two types that the loader maps to each other, whatever their sizes."""
    return column.kind if column.kind == "decimal" else _shape(column.arrow_type)


def _shape(arrow_type: pa.DataType) -> object:
    kind = kind_of_arrow(arrow_type)
    if kind == "struct":
        return {field.name: _shape(field.type) for field in arrow_type}
    if kind in NESTED:
        return [_shape(arrow_type.field(index).type) for index in range(arrow_type.num_fields)]
    return str(arrow_type) if kind == "other" else FLOATS if kind in FLOATS else kind
