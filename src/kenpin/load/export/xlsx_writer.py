"""Writes a workbook of one sheet, row by row.

XlsxWriter and openpyxl both cut a double to 16 digits, and take some text for markup or a formula.
"""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO
from xml.sax.saxutils import quoteattr

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.excel.workbook import COLUMNS, LAST_ROW, column_letters
from kenpin.load.export.values import as_text
from kenpin.load.export.xlsx_cells import (
    TEXT_FORMAT,
    cell_xml,
    number_format,
    reason_for_text,
    shown_width,
)
from kenpin.load.values.family import bytes_of

_LONGEST_TEXT = 32_767
_NARROWEST, _WIDEST = 8, 60
_HEADER_STYLE, _FIRST_COLUMN_STYLE, _FIRST_FORMAT_ID = 1, 2, 164

_XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_LINKS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPES = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_SHEET = "xl/worksheets/sheet1.xml"


@dataclass
class _SheetColumn:
    name: str
    number_format: str = TEXT_FORMAT
    width: float = 0
    note: str | None = None


def write_xlsx(
    stream: IO[bytes],
    names: Sequence[str],
    tables: Callable[[], Iterable[pa.Table]],
    header: bool,
    file: str,
) -> list[str]:
    """Write the rows, which are read twice. Return notes on the columns that became text."""
    columns = _survey(names, tables(), header, file)
    formats = list(dict.fromkeys(column.number_format for column in columns))
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        for part, xml in _fixed_parts(formats).items():
            with archive.open(part, "w") as written:
                written.write(f"{_XML}{xml}".encode())
        with archive.open(_SHEET, "w") as written:
            size = 0
            for piece in _sheet(columns, formats, tables(), header):
                size += len(piece)
                if size > zipfile.ZIP64_LIMIT:
                    problem = tr("the sheet is larger than the limit of 2 GB, unpacked.")
                    raise DataError(problem, file=file, fix=tr("Export to CSV or Parquet."))
                written.write(piece)
    return [column.note for column in columns if column.note]


def _survey(
    names: Sequence[str], tables: Iterable[pa.Table], header: bool, file: str
) -> list[_SheetColumn]:
    columns = [_SheetColumn(name, width=shown_width(pa.array([name]))) for name in names]
    rows = int(header)
    for table in tables:
        if rows + table.num_rows > LAST_ROW or len(names) > COLUMNS:
            raise DataError(
                tr(
                    "a sheet holds at most {last_row:,} rows and {columns:,} columns.",
                    last_row=LAST_ROW,
                    columns=COLUMNS,
                ),
                file=file,
                fix=tr("Export fewer, or export to CSV or Parquet."),
            )
        for column, chunks in zip(columns, table.columns, strict=True):
            values = chunks.combine_chunks()
            _refuse_long_text(values, rows, column.name, file)
            column.note = column.note or reason_for_text(values, column.name)
            column.number_format = TEXT_FORMAT if column.note else number_format(values.type)
            column.width = max(column.width, shown_width(values))
        rows += table.num_rows
    return columns


def _refuse_long_text(values: pa.Array, rows_above: int, name: str, file: str) -> None:
    if values.type != pa.string():
        return
    for row in pc.indices_nonzero(pc.greater(pc.binary_length(values), _LONGEST_TEXT)).to_pylist():
        if len(values[row].as_py().encode("utf-16-le")) > 2 * _LONGEST_TEXT:
            raise DataError(
                tr(
                    "this text is longer than the {longest_text:,} characters that a cell holds.",
                    longest_text=_LONGEST_TEXT,
                ),
                file=file,
                line=rows_above + row + 1,
                column=name,
                fix=tr("Shorten it, or export to CSV or Parquet."),
            )


def _sheet(
    columns: Sequence[_SheetColumn], formats: list[str], tables: Iterable[pa.Table], header: bool
) -> Iterator[bytes]:
    pane = '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>' * header
    widths = "".join(
        f'<col min="{number}" max="{number}" customWidth="1"'
        f' width="{min(max(column.width, _NARROWEST), _WIDEST) + 2}"/>'
        for number, column in enumerate(columns, 1)
    )
    view = f'<sheetViews><sheetView workbookViewId="0">{pane}</sheetView></sheetViews>'
    yield f"{_XML}<worksheet {_MAIN}>{view}<cols>{widths}</cols><sheetData>".encode()
    if header:
        yield _rows([pa.array([each.name]) for each in columns], [_HEADER_STYLE] * len(columns), 1)
    styles = [_FIRST_COLUMN_STYLE + formats.index(column.number_format) for column in columns]
    row = 1 + header
    for table in tables:
        values = [
            as_text(chunks.combine_chunks()) if column.note else chunks.combine_chunks()
            for column, chunks in zip(columns, table.columns, strict=True)
        ]
        yield _rows(values, styles, row)
        row += table.num_rows
    yield b"</sheetData></worksheet>"


def _rows(columns: Sequence[pa.Array], styles: Sequence[int], first_row: int) -> bytes:
    rows = pa.arange(first_row, first_row + len(columns[0])).cast(pa.string())
    cells = []
    for index, (values, style) in enumerate(zip(columns, styles, strict=True)):
        cell_type, content = cell_xml(values)
        opening = f'<c r="{column_letters(index)}', rows, f'" s="{style}" t="{cell_type}">'
        cells.append(pc.binary_join_element_wise(*opening, content, "</c>", "").fill_null(""))
    xml = pc.binary_join_element_wise('<row r="', rows, '">', *cells, "</row>", "")
    return bytes_of(xml).tobytes()


def _fixed_parts(formats: Sequence[str]) -> dict[str, str]:
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels"'
        ' ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Default Extension="xml" ContentType="application/xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{_TYPES}.sheet.main+xml"/>'
        f'<Override PartName="/{_SHEET}" ContentType="{_TYPES}.worksheet+xml"/>'
        f'<Override PartName="/xl/styles.xml" ContentType="{_TYPES}.styles+xml"/></Types>',
        "_rels/.rels": _links(officeDocument="xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": _links(
            worksheet="worksheets/sheet1.xml", styles="styles.xml"
        ),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_LINKS}">'
        "<bookViews><workbookView/></bookViews>"
        '<sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>',
        "xl/styles.xml": _styles(formats),
    }


def _links(**targets: str) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_LINKS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets.items(), 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{links}</Relationships>'


def _styles(formats: Sequence[str]) -> str:
    numbered = list(enumerate(formats, _FIRST_FORMAT_ID))
    codes = "".join(
        f'<numFmt numFmtId="{n}" formatCode={quoteattr(code)}/>' for n, code in numbered
    )
    font = '<sz val="11"/><name val="Calibri"/>'
    plain = 'fillId="0" borderId="0"'
    styles = "".join(
        f'<xf numFmtId="{number}" fontId="0" {plain} xfId="0" applyNumberFormat="1"/>'
        for number, _ in numbered
    )
    return (
        f'<styleSheet {_MAIN}><numFmts count="{len(formats)}">{codes}</numFmts>'
        f'<fonts count="2"><font>{font}</font><font><b/>{font}</font></fonts>'
        '<fills count="2"><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        f'<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" {plain}/></cellStyleXfs>'
        f'<cellXfs count="{_FIRST_COLUMN_STYLE + len(formats)}">'
        f'<xf numFmtId="0" fontId="0" {plain} xfId="0"/>'
        f'<xf numFmtId="49" fontId="1" {plain} xfId="0" applyNumberFormat="1" applyFont="1"/>'
        f"{styles}</cellXfs>"
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
        "</styleSheet>"
    )
