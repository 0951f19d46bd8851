"""Each setting that a message suggests is taken from the message and applied."""

import re

import pyarrow.parquet as pq
import pytest

SALES = "shop,qty,yen\nnorth,2,300\nsouth,1,150\n"
MANY = "".join(f"shop{number},1,10\n" for number in range(400))

# The file, the settings to take from the message, and the rows that it then has.
ADVICE = {
    "titles": ("Shop,1,2,3\n12,5\n" + "a,1,2\n" * 3, ["skip_lines"], 3),
    "a short row as a title": ("pen\nink,1\npad,2\n", ["skip_lines"], 2),
    "one column": ("amount\n1,234\n5,678\n", ["delimiter"], 2),
    "a footer": (SALES + "2,450\n\n7\n", ["skip_footer_lines"], 2),
    "short rows": (SALES + "east,1\nwest,1,5\n", ["allow_missing_fields"], 4),
    "comments": (SALES + "# closed, today\nwest,1,5\n", ["comment"], 3),
    "a space before a quote": (SALES + 'west,1, "1,200"\n', ["trim"], 3),
    "an open quote": (SALES + '"east,1,5\nwest,1,5\n', ["quote"], 4),
    "ditto marks": ('id\tmaker\tqty\n1\t"\t6\n2\tBolt\t7\n3\t"\t8\n', ["quote"], 3),
    "stray quotes": (SALES + '"the "big" one",1,5\n', ["stray_quotes"], 3),
    "a late backslash": (SALES + MANY + '"5\\" disk",1,5\n', ["escape"], 403),
    "a footer that may be a cut row": (SALES + "Kanda", ["skip_footer_lines", "footer_text"], 2),
    "several tables": (SALES + "\nitem,stock\npen,4\n", ["table"], 2),
    "a rounded total": (SALES + "合計,,451\n", ["total_tolerance"], 2),
    "a total that is data": (SALES + "合計,,451\n", ["totals"], 3),
    "an encoding": ("id,name\n1,Łódź\n".encode("cp1250"), ["encoding"], 1),
    "utf-16": (SALES.encode("utf-16-le"), ["encoding"], 2),
}


@pytest.mark.parametrize(("content", "settings", "rows"), ADVICE.values(), ids=ADVICE)
def test_advice_works_when_followed(kenpin, tmp_path, content, settings, rows):
    (tmp_path / "in.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    command = ["run", "in.csv", "--to", "out.parquet"]

    refused = kenpin(*command, "--format", "json")

    assert refused.code == 1, refused.output
    message = " ".join(str(part) for part in refused.json["errors"][0].values())
    for setting in settings:
        advice = re.search(f"`{setting}: (.+?)`", message)
        assert advice, message
        command += ["--set", f"{setting}={advice[1]}"]
    followed = kenpin(*command)
    assert followed.code == 0, followed.output
    assert pq.read_table("out.parquet").num_rows == rows
