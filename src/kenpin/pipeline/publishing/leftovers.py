"""Drops the candidates that an earlier build held back, or left when it was killed."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from kenpin.engines.staging import own_name
from kenpin.pipeline.publishing.candidate import candidate_name, made_for
from kenpin.project import Node


def drop_leftovers(router: Any, nodes: Iterable[Node]) -> None:
    """Only those of these nodes: another build may be working on others in the same schema."""
    schemas = defaultdict(list)
    for node in nodes:
        if relation := node.relation:
            schemas[relation.database, relation.schema].append(relation)
    for place, relations in schemas.items():
        owners = {candidate_name("new", relation) for relation in relations}
        staged = tuple(own_name("stage", relation) for relation in relations)
        found = router.relations_in(*place).items()
        for name, type in sorted(found, key=lambda each: each[1] != "view"):
            if made_for(name) in owners or name.startswith(staged):
                router.drop(*place, name, type)
