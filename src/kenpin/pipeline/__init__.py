"""The main job: load the declared sources, build and test with dbt, audit, publish."""

from kenpin.pipeline.steps import BuildSettings, build, load

__all__ = ["BuildSettings", "build", "load"]
