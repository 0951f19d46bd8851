"""dbt's parser, changed so that one bad test stops no other and its cache is never stale."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any
from unittest.mock import patch

from dbt.artifacts.resources.base import FileHash
from dbt.parser import manifest as loading
from dbt.parser import unit_tests
from dbt.parser.singular_test import SingularTestParser
from dbt.parser.unit_tests import UnitTestParser
from dbt_common.clients.system import load_file_contents
from dbt_common.exceptions import DbtBaseException

from kenpin.project.stand_in import PACKAGE

# Stands for a seed's rows, which dbt would copy into its cache and not renew.
SEED_ROWS: list[dict[str, Any]] = [{"\0": "the seed's file"}]  # not a message


@dataclass(frozen=True)
class UnparsedTest:
    """A logic test that dbt refused."""

    name: str
    model: str | None
    path: str
    reason: str


def parse(config: Any) -> tuple[Any, list[UnparsedTest]]:
    """Return dbt's Manifest, less the tests that it could not read."""
    unparsed: list[UnparsedTest] = []

    class Loader(loading.ManifestLoader):  # type: ignore[misc]
        def read_manifest_for_partial_parse(self) -> Any:
            saved = super().read_manifest_for_partial_parse()
            for file in saved.files.values() if saved else ():
                _distrust_if_changed(file)
                _distrust_if_unlinked(file, saved)
            return saved

        def process_unit_tests(self, *_: str) -> None:
            """Left until the cache is written, which would keep a disabled model's tests off."""

        def write_manifest_for_partial_parse(self) -> None:
            # A cache would record a bad test's file as read, and the test would vanish.
            if not unparsed:
                with suppress(OSError):
                    super().write_manifest_for_partial_parse()

    with _setting_aside(unparsed):
        manifest = Loader.get_full_manifest(config)
    return manifest, [*unparsed, *_link_to_models(manifest)]


def _link_to_models(manifest: Any) -> Iterator[UnparsedTest]:
    versions = loading._build_model_names_to_versions(manifest)
    link = unit_tests.process_models_for_unit_test
    # Later patch releases of dbt take it from the test.
    takes_package = "current_project" in signature(link).parameters
    for test in list(manifest.unit_tests.values()):
        try:
            link(manifest, *[test.package_name] * takes_package, test, versions)
        except DbtBaseException as error:
            manifest.unit_tests.pop(test.unique_id, None)
            yield UnparsedTest(test.name, test.model, test.original_file_path, reason_for(error))


def reason_for(error: Exception) -> str:
    """Return dbt's message without its heading and indentation."""
    return str(getattr(error, "msg", None) or error).strip()


def _distrust_if_changed(file: Any) -> None:
    """dbt skips a YAML file whose time is unchanged, whatever it now holds."""
    if file.parse_file_type == "schema" and Path(file.path.absolute_path).is_file():
        contents = load_file_contents(file.path.absolute_path, strip=True)
        if FileHash.from_contents(contents) != file.checksum:
            file.path.modification_time = 0.0


def _distrust_if_unlinked(file: Any, saved: Any) -> None:
    """dbt turns off a test file whose model is missing, and never looks for that model again."""
    if file.parse_file_type == "singular_test" and any(
        not saved.nodes[id].config.enabled for id in file.nodes if id in saved.nodes
    ):
        file.checksum = FileHash.empty()


@contextmanager
def _setting_aside(unparsed: list[UnparsedTest]) -> Iterator[None]:
    parse_file = SingularTestParser.parse_file
    parse_entries = UnitTestParser.parse

    def parse_test_file(parser: Any, block: Any) -> None:
        try:
            parse_file(parser, block)
        except DbtBaseException as error:
            if PACKAGE not in block.contents:
                raise
            path = block.path.original_file_path
            unparsed.append(UnparsedTest(block.name, None, path, reason_for(error)))

    def parse_each_entry(parser: Any) -> None:
        whole = parser.yaml.data
        entries = whole.get("unit_tests")
        for entry in entries if isinstance(entries, list) else ():
            whole["unit_tests"] = [entry]
            try:
                parse_entries(parser)
            except DbtBaseException as error:
                keys = entry if isinstance(entry, dict) else {}
                name, path = str(keys.get("name", "")), parser.yaml.path.original_file_path
                unparsed.append(UnparsedTest(name, keys.get("model"), path, reason_for(error)))
            finally:
                whole["unit_tests"] = entries
        if not isinstance(entries, list):
            parse_entries(parser)

    changes = (
        (SingularTestParser, "parse_file", parse_test_file),
        (UnitTestParser, "parse", parse_each_entry),
        (UnitTestParser, "_load_rows_from_seed", lambda parser, ref: list(SEED_ROWS)),
        # It reorders rows for Redshift's sake, and messages here give rows by number.
        (UnitTestParser, "_promote_first_non_none_row", lambda parser, fixture: None),
        (unit_tests, "find_tested_model_node", lambda *_: None),
    )
    with ExitStack() as stack:
        for owner, name, replacement in changes:
            stack.enter_context(patch.object(owner, name, replacement))
        yield
