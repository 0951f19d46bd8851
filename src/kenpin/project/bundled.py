from kenpin.project.dbt import require_adapter

__all__ = ["require_adapter"]
