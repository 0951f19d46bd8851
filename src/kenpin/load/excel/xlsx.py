"""The parts of an .xlsx workbook, and what their cells hold."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.excel.number_formats import Meaning, meaning_of
from kenpin.load.excel.sheet_xml import XmlCells, read_cells, read_merges, read_shared_strings
from kenpin.load.excel.workbook import (
    COLUMNS,
    LAST_ROW,
    NOT_A_NUMBER,
    Cells,
    Merge,
    StoredCells,
    UnreadableWorkbook,
)
from kenpin.load.values.family import null_where, rewrite_where, some

# All but the sheets is held in memory.
_MAX_PART_BYTES = 512 << 20
# How XML holds a character that it has no place for, such as a carriage return.
_ESCAPES = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")
_TRUE = ("1", "true")


class XlsxWorkbook:
    def __init__(self, archive: zipfile.ZipFile, file: str) -> None:
        self._archive, self._file = archive, file
        self._parts = {part.filename.replace("\\", "/").lower(): part for part in archive.filelist}
        main = self._related("", "officeDocument")
        path = next(iter(main.values()), "xl/workbook.xml")
        if not path.endswith(".xml"):
            raise UnreadableWorkbook(tr("it is in the binary .xlsb format"))
        book, worksheets = self._parse(path), self._related(path, "worksheet")
        self._strings_paths = self._related(path, "sharedStrings").values()
        self._sheet_paths: dict[str, str] = {}
        self.sheets: dict[str, bool] = {}
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            if link in worksheets:
                name = _unescaped(sheet.attrib["name"])
                self._sheet_paths[name] = worksheets[link]
                self.sheets[name] = sheet.get("state", "visible") == "visible"
        self.counts_from_1904 = _is_set(book, "workbookPr", "date1904")
        self.awaits_calculation = _is_set(book, "calcPr", "fullCalcOnLoad")
        styles = map(self._parse, self._related(path, "styles").values())
        self.number_formats = [code for each in styles for code in _number_formats(each)] or [0]

    def _part(self, path: str) -> zipfile.ZipInfo:
        if path not in self._parts:
            raise UnreadableWorkbook(tr("it lacks its part {path}", path=path))
        return self._parts[path]

    def _held_part(self, path: str) -> zipfile.ZipInfo:
        if self._part(path).file_size > _MAX_PART_BYTES:
            raise DataError(
                tr(
                    "the workbook's text unpacks to over the limit of {limit} MB.",
                    limit=_MAX_PART_BYTES >> 20,
                ),
                file=self._file,
                fix=tr("Save the sheet as CSV."),
            )
        return self._part(path)

    def _parse(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(self._held_part(path)))

    def _related(self, path: str, kind: str) -> dict[str, str]:
        """Return the paths of the parts of one kind that a part links to, by the links' ids."""
        folder, name = posixpath.split(path)
        links = posixpath.join(folder, "_rels", f"{name}.rels")
        return {
            link.attrib["Id"]: posixpath.normpath(
                posixpath.join("/", folder, unquote(link.attrib["Target"]).replace("\\", "/"))
            )[1:].lower()
            for link in (self._parse(links) if links in self._parts else [])
            if link.get("Type", "").endswith(f"/{kind}")
        }

    @cached_property
    def _strings(self) -> pa.Array:
        for path in self._strings_paths:
            with self._archive.open(self._held_part(path)) as stream:
                return _unescape_all(read_shared_strings(stream))
        return pa.array([], pa.string())

    def merges(self, sheet: str) -> list[Merge]:
        with self._archive.open(self._part(self._sheet_paths[sheet])) as stream:
            return read_merges(stream)

    def cells(self, sheet: str) -> Iterator[StoredCells]:
        last_place = 0
        with self._archive.open(self._part(self._sheet_paths[sheet])) as stream:
            for block in read_cells(stream):
                stored = self._filled(block)
                if len(cells := stored.cells):
                    is_outside = cells.rows.max() > LAST_ROW or cells.columns.max() >= COLUMNS
                    if is_outside or (np.diff(cells.places, prepend=last_place) <= 0).any():
                        raise UnreadableWorkbook(tr("its cells are out of order or off the sheet"))
                    last_place = cells.places[-1]
                    yield stored

    def _filled(self, block: XmlCells) -> StoredCells:
        text, is_number = self._text(block), pc.equal(block.types, "n")
        is_empty = pc.equal(text, "")
        is_unsaved = pc.and_(pc.and_(is_empty, is_number), block.is_formula)
        kept = np.flatnonzero(np.asarray(pc.or_(pc.invert(is_empty), is_unsaved)))
        cells = Cells(block.cells.rows, block.cells.columns, null_where(is_unsaved, text))
        # Excel gives a cell the general format if its style is not listed.
        listed = np.where(block.styles < len(self.number_formats), block.styles, 0)
        styles = np.where(np.asarray(is_number), listed, NOT_A_NUMBER)
        kept = kept[np.argsort(cells.places[kept], kind="stable")]
        return StoredCells(cells.take(kept), styles[kept], block.is_formula[kept])

    def _text(self, block: XmlCells) -> pa.Array:
        text = _unescape_all(block.cells.text)
        is_filled = pc.not_equal(text, "")
        if some(is_shared := pc.and_(pc.equal(block.types, "s"), is_filled)):
            indices = pc.ascii_trim_whitespace(text.filter(is_shared)).cast(pa.int64())
            text = pc.replace_with_mask(text, is_shared, self._strings.take(indices))
        if some(is_boolean := pc.and_(pc.equal(block.types, "b"), is_filled)):
            words = pc.if_else(pc.is_in(text, pa.array(_TRUE)), "true", "false")
            text = pc.if_else(is_boolean, words, text)
        if some(is_iso := pc.equal(block.types, "d")):
            dated = [i for i, c in enumerate(self.number_formats) if meaning_of(c) is Meaning.DATE]
            days = pc.replace_substring_regex(text, r"T00:00:00(?:\.0*)?Z?$", "")
            text = pc.if_else(pc.and_(is_iso, np.isin(block.styles, dated)), days, text)
        return text


def _is_set(book: ElementTree.Element, element: str, attribute: str) -> bool:
    return any(each.get(attribute) in _TRUE for each in book.iterfind(f"{{*}}{element}"))


def _number_formats(styles: ElementTree.Element) -> list[str | int]:
    codes = {
        int(each.attrib["numFmtId"]): each.get("formatCode", "")
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    ids = (int(each.get("numFmtId", 0)) for each in styles.iterfind("{*}cellXfs/{*}xf"))
    return [codes.get(each) or each for each in ids]


def _unescape_all(text: pa.Array) -> pa.Array:
    return rewrite_where(pc.match_substring_regex(text, _ESCAPES.pattern), text, _unescaped)


def _unescaped(text: str) -> str:
    r"""
    >>> _unescaped("a_x000D_ _x005F_x000D_ _xD83D__xDE00_ _xD83D_")
    'a\r _x000D_ 😀 _xD83D_'
    """

    def decode(escapes: re.Match[str]) -> str:
        try:
            return bytes.fromhex(re.sub("[_x]", "", escapes[0])).decode("utf-16-be")
        except UnicodeDecodeError:
            return escapes[0]

    return _ESCAPES.sub(decode, text)
