"""Everything that the agent uses of dbt and dbt-duckdb beyond their documented interfaces.

Parsing, compiling and guarding work from dbt 1.4 on, and the rest from 1.8 on.
"""

from __future__ import annotations

import copy
import importlib
import sys
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Callable, Iterator


def _get(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    is_own, original = name in vars(owner), vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if is_own:
            setattr(owner, name, original)
        else:
            delattr(owner, name)


def wrapped(owner: Any, name: str, wrapper: Callable[..., Any]) -> Any:
    """Have `wrapper` get each call, with the original function as its first argument."""
    original = getattr(owner, name)
    return replaced(owner, name, lambda *given, **named: wrapper(original, *given, **named))


# Commands


def invoke_without_runner(arguments: list[str]) -> tuple[Any, bool]:
    """dbt 1.4 has no dbtRunner."""
    result, success = _get("dbt.main", "handle_and_check")(arguments)
    return result, success


def forget_deprecations() -> None:
    """dbt counts them for the whole process, so one project's would fail another's --warn-error."""
    _get("dbt.deprecations", "reset_deprecations")()


def on_parsed(action: Callable[[Any], None]) -> Any:
    """Call `action` with a manifest that has just been parsed, before anything reads it."""

    def check_manifest(original: Any, manifest: Any, config: Any) -> None:
        original(manifest, config)
        action(manifest)

    parser = importlib.import_module("dbt.parser.manifest")
    return wrapped(parser, "_check_manifest", check_manifest)


@contextmanager
def only_parsing(action: Callable[[Any], None]) -> Iterator[None]:
    """End `dbt build` by calling `action` with its manifest. `dbt parse` takes fewer flags."""

    def run(task: Any) -> list[Any]:
        action(task.manifest)
        return []

    with ExitStack() as stack:
        stack.enter_context(replaced(_get("dbt.task.build", "BuildTask"), "run", run))
        # With a database left from an earlier project, dbt-duckdb would load sources into it.
        if module := sys.modules.get("dbt.adapters.duckdb.connections"):
            stack.enter_context(replaced(module.DuckDBConnectionManager, "_ENV", None))
        yield


@contextmanager
def compiling_past_errors() -> Iterator[None]:
    task = _get("dbt.task.compile", "CompileTask")
    with ExitStack() as stack:
        stack.enter_context(replaced(task, "raise_on_first_error", lambda task: False))
        stack.enter_context(replaced(task, "MARK_DEPENDENT_ERRORS_STATUSES", []))
        yield


def forget_compilation(node: Any) -> None:
    """A node that dbt compiles a second time would not get its ephemeral parents' SQL."""
    if node.resource_type != "seed" and node.compiled:
        node.compiled = node.extra_ctes_injected = False
        node.compiled_code = node._pre_injected_sql = None
        node.extra_ctes = []


def drop_config(node: Any, name: str) -> None:
    node.config._extra.pop(name, None)


def on_query(rewrite: Callable[[str], str]) -> Any:
    """Pass each statement of an SQL adapter through `rewrite`."""

    def add_query(original: Any, manager: Any, sql: str, *given: Any, **named: Any) -> Any:
        return original(manager, rewrite(sql), *given, **named)

    return wrapped(_get("dbt.adapters.sql", "SQLConnectionManager"), "add_query", add_query)


# The profile


def profile_renderer(variables: str) -> Any:
    parsed = _get("dbt.config.utils", "parse_cli_vars")(variables)
    return _get("dbt.config.renderer", "ProfileRenderer")(parsed)


def start_invocation(environment: dict[str, str]) -> None:
    """From dbt 1.8 on, `env_var` reads this."""
    _get("dbt_common.context", "set_invocation_context")(environment)


def raw_project(root: str) -> Any:
    return _get("dbt.config.project", "load_raw_project")(root)


def project_renderer(root: str, variables: dict[str, Any]) -> Any:
    """Unlike the profile, dbt_project.yml sees vars.yml."""
    read = getattr(importlib.import_module("dbt.config.project"), "vars_data_from_root", None)
    merged = {**(read(root) if read else {}), **variables}
    return _get("dbt.config.renderer", "DbtProjectYamlRenderer")(None, merged)


def raw_profiles(folder: str) -> Any:
    return _get("dbt.config.profile", "read_profile")(folder)


def profile_class() -> Any:
    return _get("dbt.config.profile", "Profile")


def adapter_of(adapter_type: str) -> Any:
    return _get("dbt.adapters.factory", "get_adapter_by_type")(adapter_type)


# A build


@contextmanager
def watching(build: Any) -> Iterator[None]:
    """Report the run of nodes to a `build.Build`. `dbt retry` uses the same task."""
    module = importlib.import_module("dbt.task.run")

    def before_run(original: Any, task: Any, adapter: Any, ids: Any) -> Any:
        build.started(task, adapter, ids)
        return original(task, adapter, ids)

    def call_runner(original: Any, task: Any, runner: Any, *rest: Any) -> Any:
        with build.running(runner) as run, ExitStack() as stack:
            stack.enter_context(wrapped(runner, "run_with_hooks", run.around_node))
            stack.enter_context(wrapped(runner, "compile", run.around_compile))
            stack.enter_context(wrapped(runner, "run", run.around_execute))
            if hasattr(runner, pointer := "_materialize_latest_version_pointer"):
                stack.enter_context(wrapped(runner, pointer, run.around_pointer))
            if hasattr(runner, comparison := "_get_daff_diff"):
                stack.enter_context(wrapped(runner, comparison, run.around_comparison))
            return original(task, runner, *rest)

    def macro_generator(original: Any, macro: Any, context: Any, **named: Any) -> Any:
        generator = original(macro, context, **named)
        if not macro.name.startswith("materialization_"):
            return generator
        return lambda: build.materialize(generator, context)

    def cancel_connections(original: Any, task: Any, pool: Any) -> Any:
        build.cancelled()
        return original(task, pool)

    def after_run(original: Any, task: Any, adapter: Any, results: Any) -> Any:
        build.ended()
        return original(task, adapter, results)

    def run_project_hook(original: Any, *arguments: Any) -> Any:
        status, message = original(*arguments)
        return status, build.hook_error(message) if status == "error" else message

    with ExitStack() as stack:
        if hasattr(module, hook_runner := "get_execution_status"):
            stack.enter_context(wrapped(module, hook_runner, run_project_hook))
        stack.enter_context(wrapped(module.RunTask, "before_run", before_run))
        stack.enter_context(wrapped(module.RunTask, "call_runner", call_runner))
        stack.enter_context(wrapped(module, "MacroGenerator", macro_generator))
        stack.enter_context(wrapped(module.RunTask, "_cancel_connections", cancel_connections))
        stack.enter_context(wrapped(module.RunTask, "after_run", after_run))
        yield


def matching_by_name_first(adapter: Any) -> Any:
    """dbt compares a name in full with each relation of its schema, and candidates double those."""

    def make_match(original: Any, relations: Any, database: Any, schema: Any, name: Any) -> Any:
        bare = str(name or "").lower().strip("\"`'[]")
        alike = [each for each in relations if bare in str(each.identifier).lower()]
        return original(alike, database, schema, name)

    return wrapped(adapter, "_make_match", make_match)


def is_in_transaction(adapter: Any) -> bool:
    return bool(adapter.connections.get_thread_connection().transaction_open)


def reset_driver(adapter: Any) -> None:
    """dbt-postgres commits behind its driver's back, which then begins no other transaction."""
    with suppress(Exception):
        adapter.connections.get_thread_connection().handle.rollback()


def _internal_packages(adapter: Any) -> Any:
    return _get("dbt.adapters.factory", "get_adapter_package_names")(adapter.type())


def materialization_macro(task: Any, adapter: Any, name: str) -> Any:
    """Return the macro that dbt would use, if it is dbt's or the adapter's own."""
    find = task.manifest.find_materialization_macro_by_name
    macro = find(task.config.project_name, name, adapter.type())
    return macro if macro and macro.package_name in _internal_packages(adapter) else None


def macros_of_users(task: Any, adapter: Any) -> list[str]:
    internal = _internal_packages(adapter)
    return [one.name for one in task.manifest.macros.values() if one.package_name not in internal]


def source_of(generator: Any) -> str:
    return str(generator.macro.macro_sql)


def fail_batches(result: Any) -> None:
    """Otherwise `dbt retry` would leave out the batches that were built and then held."""
    if batches := getattr(result, "batch_results", None):
        batches.failed, batches.successful = sorted(batches.failed + batches.successful), []


def queue_graph(task: Any) -> Any:
    """Return the networkx graph that orders the nodes of a task."""
    return task.job_queue.graph


def requeue(task: Any) -> None:
    """Take up the edges that were added to that graph before any node ran."""
    queue = task.job_queue
    task.job_queue = type(queue)(queue.graph, task.manifest, queue.get_selected_nodes())


def skip(runner: Any) -> None:
    runner.do_skip()


def batch_of(runner: Any) -> tuple[int, int] | None:
    """Return which batch of a microbatch model this is, from 0, and how many there are."""
    index = getattr(runner, "batch_idx", None)
    return None if index is None else (index, len(runner.batches))


def replaces_table(runner: Any) -> bool:
    """Whether a batch will take the place of a table that exists."""
    return bool(runner.relation_exists and not getattr(runner, "incremental_batch", True))


def compile_batch(runner: Any, index: int, manifest: Any) -> Any:
    """Return the node of another batch of the same model, compiled."""
    other = copy.copy(runner)
    other.node, other.batch_idx = copy.deepcopy(runner.node), index
    forget_compilation(other.node)
    return type(runner).compile(other, manifest)


# dbt-duckdb


def duckdb_environment(target: dict[str, Any]) -> Any:
    credentials = _get("dbt.adapters.duckdb.credentials", "DuckDBCredentials").from_dict(target)
    return _get("dbt.adapters.duckdb.environments", "create")(credentials)


@contextmanager
def duckdb_environments_from(lender: Any) -> Iterator[None]:
    module = importlib.import_module("dbt.adapters.duckdb.connections")
    with ExitStack() as stack:
        stack.enter_context(replaced(module.DuckDBConnectionManager, "_ENV", None))
        stack.enter_context(replaced(module, "environments", lender))
        yield


def duckdb_cursor(handle: Any) -> Any:
    """Return the connection inside dbt-duckdb's wrappers."""
    from duckdb import DuckDBPyConnection

    cursor = handle.cursor()
    while not isinstance(cursor, DuckDBPyConnection):
        cursor = cursor._cursor
    return cursor
