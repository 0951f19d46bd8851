"""The main job: load the declared sources, build and test with dbt, audit, publish, record."""
