"""The candidate of a declared source: a view of what its table will hold."""

from dataclasses import replace

from kenpin.pipeline.loads import Loads
from kenpin.pipeline.publishing.candidate import Candidate, candidate_name
from kenpin.pipeline.publishing.route import Route, Target
from kenpin.project import Project


class LoadCandidate(Candidate):
    def __init__(self, project: Project, loads: Loads, id: str) -> None:
        self.node, self._project, self._loads = project.nodes[id], project, loads
        relation = loads.sources[id].relation
        self._view = replace(relation, name=candidate_name("new", relation))
        self._make_view()

    def publish(self) -> None:
        self._loads.commit_one(self.node.id)

    def hold(self, reason: str) -> None:
        self._loads.keep(self.node.id, reason)

    def drop_views(self) -> None:
        with self._project.warehouse() as warehouse:
            warehouse.drop(self._view)
        self.target = None

    def restore(self, route: Route) -> None:
        if self.target is None and self.node.id in self._loads.staged:
            self._make_view()

    def _make_view(self) -> None:
        with self._project.warehouse() as warehouse:
            name, rows = warehouse.render(self._view), self._loads.preview(self.node.id, warehouse)
            warehouse.drop(self._view)
            warehouse.execute(f"create view {name} as {rows}")
        self.target = Target(name, self._view.name)
