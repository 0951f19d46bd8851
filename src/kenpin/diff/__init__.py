"""Are two tables, or two builds of a project, equal?

One module a way to ask: `tables` (two tables or files), `revisions` (build two versions) and
`existing` (two builds that exist). They use `rows`, which compares two tables; `models`, which does
that for each model of two builds; and `scratch`, which builds apart from real data.
"""
