"""A sample file and a seed config to try the three steps on."""

import gzip
from pathlib import Path

from kenpin.embulk.document import to_yaml
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.storage import explain_storage_errors

# The rows of `embulk example`, so that Embulk's tutorials give the same results here.
_SAMPLE = """\
id,account,time,purchase,comment
1,32864,2015-01-27 19:23:49,20150127,embulk
2,14824,2015-01-27 19:01:23,20150127,embulk jruby
3,27559,2015-01-28 02:20:02,20150128,"Embulk ""csv"" parser plugin"
4,11270,2015-01-29 11:54:36,20150129,NULL
"""


def write_example(folder: Path) -> tuple[Path, Path]:
    """Write the example, and return the paths of its data file and its seed config."""
    sample, seed = folder / "csv" / "sample_01.csv.gz", folder / "seed.yml"
    source = {"type": "file", "path_prefix": str(folder.resolve() / "csv" / "sample_")}
    contents = {
        sample: gzip.compress(_SAMPLE.encode(), mtime=0),
        seed: to_yaml({"in": source, "out": {"type": "stdout"}}).encode(),
    }
    with explain_storage_errors(tr("write the example"), str(folder)):
        for path, content in contents.items():
            if path.exists() and path.read_bytes() != content:
                fix = tr("Choose another folder, or remove the file.")
                raise KenpinError(tr("this file exists and differs."), file=str(path), fix=fix)
        sample.parent.mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            path.write_bytes(content)
    return sample, seed
