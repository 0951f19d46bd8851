import os
import shutil
import struct
import subprocess
import zipfile
import zlib

import pytest
import pyzipper

from kenpin.errors import KenpinError

TEXT = "品番,品名\n1,鉛筆\n"
NAME = "売上表.csv"


def zip_with_raw_name(path, name, extra=b""):
    """Write a zip whose one name is these bytes, with no flag that says how to read them."""
    member = zipfile.ZipInfo("n" * len(name))
    member.extra = extra
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(member, TEXT)
    path.write_bytes(path.read_bytes().replace(b"n" * len(name), name))


def unicode_path(plain):
    field = struct.pack("<BL", 1, zlib.crc32(plain)) + NAME.encode()
    return struct.pack("<HH", 0x7075, len(field)) + field


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        (NAME.encode("cp932"), b""),
        (NAME.encode(), b""),
        (NAME.encode("cp932"), unicode_path(NAME.encode("cp932"))),
        (b"______.csv", unicode_path(b"______.csv")),
    ],
    ids=["Windows", "macOS", "7-Zip", "another code page"],
)
def test_a_japanese_name_inside_a_zip_is_read(load, tmp_path, name, extra):
    zip_with_raw_name(tmp_path / "in.zip", name, extra)

    loaded = load(path="in.zip", member="売上*")

    assert (loaded.result.files[0].path, loaded.rows) == (f"in.zip!{NAME}", [["1", "鉛筆"]])


def encrypt_with_aes(path, password):
    with pyzipper.AESZipFile(path, "w", pyzipper.ZIP_DEFLATED, encryption=pyzipper.WZ_AES) as file:
        file.setpassword(password)
        file.writestr(NAME, TEXT)


def encrypt_with_zip(path, password):
    if not shutil.which("zip"):
        pytest.skip("the zip command is not installed")
    (path.parent / NAME).write_text(TEXT)
    subprocess.run(["zip", "-qjP", os.fsdecode(password), path, path.parent / NAME], check=True)


@pytest.mark.parametrize("encrypt", [encrypt_with_aes, encrypt_with_zip])
@pytest.mark.parametrize(("password", "encoding"), [("Zq7-kagi", "ascii"), ("開けゴマ", "cp932")])
def test_a_zips_password_comes_from_the_environment(
    load, tmp_path, monkeypatch, encrypt, password, encoding
):
    encrypt(tmp_path / "in.zip", password.encode(encoding))
    monkeypatch.delenv("KENPIN_ZIP_PASSWORD", raising=False)
    with pytest.raises(KenpinError, match="KENPIN_ZIP_PASSWORD is not set"):
        load(path="in.zip")
    monkeypatch.setenv("KENPIN_ZIP_PASSWORD", "not-the-one")
    with pytest.raises(KenpinError, match=r"password (does not open|is wrong)"):
        load(path="in.zip")
    monkeypatch.setenv("BANK", password)

    assert load(path="in.zip", password_env="BANK").rows == [["1", "鉛筆"]]
    assert password.encode() not in (tmp_path / "out.parquet").read_bytes()


@pytest.mark.parametrize("is_glob", [True, False])
def test_a_file_may_be_named_in_shift_jis(kenpin, tmp_path, is_glob):
    name = os.fsdecode(NAME.encode("cp932"))
    (tmp_path / name).write_text(TEXT)

    flags = ["--to", "shop.duckdb:sales", "--mode", "by_file", "--format", "json"]
    first, again = (kenpin("run", "*.csv" if is_glob else name, *flags) for _ in range(2))

    assert [file["path"] for file in first.json["loads"][0]["files"]] == [NAME]
    assert again.json["loads"][0]["files_already_loaded"] == [NAME]
