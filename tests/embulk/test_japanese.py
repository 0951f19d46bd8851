"""What loads store, and the settings that their fixes name, are the same in either language."""

import re

import pytest

from kenpin.embulk.any_path import RunOptions, run_path
from kenpin.embulk.database_input import PostgresInput
from kenpin.errors import KenpinError
from tests import messages

pytestmark = pytest.mark.usefixtures("japanese")


def error_of(folder, text, parser):
    (folder / "sales.csv").write_text(text)
    config = folder / "config.yml"
    config.write_text(
        f"in: {{type: file, path: '{folder / 'sales.csv'}', parser: {{type: csv, {parser},"
        " columns: [{name: shop, type: string}, {name: qty, type: long}]}}\nout: {type: stdout}"
    )
    with pytest.raises(KenpinError) as caught:
        run_path(str(config), RunOptions())
    return caught.value


@pytest.mark.parametrize("package", ["load", "embulk"])
def test_a_translation_names_the_same_settings(package):
    # Fixes are searched for these, to put them in Embulk's words or to explain --set.
    def quoted(text):
        return sorted(re.findall("`[^`]*`", text if isinstance(text, str) else text[0]))

    catalogue = messages.read_catalogue(package)
    assert [each.id for each in catalogue if quoted(each.id) != quoted(each.string)] == []


def test_a_fix_names_embulks_key(tmp_path):
    error = error_of(tmp_path, "east,1\n" * 5 + "west\nnorth,3\n", "charset: UTF-8")
    assert "`allow_optional_columns: true` を設定してください。" in error.fix


def test_a_misspelt_key_is_suggested(tmp_path):
    error = error_of(tmp_path, "east,1\n", "delimeter: ';'")
    assert "`delimiter`" in error.fix
    assert "charset" not in error.fix


def test_the_name_of_a_query_in_a_receipt_is_not_translated():
    source = PostgresInput(
        type="postgresql", host="db", user="u", database="shop", query="select 1"
    )
    assert source.describe() == "a query of shop"
