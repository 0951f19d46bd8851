"""The file, s3 and gcs inputs: which files there are, and how to reach them."""

import json
import os
from configparser import ConfigParser
from configparser import Error as ProfileError
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from pydantic import AfterValidator, AwareDatetime, Field, model_validator

from kenpin.embulk.parsers import AutoParser, Parser
from kenpin.embulk.rename_rules import java_regex
from kenpin.embulk.settings import Secret, Settings, one_of_two_error
from kenpin.errors import KenpinError, some_of
from kenpin.language import tr, translatable
from kenpin.load.inputs import InputFile, matching_inputs
from kenpin.load.job import LoadJob
from kenpin.load.listing import is_data
from kenpin.load.spec import LoadSpec
from kenpin.redact import remember_secret, remember_secrets_in
from kenpin.storage import StorageOptions, explain_storage_errors, filesystem_for, protocol_of

Guesser = Literal["csv", "csv_all_strings", "json", "gzip", "bzip2", "charset", "newline"]

_ARCHIVED = ("GLACIER", "DEEP_ARCHIVE")


@dataclass(eq=False)
class Found:
    """A file that an input names."""

    # As `last_path` spells it.
    key: str
    file: InputFile
    modified: datetime | None = None
    is_archived: bool = False


class Decoder(Settings):
    type: Literal["gzip", "bzip2", "zstd", "zip"]


class FileInput(Settings):
    path_prefix: str | None = None
    last_path: str | None = None
    decoders: list[Decoder] = Field(default=[], max_length=1)
    parser: Parser = Field(default_factory=lambda: AutoParser(type="auto"))
    guess_plugins: list[Guesser] = Field(default=[])
    exclude_guess_plugins: list[Guesser] = Field(default=[])

    def describe(self) -> str:
        """Return the place that the files are looked for, for messages."""
        raise NotImplementedError

    def find(self, base_dir: Path, notes: list[str]) -> list[Found]:
        raise NotImplementedError

    def storage(self, base_dir: Path) -> StorageOptions:
        return {}


class LocalInput(FileInput):
    type: Literal["file"]
    follow_symlinks: bool = False
    # kenpin's own: one file, a glob or a URL. `path_prefix: a.csv` also takes a.csv.bak.
    path: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.path is None) == (self.path_prefix is None):
            raise one_of_two_error("path_prefix", "path")
        return self

    def describe(self) -> str:
        return self.path or self.path_prefix or "."

    def find(self, base_dir: Path, notes: list[str]) -> list[Found]:
        if self.path is not None:
            return self._match_glob(base_dir)
        prefix = self.path_prefix or ""
        folder, start = (prefix, "") if (base_dir / prefix).is_dir() else os.path.split(prefix)
        if not (base_dir / folder).is_dir():
            return []
        with explain_storage_errors(tr("list the files"), self.describe()):
            names = self._walk(base_dir, folder, start, notes)
        named_from = None if Path(prefix).is_absolute() else base_dir
        return [Found(name, InputFile.on_disk(base_dir / name, named_from)) for name in names]

    def _match_glob(self, base_dir: Path) -> list[Found]:
        job = LoadJob(self.describe(), LoadSpec(path=self.describe()), base_dir)
        return [Found(file.name, file) for file in matching_inputs(job)]

    def _walk(self, base_dir: Path, folder: str, start: str, notes: list[str]) -> list[str]:
        names, skipped = [], []
        pending, visited = [(folder, start)], {(base_dir / folder).resolve()}
        while pending:
            folder, start = pending.pop()
            for path in sorted((base_dir / folder).iterdir()):
                name = os.path.join(folder, path.name)  # noqa: PTH118 (Path would drop "./")
                if not path.name.startswith(start):
                    continue
                if not is_data(path.name) and not start:
                    skipped.append(name)
                elif not path.is_dir():
                    names.append(name)
                elif path.resolve() in visited or (path.is_symlink() and not self.follow_symlinks):
                    skipped.append(name)
                else:
                    visited.add(path.resolve())
                    pending.append((name, ""))
        if skipped:
            notes.append(
                tr(
                    "Hidden files, work files and links to folders are not read: {skipped}.",
                    skipped=some_of(skipped),
                )
            )
        return names


class BucketInput(FileInput):
    bucket: str = Field(min_length=1)
    path_match_pattern: Annotated[str, AfterValidator(lambda text: java_regex(text).pattern)] = ""
    total_file_count_limit: int | None = Field(default=None, gt=0)
    incremental: bool = True

    def url(self, key: str) -> str:
        raise NotImplementedError

    def keys(self) -> list[str]:
        """Return the keys that are named one by one."""
        raise NotImplementedError

    def describe(self) -> str:
        return self.url(next(iter(self.keys()), self.path_prefix or ""))

    def find(self, base_dir: Path, notes: list[str]) -> list[Found]:
        storage = self.storage(base_dir)
        with explain_storage_errors(tr("list the files"), self.describe()):
            filesystem = filesystem_for(self.url(""), storage)
            if self.keys():
                listed = [filesystem.info(self.url(key)) for key in self.keys()]
            else:
                folder, _, start = (self.path_prefix or "").rpartition("/")
                listed = filesystem.find(self.url(folder), prefix=start, detail=True).values()
        pattern, found = java_regex(self.path_match_pattern), []
        for info in listed:
            key = info["name"].removeprefix(f"{self.bucket}/")
            prefix = self.path_prefix or ""
            is_wanted = self.keys() or (key.startswith(prefix) and _is_data_below(prefix, key))
            if is_wanted and info["type"] == "file" and key[-1] != "/" and pattern.search(key):
                file = InputFile.in_store(self.url(key), info, storage)
                is_archived = info.get("StorageClass") in _ARCHIVED
                found.append(Found(key, file, info.get("LastModified"), is_archived))
        return found


def _is_data_below(prefix: str, key: str) -> bool:
    """A name that the prefix spells out is wanted. In `sales_`, `.csv` is no hidden file."""
    start, _, below = key.removeprefix(prefix).partition("/")
    is_partial = not prefix.endswith("/") and prefix != ""
    return is_data(f"x{start}" if is_partial else start) and is_data(below)


class HttpProxy(Settings):
    host: str
    port: int | None = None
    https: bool = True
    user: str | None = None
    password: Secret = ""

    def url(self) -> str:
        login = f"{quote(self.user, '')}:{quote(self.password, '')}@" if self.user else ""
        return f"http://{login}{self.host}{f':{self.port}' if self.port else ''}"


class S3Input(BucketInput):
    NO_EFFECT = (
        "min_task_size",
        "maximum_retries",
        "initial_retry_interval_millis",
        "maximum_retry_interval_millis",
    )

    type: Literal["s3"]
    path: str | None = None
    use_modified_time: bool = False
    last_modified_time: AwareDatetime | None = None
    skip_glacier_objects: bool = False
    endpoint: str | None = None
    region: str | None = None
    http_proxy: HttpProxy | None = None
    auth_method: Literal[
        "basic", "session", "env", "instance", "profile", "anonymous", "default"
    ] = "basic"
    access_key_id: Secret | None = None
    secret_access_key: Secret | None = None
    session_token: Secret | None = None
    profile_file: str | None = None
    profile_name: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.path is None and self.path_prefix is None:
            raise ValueError(tr("set `path_prefix` or `path`."))
        keys = ("access_key_id", "secret_access_key")
        needed = {"basic": keys, "session": (*keys, "session_token")}.get(self.auth_method, ())
        allowed = ("profile_file", "profile_name") if self.auth_method == "profile" else needed
        for key in (*keys, "session_token", "profile_file", "profile_name"):
            if getattr(self, key) is None and key in needed:
                raise ValueError(
                    tr("set `{key}`, or `auth_method: default` for the AWS SDK's chain.", key=key)
                )
            if getattr(self, key) is not None and key not in allowed:
                raise ValueError(
                    tr(
                        "`auth_method: {auth_method}` does not use `{key}`.",
                        auth_method=self.auth_method,
                        key=key,
                    )
                )
        return self

    def url(self, key: str) -> str:
        return f"s3://{self.bucket}/{key}"

    def keys(self) -> list[str]:
        return [self.path] if self.path else []

    def storage(self, base_dir: Path) -> StorageOptions:
        options = self._credentials(base_dir)
        if self.endpoint:
            has_scheme = protocol_of(self.endpoint)
            options["endpoint_url"] = self.endpoint if has_scheme else f"https://{self.endpoint}"
        if self.region:
            options["client_kwargs"] = {"region_name": self.region}
        if self.http_proxy:
            options["config_kwargs"] = {
                "proxies": dict.fromkeys(("http", "https"), self.http_proxy.url())
            }
        return {"s3": options}

    def _credentials(self, base_dir: Path) -> dict[str, Any]:
        key, secret, token = self.access_key_id, self.secret_access_key, self.session_token
        if self.auth_method == "anonymous":
            return {"anon": True}
        if self.auth_method == "env":
            key = os.environ.get("AWS_ACCESS_KEY_ID") or os.environ.get("AWS_ACCESS_KEY")
            secret = os.environ.get("AWS_SECRET_KEY") or os.environ.get("AWS_SECRET_ACCESS_KEY")
            token = os.environ.get("AWS_SESSION_TOKEN")
            if not (key and secret):
                fix = tr("Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
                raise KenpinError(
                    tr("`auth_method: env` finds no keys in the environment."), fix=fix
                )
        elif self.auth_method == "profile" and self.profile_file:
            key, secret, token = _read_profile(base_dir / self.profile_file, self.profile_name)
        elif self.auth_method == "profile":
            return {"profile": self.profile_name or "default"}
        remember_secret(secret)
        return {"key": key, "secret": secret, "token": token}


def _read_profile(path: Path, name: str | None) -> tuple[str, str, str | None]:
    profiles = ConfigParser(interpolation=None)
    try:
        profiles.read(path.expanduser(), encoding="utf-8")
        profile = profiles[name or "default"]
        keys = profile["aws_access_key_id"], profile["aws_secret_access_key"]
    except (ProfileError, KeyError, UnicodeDecodeError):
        problem = tr("could not read the keys of the profile `{name}`.", name=name or "default")
        raise KenpinError(problem, file=str(path), fix=tr("Check `profile_file`.")) from None
    return (*keys, profile.get("aws_session_token"))


class InlineFile(Settings):
    content: Secret


def read_keyfile(keyfile: InlineFile | str, base_dir: Path) -> dict[str, Any]:
    """Return a Google `json_keyfile`, given as a path or as `{content: ...}`."""
    if isinstance(keyfile, InlineFile):
        text = keyfile.content.encode()
    else:
        # Not named in the message: a key pasted in place of its path would be printed.
        try:
            text = (base_dir / keyfile).read_bytes()
        except OSError as error:
            fix = tr("Give the key's path, or its text as `json_keyfile: {content: ...}`.")
            raise KenpinError(
                tr("could not read `json_keyfile`: {strerror}", strerror=error.strerror), fix=fix
            ) from None
    try:
        key = dict(json.loads(text))
    except (ValueError, TypeError):
        raise KenpinError(
            tr("`json_keyfile` is not a JSON key."), fix=tr("Download it again.")
        ) from None
    remember_secrets_in(key)
    return key


_NO_P12 = translatable("Make a JSON key, and set `auth_method: json_key` and `json_keyfile`.")


class GcsInput(BucketInput):
    NO_EFFECT = (
        "min_task_size",
        "application_name",
        "service_account_email",
        "max_connection_retry",
        "initial_retry_interval_millis",
        "maximum_retry_interval_millis",
    )
    UNSUPPORTED = dict.fromkeys(("p12_keyfile", "p12_keyfile_fullpath"), _NO_P12)

    type: Literal["gcs"]
    paths: list[str] = Field(default=[])
    # The last two, and `endpoint`, are kenpin's own.
    auth_method: Literal["json_key", "compute_engine", "application_default", "anonymous"] = (
        "application_default"
    )
    json_keyfile: InlineFile | str | None = None
    endpoint: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.path_prefix is None) != bool(self.paths):
            raise one_of_two_error("path_prefix", "paths")
        if (self.auth_method == "json_key") != (self.json_keyfile is not None):
            raise ValueError(tr("`auth_method: json_key` and `json_keyfile` go together."))
        return self

    def url(self, key: str) -> str:
        return f"gs://{self.bucket}/{key}"

    def keys(self) -> list[str]:
        return list(dict.fromkeys(self.paths))

    def storage(self, base_dir: Path) -> StorageOptions:
        methods = {"compute_engine": "cloud", "anonymous": "anon"}
        token: object = methods.get(self.auth_method, "google_default")
        if self.json_keyfile is not None:
            token = read_keyfile(self.json_keyfile, base_dir)
        return {"gcs": {"token": token, "endpoint_url": self.endpoint}}
