"""Which column says when a row arrived, and its day as SQL."""

import re
from collections.abc import Iterable
from datetime import date
from typing import Literal

from sqlglot import exp

from kenpin.load.provenance import is_provenance
from kenpin.sql.tree import fill
from kenpin.sql.types import kind_of

Shape = Literal["date", "text", "other"]


def _words(english: str, japanese: str) -> re.Pattern[str]:
    return re.compile(f"(?<![a-z])({english})(?![a-z])|{japanese}")


# Events that follow a row's arrival, so that the newest rows have not had them yet.
FOLLOWS = _words(
    r"(ship|deliver|dispatch|fulfil|cancel|refund|return|clos|complet|finish|resol|approv|settl"
    r"|confirm|delet|churn|review|discharg|track|repl[iy])\w*|paid|end|ended|rating|carrier",
    "発送|出荷|配送|配達|納品|完了|終了|解約|退会|返品|返金|入金|支払|承認|取消|削除|追跡|キャンセル",
)
_UNRELATED = _words(
    r"birth\w*|dob|born|due|expir\w*|until|valid_to|deadline", "生年|誕生|期限|予定"
)
_ARRIVAL = _words(
    r"partition\w*|event|load(ed)?|ingest\w*|receiv\w*|extract\w*|creat\w*|occurr\w*|order(ed)?"
    r"|log(ged)?|record(ed)?|insert\w*|^(date|dt|ds|day|ymd|ts|time|timestamp|datetime)$",
    "^(日付|日時|年月日)$|取込|受注|注文|作成|登録|発生|売上|取引",
)
_DATED = _words(r"(date|dt|ds|day|ymd|at|on|ts|time|timestamp|datetime)$", "(日付|日時|日)$")


def shape_of(type_: exp.DataType | None) -> Shape:
    if type_ is None or type_.is_type(exp.DType.UNKNOWN) or kind_of(type_) == "text":
        return "text"
    return "date" if kind_of(type_) in ("date", "datetime", "instant") else "other"


def date_columns(columns: Iterable[tuple[str, Shape]], configured: str | None) -> list[str]:
    """Return the columns that may date a row, the most evident first.

    >>> shapes = {"birthday": "date", "shipped_at": "date", "注文日": "text", "n": "other"}
    >>> date_columns(shapes.items(), None)
    ['注文日', 'shipped_at']
    """
    ranks: dict[str, tuple[int, bool]] = {}
    for name, shape in columns:
        words = spaced(name)
        if name.lower() == (configured or "").lower():
            ranks[name] = (0, False)
        elif _UNRELATED.search(words) or is_provenance(name):
            continue
        elif shape == "date" or (shape == "text" and _DATED.search(words)):
            rank = 3 if FOLLOWS.search(words) else 1 if _ARRIVAL.search(words) else 2
            ranks[name] = (rank, shape == "text")
    return sorted(ranks, key=ranks.__getitem__)


def spaced(name: str) -> str:
    """
    >>> spaced("OrderDate")
    'order_date'
    """
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def day_of(column: exp.Expr, shape: Shape) -> exp.Expr:
    """Return the day as text, YYYY-MM-DD; NULL for text that starts with no date."""
    text = fill("CAST(:column AS TEXT)", column=column)
    if shape == "date":
        return fill("SUBSTRING(:text, 1, 10)", text=text)
    return fill(
        """
        CASE WHEN REGEXP_LIKE(:text, '^[12][0-9]{3}[-/][01][0-9][-/][0-3][0-9]')
            THEN REPLACE(SUBSTRING(:text, 1, 10), '/', '-')
        WHEN REGEXP_LIKE(:text, '^(19|20)[0-9]{2}[01][0-9][0-3][0-9]$')
            THEN SUBSTRING(:text, 1, 4) || '-' || SUBSTRING(:text, 5, 2) || '-'
                || SUBSTRING(:text, 7, 2)
        WHEN REGEXP_LIKE(:text, '^[12][0-9]{3}[-/年][0-9]{1,2}[-/月][0-9]')
            THEN SUBSTRING(:text, 1, 4) || '-' || LPAD(:month, 2, '0') || '-' || LPAD(:day, 2, '0')
        END
        """,
        text=text,
        month=_first_number(fill("SUBSTRING(:text, 6, 2)", text=text)),
        day=_first_number(
            fill("REGEXP_REPLACE(:text, '^[0-9]+[^0-9][0-9]+[^0-9]', '')", text=text)
        ),
    )


def _first_number(text: exp.Expr) -> exp.Expr:
    return fill("REGEXP_REPLACE(:text, '[^0-9].*', '')", text=text)


def parse_day(text: str | None) -> date | None:
    try:
        return date.fromisoformat(text or "")
    except ValueError:
        return None
