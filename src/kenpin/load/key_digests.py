"""A digest of a merged file's keys, which shows whether its correction still has them all."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from kenpin.load.inputs import InputFile
from kenpin.load.keys import as_table, key_list, query
from kenpin.load.read import Part


class KeyDigests:
    """`keys` is a table of each row's number, part and key, in `folder`."""

    def __init__(self, keys: str, key: Sequence[str], parts: Sequence[Part], folder: Path) -> None:
        self._files = list(dict.fromkeys(part.file for part in parts if part.file))
        self._folder, self._columns = folder, key_list(key)
        numbers = {file: number for number, file in enumerate(self._files)}
        files = pa.array([part.file and numbers[part.file] for part in parts], pa.int64())
        about = as_table([pa.table({"part": range(len(parts)), "file": files})], folder, "files")
        # Unlike DuckDB's own hash, MD5 is the same in every release.
        texts = ", ".join(f"k{index}::varchar" for index in range(len(key)))
        self._hashes = (
            f"(select file, row, {self._columns}, md5_number_lower([{texts}]::varchar) as hash"
            f" from {keys} join {about} using (part))"
        )

    def of_files(self) -> dict[InputFile, str]:
        sql = f"select file, sum(hash)::varchar as digest from {self._hashes} group by file"
        found = query(sql, self._folder).to_pylist()
        return {self._files[each["file"]]: each["digest"] for each in found}

    def still_has(self, file: InputFile, digest: str, rows: int, known_keys: str) -> bool:
        """Tell whether a file evidently has every key of its version with this digest.

        A key that it has gained is new to the destination, or is at its end, or is the only one.
        """
        earlier = f"{int(digest)}::hugeint"
        hashes = f"(from {self._hashes} where file = {self._files.index(file)})"
        found = query(
            f"with known as (from {hashes} semi join {known_keys} using ({self._columns}))"
            f" select {earlier} in ((select sum(hash) from known),"
            f" (select sum(hash) from (from {hashes} order by row limit {rows})))"
            f" or (select sum(hash) from known) - {earlier} in (select hash from known)",
            self._folder,
        )
        return bool(found[0][0].as_py())
