"""The part of kenpin that runs in dbt's process.

That may be another Python, from 3.8 on, which does not have kenpin. So these modules import only
the standard library, dbt and one another, and they take and return plain data where they can.
"""


class AgentError(RuntimeError):
    """A call into the other side failed. Its text is the reason."""
